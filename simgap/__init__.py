"""simgap: how far to trust simulated users on τ-bench, for whom, and why not."""

from typing import TYPE_CHECKING, Any

from simgap.errors import InputError, SimgapError
from simgap.offline import stay_offline

if TYPE_CHECKING:
    from simgap.api import Grade, analyse, grade, mart

__all__ = ["Grade", "InputError", "SimgapError", "analyse", "grade", "mart"]

# Every other package of the project imports this one, so this runs before any dependency loads.
stay_offline()


def __getattr__(name: str) -> Any:
    """The API loads when it is first used, so that commands start at once."""
    if name not in __all__:
        raise AttributeError(f"module 'simgap' has no attribute {name!r}")
    from simgap import api

    return getattr(api, name)
