"""Table contracts: pandera models, the gate's expectations, and the store's versions."""

import simgap  # noqa: F401  Turns telemetry off before any dependency loads.
