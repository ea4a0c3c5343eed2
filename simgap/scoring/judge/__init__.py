"""A model that rules on what replay cannot: who caused a failure, assertions, and the user's fidelity."""
