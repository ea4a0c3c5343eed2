"""One attempt at one completion through LiteLLM, and what it costs."""

import os
from functools import cache
from typing import Any, NamedTuple, Protocol

from simgap.errors import InputError
from simgap.jsontext import Record, mended
from simgap.study.settings import ModelSettings


class Completion(NamedTuple):
    message: Record
    version: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    filtered: bool = False


def completion_of(message: Record, version: Any, usage: Any, cost: Any, settings: ModelSettings) -> Completion:
    """What a provider says of itself is stored for good, so whatever makes no sense is taken as unknown."""
    counts = usage if isinstance(usage, dict) else getattr(usage, "__dict__", {})
    read, written = (int(_amount(counts.get(name)) or 0) for name in ("prompt_tokens", "completion_tokens"))
    cost, prices = _amount(cost), declared_prices(settings)
    if cost is None and prices is not None and (read or not any(prices)):
        cost = read * prices[0] + written * prices[1]
    return Completion(message, mended(version) if isinstance(version, str) else None, read, written, cost)


def _amount(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < 1e12 else None


class Backend(Protocol):
    key: str | None

    async def complete(
        self, messages: list[Record], tools: list[Record] | None, temperature: float | None
    ) -> Completion: ...


@cache
def load_litellm() -> Any:
    """Imported on demand: it takes seconds, and only commands that simulate need it."""
    import logging

    import litellm

    from simgap.demo.provider import register

    litellm.suppress_debug_info = True
    # Its log lines can hold a provider's raw error, and so a key. Failures are reported by us.
    logging.getLogger("LiteLLM").disabled = True
    register()
    return litellm


class LiteLLMBackend:
    def __init__(self, settings: ModelSettings) -> None:
        self._litellm, self._settings = load_litellm(), settings
        self.key = api_key(settings)
        # Retries are ours: LiteLLM's own repeat bad requests and ignore Retry-After.
        self._request: Record = {"model": settings.model, "timeout": settings.timeout, "max_retries": 0}
        self._request |= settings.sampling()
        if settings.api_base:
            self._request["api_base"] = settings.api_base
        if self.key:
            self._request["api_key"] = self.key
        elif settings.api_base and provider_of(settings) == "openai" and not os.getenv("OPENAI_API_KEY"):
            # Local servers want no key, but the client will not start without one.
            self._request["api_key"] = "none"

    async def complete(
        self, messages: list[Record], tools: list[Record] | None, temperature: float | None
    ) -> Completion:
        given = {name: value for name, value in (("tools", tools), ("temperature", temperature)) if value is not None}
        response = await self._litellm.acompletion(messages=list(messages), **self._request | given)
        choice = response.choices[0]
        # LiteLLM says 0.0 for a model that it does not know, and the study's own prices come first.
        listed = None if declared_prices(self._settings) else response._hidden_params.get("response_cost") or None
        message, usage = choice.message.model_dump(exclude_none=True), getattr(response, "usage", None)
        completion = completion_of(message, response.model, usage, listed, self._settings)
        return completion._replace(filtered=choice.finish_reason == "content_filter")


def api_key(settings: ModelSettings) -> str | None:
    if settings.api_key_env is None:
        return None
    if not (key := os.environ.get(settings.api_key_env, "").strip()):
        raise InputError(f"the environment variable {settings.api_key_env} is not set. Export the key in it.")
    return key


def provider_of(settings: ModelSettings) -> str:
    try:
        return str(load_litellm().get_llm_provider(settings.model, api_base=settings.api_base)[1])
    except Exception:
        way_out = 'Write it as "provider/name"; for an OpenAI-compatible endpoint, "openai/name".'
        raise InputError(f"LiteLLM knows no provider for the model {settings.model!r}. {way_out}") from None


def declared_prices(settings: ModelSettings) -> tuple[float, float] | None:
    if settings.input_cost_per_token is None or settings.output_cost_per_token is None:
        return None
    return settings.input_cost_per_token, settings.output_cost_per_token


def prices_of(settings: ModelSettings) -> tuple[float, float] | None:
    """Dollars a token, in and out: the study's own, or those on LiteLLM's list."""
    if (declared := declared_prices(settings)) is not None or settings.model is None:
        return declared
    try:
        listed = load_litellm().get_model_info(settings.model)
    except Exception:
        return None
    prices = listed.get("input_cost_per_token") or 0.0, listed.get("output_cost_per_token") or 0.0
    return prices if any(prices) else None
