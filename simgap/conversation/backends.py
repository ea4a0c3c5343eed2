"""One attempt at one completion through LiteLLM, and what it costs."""

import os
from functools import cache
from typing import Any, NamedTuple, Protocol

from simgap.errors import InputError
from simgap.jsontext import Record
from simgap.study.settings import ModelSettings


class Completion(NamedTuple):
    message: Record
    version: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None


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
        usage = getattr(response, "usage", None)
        tokens = (getattr(usage, "prompt_tokens", 0) or 0, getattr(usage, "completion_tokens", 0) or 0)
        message = response.choices[0].message.model_dump(exclude_none=True)
        return Completion(message, response.model, *tokens, self._cost(response, *tokens))

    def _cost(self, response: Any, input_tokens: int, output_tokens: int) -> float | None:
        prices = declared_prices(self._settings)
        if prices is None:
            # LiteLLM says 0.0 for a model that it does not know.
            return response._hidden_params.get("response_cost") or None
        uncounted = any(prices) and not input_tokens and not output_tokens
        return None if uncounted else input_tokens * prices[0] + output_tokens * prices[1]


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
