"""A request in the shape that its provider takes. No one shape suits them all."""

import re
from collections.abc import Set

from simgap._util.jsontext import Record
from simgap.models.catalogue import is_claude, load_litellm, route_of
from simgap.study.settings import ModelSettings

# The parts of a request that are our choice and not the study's, and so can be left out if they are refused.
TEMPERATURE, GREETING_FIRST, CACHE, PROVIDER_FIELDS = (
    "temperature", "greeting first", "cache_control", "provider_specific_fields",
)  # fmt: skip
# Said for the user, where a provider will not have the agent speak first.
FIRST_USER_MESSAGE = "Hello."

# OpenAI's Responses API has none of these, and LiteLLM drops them there without a word.
CHAT_ONLY = frozenset({"seed", "stop", "presence_penalty", "frequency_penalty", "logit_bias", "logprobs"})

_ANY_TOOLS = [{"type": "function", "function": {"name": "tool", "parameters": {"type": "object", "properties": {}}}}]
_MESSAGE_KEYS = {"role", "content", "name", "tool_calls", "tool_call_id"}
# These adapters translate each message, and find Gemini's signatures and the like in LiteLLM's own field.
_TRANSLATING = ("anthropic", "bedrock", "gemini", "vertex_ai", "vertex_ai_beta", "litellm_proxy")
_UNWANTED = re.compile(
    r"unsupported|not (permitted|allowed|supported)|extra|unknown|unrecogni|unexpected|additional", re.I
)
_USER_FIRST = re.compile(r"(start|begin) with (a |the )?.?user|first message must|roles must alternate", re.I)
_CACHED = {CACHE: {"type": "ephemeral"}}


def known_refusals(settings: ModelSettings) -> set[str]:
    """What this model is known to refuse, so that it is never tried."""
    (provider, name), given = route_of(settings), settings.sampling()
    vendor, _, vendors_name = name.partition("/")
    routes = [(provider, name), *([(vendor, vendors_name)] if vendor in ("openai", "anthropic") else [])]
    thinks = given.get("reasoning_effort") not in (None, "none") or given.get("thinking", {}).get("type") not in (
        None,
        "disabled",
    )
    refused = {
        TEMPERATURE: (is_claude(settings) and (thinks or "top_p" in given))
        or not all(_is_sent(*route, given | {TEMPERATURE: 0.0, "drop_params": True}, TEMPERATURE) for route in routes),
        GREETING_FIRST: provider == "bedrock",
        CACHE: not asks_for_caching(settings),
        PROVIDER_FIELDS: provider not in _TRANSLATING,
    }
    return {part for part, is_refused in refused.items() if is_refused}


def goes_over_responses(settings: ModelSettings, with_tools: bool) -> bool:
    """Whether LiteLLM turns the call into one to the Responses API, as for some models with tools and reasoning."""
    (provider, name), given = route_of(settings), settings.sampling()
    route, _ = load_litellm().main.responses_api_bridge_check(
        name,
        provider,
        tools=_ANY_TOOLS if with_tools else None,
        reasoning_effort=given.get("reasoning_effort"),
        reasoning_summary=given.get("reasoning_summary"),
        api_base=settings.api_base,
    )
    return bool(route.get("mode") == "responses")


def asks_for_caching(settings: ModelSettings) -> bool:
    """Anthropic caches only what a request marks. A study that places its own marks is left to."""
    return settings.prompt_caching and is_claude(settings) and not any(CACHE in name for name in settings.options)


def dropped_by_litellm(settings: ModelSettings) -> frozenset[str]:
    """The study's own settings, and `tools`, that `drop_params` keeps from being sent."""
    litellm, route = load_litellm(), route_of(settings)
    if not (litellm.drop_params or any("drop_params" in name for name in settings.options)):
        return frozenset()
    given = settings.sampling()
    known = given.keys() & litellm.constants.DEFAULT_CHAT_COMPLETION_PARAM_VALUES.keys() - {"extra_headers", "user"}
    dropped = {
        name for name in known - {"drop_params"} if not name.endswith("_params") and not _is_sent(*route, given, name)
    }
    return frozenset(dropped | (set() if _is_sent(*route, given | {"tools": _ANY_TOOLS}, "tools") else {"tools"}))


def _is_sent(provider: str, model: str, given: Record, name: str) -> bool:
    """Adapters rename settings, so see whether leaving this one out changes what they would send."""
    translate = load_litellm().get_optional_params
    without = {key: value for key, value in given.items() if key != name}
    try:
        first, second = (translate(model, custom_llm_provider=provider, **one) for one in (given, without))
    except Exception:
        # The real call will say what is wrong.
        return True
    return bool(first != second)


def shaped(history: list[Record], refused: Set[str], continues: bool) -> list[Record]:
    """`continues` says that later calls will start with these same messages."""
    messages = [_with_its_reasoning(m, refused) if m["role"] == "assistant" else m for m in history]
    if GREETING_FIRST in refused and opens_with_greeting(messages):
        messages.insert(1, {"role": "user", "content": FIRST_USER_MESSAGE})
    if CACHE not in refused:
        # The first mark covers tools and policy, which all conversations share. The last covers this one so far.
        for at in (0, -1) if continues else (0,):
            messages[at] = messages[at] | _CACHED
    return messages


def opens_with_greeting(messages: list[Record]) -> bool:
    return bool(messages[1]["role"] == "assistant")


def _with_its_reasoning(message: Record, refused: Set[str]) -> Record:
    """An OpenAI-compatible server gets its reasoning back under the names that it gave, and none of LiteLLM's."""
    if PROVIDER_FIELDS in refused:
        theirs = message.get(PROVIDER_FIELDS) or {}
        message = message | {name: theirs[name] for name in ("reasoning", "reasoning_details") if theirs.get(name)}
        if "reasoning" in message:
            # LiteLLM's copy of it.
            message.pop("reasoning_content", None)
        if calls := message.get("tool_calls"):
            message["tool_calls"] = [
                {k: v for k, v in call.items() if k not in (PROVIDER_FIELDS, "index")} for call in calls
            ]
    return {name: value for name, value in message.items() if name not in refused}


def refused_parts(complaint: str, messages: list[Record], sent_default_temperature: bool) -> set[str]:
    """The parts of our own choosing that a provider's refusal of this request names."""
    extra_keys = {name for message in messages for name in message} - _MESSAGE_KEYS
    parts = {name for name in extra_keys if _UNWANTED.search(complaint) and re.search(rf"\b{name}\b", complaint)}
    if sent_default_temperature and TEMPERATURE in complaint.lower():
        parts.add(TEMPERATURE)
    if _USER_FIRST.search(complaint) and opens_with_greeting(messages):
        parts.add(GREETING_FIRST)
    return parts
