"""Which key a model is sent. A provider's key goes only to that provider, unless the study names it."""

import os
import re
from contextlib import suppress
from importlib.util import find_spec
from urllib.parse import urlsplit

from simgap.errors import InputError
from simgap.models.catalogue import load_litellm, route_of
from simgap.study.settings import ModelSettings

# Given no key at all, LiteLLM would look for one in the environment.
NO_KEY = "none"
# Providers with more hosts than LiteLLM's usual one. Not whole clouds: anyone can rent a name under amazonaws.com.
_HOSTS = {
    "openai": r"api\.openai\.com",
    "text-completion-openai": r"api\.openai\.com",
    "anthropic": r"api\.anthropic\.com",
    "azure": r"(openai|cognitiveservices|ai)\.azure\.(com|us|cn)|api\.cognitive\.microsoft\.com",
    "bedrock": r"bedrock-runtime(-fips)?\.[\w-]+(\.vpce)?\.amazonaws\.com",
    "gemini": r"generativelanguage\.googleapis\.com",
    "vertex_ai": r"[\w-]*aiplatform\.googleapis\.com",
    "openrouter": r"openrouter\.ai",
    "ollama": r"ollama\.com",
}
# Software that a team runs itself. Its variable can only be meant for the address that the study gives.
_SELF_HOSTED = ("litellm_proxy", "hosted_vllm", "lm_studio", "llamafile", "xinference")
# These send a cloud account's own token, whatever key they are given.
_SIGNED_IN = ("vertex_ai", "sagemaker", "watsonx", "gigachat", "github_copilot", "chatgpt", "oci", "sap")
# With no key of their own, LiteLLM sends these OpenAI's, as it does all that it lists as compatible.
_LIKE_OPENAI = ("custom_openai", "aiohttp_openai", "text-completion-inception", "ai21", "nebius", "wandb")
_OPENAI = "https://api.openai.com"
_ACCOUNT_IDS = {
    "OpenAI-Organization": ("OPENAI_ORGANIZATION", "OPENAI_ORG_ID"),
    "OpenAI-Project": ("OPENAI_PROJECT_ID",),
}
_OTHER_ADDRESSES = ("base_url", "aws_bedrock_runtime_endpoint")


def named_key(settings: ModelSettings) -> str | None:
    if settings.api_key_env is None:
        return None
    if not (key := os.environ.get(settings.api_key_env, "").strip()):
        raise InputError(f"the environment variable {settings.api_key_env} is not set. Export the key in it.")
    return key


def key_for(settings: ModelSettings) -> str | None:
    """None leaves LiteLLM to find the provider's own."""
    if key := named_key(settings):
        return key
    litellm, (provider, name) = load_litellm(), route_of(settings)
    own_key, usual = None, None
    # Some providers cannot be looked up without an address.
    with suppress(Exception):
        _, _, own_key, usual = litellm.get_llm_provider(f"{provider}/{name}")
    addresses = filter(None, (settings.api_base, *map(settings.options.get, _OTHER_ADDRESSES)))
    if not all(_is_own(provider, str(address), usual) for address in addresses):
        if provider.startswith(_SIGNED_IN) and (not provider.startswith("vertex") or find_spec("google")):
            raise InputError(
                f"{provider} would send your account's own token to an address that is not its own. "
                "To allow that, name the variable of your credentials in api_key_env."
            )
        return NO_KEY
    if provider in (*litellm.openai_compatible_providers, *_LIKE_OPENAI) and not provider.startswith(_SIGNED_IN):
        return own_key or os.getenv(f"{provider.upper()}_API_KEY") or NO_KEY
    return None


def withheld_headers(settings: ModelSettings) -> dict[str, str]:
    """OpenAI's client would send the ids of the account's organisation and project to any address."""
    is_elsewhere = route_of(settings)[0] == "openai" and not _is_own("openai", settings.api_base or _OPENAI, None)
    named = (header for header, variables in _ACCOUNT_IDS.items() if any(map(os.getenv, variables)))
    return dict.fromkeys(named, "") if is_elsewhere and not settings.api_key_env else {}


def _is_own(provider: str, address: str, usual: str | None) -> bool:
    given = urlsplit(address)
    if provider in _SELF_HOSTED or (usual and given[:2] == urlsplit(usual)[:2]):
        return True
    hosts = next((hosts for name, hosts in _HOSTS.items() if provider.startswith(name)), None)
    return bool(hosts and given.scheme == "https" and re.fullmatch(rf"(.+\.)?({hosts})", given.hostname or ""))
