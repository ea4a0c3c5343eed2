"""Who can play the user: a model, or a person."""
