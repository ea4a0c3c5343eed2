"""The contracts of the `core` tables, the Great Expectations suites, and the data dictionary."""

import simgap  # noqa: F401  Turns telemetry off before any dependency loads.
