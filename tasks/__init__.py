"""Prefect tasks, one module a stage: read, call the library, write. Beside them, what they read and write."""

import simgap  # noqa: F401  Turns telemetry off before any dependency loads.
