"""simgap: how far to trust simulated users on τ-bench, for whom, and why not."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from simgap._util.offline import stay_offline
from simgap.errors import InputError, SimgapError

if TYPE_CHECKING:
    from simgap.api import Grade, analyse, grade, ingest, mart, run
    from simgap.environment.database import Tables
    from simgap.environment.domain import DomainFacts
    from simgap.environment.policy import ToolUse, rule
    from simgap.environment.tools import Refusal, backend, check, setup, snapshot, tool

__all__ = [
    "DomainFacts", "Grade", "InputError", "Refusal", "SimgapError", "Tables", "ToolUse",
    "analyse", "backend", "check", "grade", "ingest", "mart", "rule", "run", "setup", "snapshot", "tool",
]  # fmt: skip

# Lightest first.
_MODULES = ("environment.tools", "environment.policy", "environment.domain", "api")

# Every other package of the project imports this one, so this runs before any dependency loads.
stay_offline()


def __getattr__(name: str) -> Any:
    """Each name loads when it is first used, so that commands start at once."""
    if name not in __all__:
        raise AttributeError(f"module 'simgap' has no attribute {name!r}")
    modules = (import_module(f"simgap.{module}") for module in _MODULES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))
