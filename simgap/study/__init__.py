"""`study.toml`: what to run, and how to read the results."""
