"""A provider's limits on calls at once and calls a minute. Names that share a model share its limits."""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext

from aiolimiter import AsyncLimiter

from simgap.models.prompt_cache import PromptCache
from simgap.study.settings import ModelSettings, Study


def endpoint(settings: ModelSettings) -> tuple[str | None, ...]:
    return settings.model, settings.api_base, settings.callable, settings.url


def strictest(study: Study, settings: ModelSettings) -> tuple[int | None, float | None]:
    models = (*study.agents.values(), *study.simulators.values(), study.judge)
    alike = [model for model in models if model and endpoint(model) == endpoint(settings)]
    return (
        min((s.concurrency for s in alike if s.concurrency), default=None),
        min((s.requests_per_minute for s in alike if s.requests_per_minute), default=None),
    )


class Limits:
    """One of `workers` processes takes that share of each limit."""

    def __init__(self, study: Study, settings: ModelSettings, workers: int = 1) -> None:
        at_once, per_minute = strictest(study, settings)
        self.prompts = PromptCache()
        self.at_once: AbstractAsyncContextManager[object] = (
            asyncio.Semaphore(max(1, at_once // workers)) if at_once else nullcontext()
        )
        # One call at a time, evenly spaced, because providers enforce a minute's limit over much shorter windows.
        self.per_minute: AbstractAsyncContextManager[object] = (
            AsyncLimiter(1, 60 * workers / per_minute) if per_minute else nullcontext()
        )
