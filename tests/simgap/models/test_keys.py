"""Which key reaches a server that is not the provider's own."""

import json

import pytest

from simgap.errors import InputError
from simgap.models.keys import NO_KEY, key_for
from simgap.study.settings import ModelSettings
from tests.provider import Http

VARIABLES = ("OPENAI", "ANTHROPIC", "GEMINI", "GROQ", "DEEPSEEK", "OPENROUTER", "MISTRAL", "AZURE")


@pytest.fixture(autouse=True)
def exported(monkeypatch):
    for name in VARIABLES:
        monkeypatch.setenv(f"{name}_API_KEY", f"hush-{name}")
    for name in ("OPENAI_ORGANIZATION", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "our-account")


@pytest.mark.parametrize(
    "model", ["openai/m", "anthropic/m", "gemini/m", "groq/m", "openrouter/m", "mistral/m", "azure/m", "hosted_vllm/m"]
)
def test_another_address_gets_no_key_that_the_study_does_not_name(play, provider, model):
    provider.native = lambda _: Http(400)
    play(model)
    assert provider.requests and "hush" not in json.dumps(provider.requests)
    assert not model.startswith("openai/") or "our-account" not in json.dumps(provider.requests)


def test_a_key_that_the_study_names_is_sent_and_a_refusal_for_lack_of_one_says_so(play, provider):
    provider.agent = lambda request: "All done" if request["key"] == "Bearer hush-OPENAI" else Http(401)
    assert "It was sent none" in play().detail
    assert play(agent='api_key_env = "OPENAI_API_KEY"').status == "finished"
    assert {request["key"] for request in provider.to_user()} == {f"Bearer {NO_KEY}"}


@pytest.mark.parametrize(
    ("model", "address", "key"),
    [
        ("openai/m", None, None),
        ("openai/m", "https://eu.api.openai.com/v1", None),
        ("azure/m", "https://ours.openai.azure.com", None),
        ("groq/m", None, "hush-GROQ"),
        # LiteLLM would fall back on OpenAI's.
        ("together_ai/m", None, NO_KEY),
        ("openai/m", "http://api.openai.com/v1", NO_KEY),
        ("openai/m", "https://api.openai.com.example.test/v1", NO_KEY),
        ("openai/m", "https://api.openai.com@example.test/v1", NO_KEY),
    ],
)
def test_only_a_providers_own_hosts_are_left_to_get_its_key(model, address, key):
    assert key_for(ModelSettings(model=model, api_base=address)) == key


def test_a_cloud_accounts_token_is_not_sent_elsewhere():
    with pytest.raises(InputError, match="your account's own token"):
        key_for(ModelSettings(model="watsonx/m", api_base="https://example.test"))
