"""Who can play the user in a simulation."""
