"""Reading users' files as text, JSON records or tables, within stated limits."""
