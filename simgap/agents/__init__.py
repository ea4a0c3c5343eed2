"""Who can play the agent: a model, or a Python function."""
