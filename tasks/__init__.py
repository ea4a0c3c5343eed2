"""Prefect tasks, one module a stage: read, call the library, write."""

import simgap  # noqa: F401  Turns telemetry off before any dependency loads.
