"""LiteLLM, and what its tables say of a model."""

import logging
import warnings
from contextlib import suppress
from functools import cache
from typing import Any

from simgap._util.jsontext import Record
from simgap.environment.registry import look_up
from simgap.errors import InputError
from simgap.study.settings import ModelSettings


@cache
def load_litellm() -> Any:
    """Imported on demand: it takes seconds, and only commands that call a model need it."""
    import litellm

    litellm.suppress_debug_info = True
    # Its log lines can hold a provider's raw error, and so a key. Failures are reported by us.
    # A filter, because Prefect's logging set-up would enable a disabled logger again.
    logging.getLogger("LiteLLM").addFilter(lambda _: False)
    # Its Anthropic and Gemini adapters set this off in pydantic. A user can do nothing about it.
    warnings.filterwarnings("ignore", message=".*ReadOnly", module="pydantic")
    return litellm


def route_of(settings: ModelSettings) -> tuple[str, str]:
    """The provider, and the model's name there."""
    litellm = load_litellm()
    if register_provider := look_up("provider", str(settings.model).partition("/")[0]):
        register_provider()
    try:
        name, provider, *_ = litellm.get_llm_provider(settings.model, api_base=settings.api_base)
    except Exception:
        way_out = 'Write it as "provider/name"; for an OpenAI-compatible endpoint, "openai/name".'
        raise InputError(f"LiteLLM knows no provider for the model {settings.model!r}. {way_out}") from None
    return provider, name


def model_info(settings: ModelSettings) -> Record:
    """Empty for a model that LiteLLM does not know. For Ollama it asks the model's own server."""
    if settings.model:
        with suppress(Exception):
            return dict(load_litellm().get_model_info(settings.model, api_base=settings.api_base))
    return {}


def is_claude(settings: ModelSettings) -> bool:
    """Behind an adapter that knows Anthropic's own settings, which `openai/` does not."""
    provider, _, name = str(settings.model).lower().partition("/")
    adapters = ("bedrock", "vertex_ai", "azure_ai", "openrouter")
    return provider == "anthropic" or provider.startswith("claude") or (provider in adapters and "claude" in name)
