"""What every forked `Command` would import."""

import gc
from importlib import import_module

gc.disable()
for name in ("flows.cli", "flows.run", "litellm", "simgap.collect.app"):
    import_module(name)
gc.freeze()
