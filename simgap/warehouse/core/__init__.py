"""From stored episodes to the rows of the `core` tables: `reuse`, `grading`, `attribution`, then `tables`."""
