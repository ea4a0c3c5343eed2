"""A real package, because a test dependency installs a `tests` of its own."""
