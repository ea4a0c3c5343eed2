"""How every stage is declared to Prefect."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from prefect import Task
from prefect.cache_policies import NO_CACHE

P = ParamSpec("P")
R = TypeVar("R")


def stage(function: Callable[P, R], name: str | None = None) -> Task[P, R]:
    """A Prefect task that is never cached. The store is the ledger, and no transcript goes to Prefect."""
    return Task(function, name=name, cache_policy=NO_CACHE, persist_result=False)
