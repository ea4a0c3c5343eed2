"""Work on episodes that may run in worker processes. It is kept apart from Prefect, so that they start quickly."""
