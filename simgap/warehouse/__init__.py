"""The published DuckDB file: its `core` tables, its marts, and what leaves it."""
