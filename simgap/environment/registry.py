"""Every domain, agent and user that simgap can look up by name."""

from functools import cache
from pkgutil import resolve_name
from typing import Any, Literal

Kind = Literal["domain", "agent", "user", "judge", "provider"]

# By the setting of study.toml that says who plays that role.
_PLAYED_BY = {
    "model": "simgap.models.litellm_backend:LiteLLMBackend",
    "callable": "simgap.models.python_backend:PythonBackend",
    "url": "simgap.models.http_backend:HttpBackend",
}

# Import paths, so that each is loaded only when it is used, and this module depends on none of them.
REGISTRY: dict[Kind, dict[str, str]] = {
    # By the `rules` and `domain` of a pack.json.
    "domain": {
        "tau1-retail": "simgap.environment.domains.retail:TAU1",
        "tau1-airline": "simgap.environment.domains.airline:TAU1",
        "tau1-chat": "simgap.environment.domains.chat:TAU1",
        "tau2-retail": "simgap.environment.domains.retail_tau2:TAU2",
        "tau2-airline": "simgap.environment.domains.airline_tau2:TAU2",
        "tau2-telecom": "simgap.environment.domains.telecom:TAU2",
    },
    "agent": _PLAYED_BY,
    "user": _PLAYED_BY | {"solo": "simgap.simulation.users.nobody:Nobody"},
    "judge": _PLAYED_BY,
    # By the start of a model's name. Each adds itself to LiteLLM's providers.
    "provider": {
        "scripted": "simgap.demo.provider:register",
    },
}

_loaded = cache(resolve_name)


def look_up(kind: Kind, name: str) -> Any:
    """None where nothing is registered under that name."""
    return _loaded(REGISTRY[kind][name]) if name in REGISTRY[kind] else None
