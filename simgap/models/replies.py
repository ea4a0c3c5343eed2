"""What a completion says, and whether it can be used."""

import re
from typing import NamedTuple

import msgspec

from simgap._util.jsontext import Json, Record, mended, objects_in
from simgap.episode import Call
from simgap.episode.chat import ChatMessage, to_message
from simgap.episode.providers import as_plain
from simgap.episode.reasoning import split_reasoning
from simgap.models.completion import Completion
from simgap.models.failures import Kind

# Providers want these back to go on with a model's reasoning. They stay in its own history.
_REASONING = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks", "reasoning_items")
FLAWED_STOPS: dict[str | None, Kind] = {
    "length": "cut_off",
    "content_filter": "content_filter",
    "model_context_window_exceeded": "context_overflow",
    "model_length": "context_overflow",
    "malformed_function_call": "invalid_arguments",
    "malformed_tool_use": "invalid_arguments",
    "error_toxic": "content_filter",
}
# Any other stop reason in these words: the provider broke the reply off. LiteLLM calls them all `stop`.
ABORTED = re.compile(
    r"error|abort|cancel|fail|time.?out|insufficient|unexpected|too_many|missing|malformed_(response|model)", re.I
)
# How the chat templates of open models start a call.
_CALL_MARKER = re.compile(
    r"<\W?tool.?calls?|<function[=_]|<invoke name=|\[TOOL_CALLS\]|<\|python_tag\|>|to=functions\."
)
_BARE_CALL = re.compile(r'\[?\s*\{\s*"(name|type|function|tool_calls?)".*"(arguments|parameters)"', re.DOTALL)


class Reply(NamedTuple):
    said: str
    reasoning: str | None
    calls: tuple[Call, ...]
    raw: Record

    def for_history(self) -> Record:
        """The message as its own model must see it again."""
        message = {"role": "assistant", "content": self.raw.get("content")}
        message |= {name: self.raw[name] for name in _REASONING if self.raw.get(name)}
        if (self.raw.get("provider_specific_fields") or {}).keys() - {"refusal"}:
            message["provider_specific_fields"] = self.raw["provider_specific_fields"]
        if self.calls:
            message["tool_calls"] = [
                raw | {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments or "{}"}}
                for raw, c in zip(self.raw["tool_calls"], self.calls, strict=False)
            ]
        return message


def read_reply(raw: Record, turn: int) -> Reply:
    """Raises ValueError for what is not a chat message."""
    raw = mended(raw)
    content = msgspec.convert(raw.get("content"), str | list[Json] | None)
    plain, *more = as_plain(raw, "assistant", content, None)
    if more or plain["role"] != "assistant" or (plain.get("tool_calls") and not raw.get("tool_calls")):
        # The reply goes back into the model's history as it came.
        raise ValueError("its tool calls are not in OpenAI's `tool_calls` form; convert them")
    message = to_message(msgspec.convert(plain | {"tool_calls": raw.get("tool_calls")}, ChatMessage))
    said, thought = split_reasoning(message.content)
    calls = tuple(
        call if call.id else Call(f"call_{turn}_{at}", call.name, call.arguments)
        for at, call in enumerate(message.calls)
    )
    return Reply(said, message.reasoning or thought, calls, raw)


def flaw_of(completion: Completion, reply: Reply, tools: list[Record] | None) -> Kind | None:
    """What is wrong with a reply that came with no error."""
    if completion.stop_reason in FLAWED_STOPS:
        return FLAWED_STOPS[completion.stop_reason]
    text = reply.said.strip().strip("`").removeprefix("json").strip()
    is_call = _CALL_MARKER.search(text) or _BARE_CALL.match(text)
    if not tools or reply.calls or not is_call or not any(tool["function"]["name"] in text for tool in tools):
        return None
    # A server that does parse calls also leaves one as text when its JSON is broken. That is the model's mistake.
    is_broken = "{" in text and "<parameter" not in text and not objects_in(text)
    return "invalid_arguments" if is_broken else "tool_call_as_text"
