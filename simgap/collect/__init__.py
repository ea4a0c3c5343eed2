"""People playing the customer, with the same agent and environment as simulators."""
