"""Prefect flows, one a file, and the command line that starts them."""

import simgap  # noqa: F401  Turns telemetry off before any dependency loads.
