"""The store: the source of truth, in SQLite. Its tables and versions are in `schemas.store`."""
