"""People playing the customer, against the same agent and engine as simulators."""
