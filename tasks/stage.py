"""How every stage is declared to Prefect. With no server set, it is a plain function, and tells nobody."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.settings import get_current_settings

from simgap.errors import Unreachable

P = ParamSpec("P")
R = TypeVar("R")

RETRY_SECONDS = [2.0, 10.0, 30.0]


def has_server() -> bool:
    return bool(get_current_settings().api.url)


class _Stage(Task[P, R]):
    def __call__(self, *given: Any, **named: Any) -> Any:
        return super().__call__(*given, **named) if has_server() else self.fn(*given, **named)


def stage(function: Callable[P, R], **options: Any) -> Task[P, R]:
    """A Prefect task that is never cached. The store is the ledger, and no transcript goes to Prefect."""
    return _Stage(function, cache_policy=NO_CACHE, persist_result=False, **options)


def network_stage(function: Callable[P, R]) -> Task[P, R]:
    """One that Prefect runs again while what it calls does not answer. It must do nothing twice."""
    retries = {"retries": len(RETRY_SECONDS), "retry_delay_seconds": RETRY_SECONDS}
    return stage(function, **retries, retry_condition_fn=lambda task, run, state: isinstance(state.data, Unreachable))


def show_in_prefect(markdown: str, key: str, description: str) -> None:
    if has_server():
        create_markdown_artifact(markdown, key=key, description=description)
