"""One call to a model, with its retries, limits and cost."""
