"""The calls that an agent with tools of its own says it has made, beside its reply."""

from typing import Any

from simgap._util.jsontext import Json, as_json_text
from simgap.environment.turn import ReportedCall
from simgap.episode.providers import as_plain, unwrapped
from simgap.episode.providers.openai_chat import tool_use
from simgap.episode.providers.parts import first

_RESULTS = ("result", "output", "error")


def without_reported_calls(answer: Any) -> tuple[Any, list[ReportedCall]]:
    """A call is reported by giving its `result` with it, or as a call and a result among `messages`."""
    if not isinstance(answer, dict):
        return answer, []
    reported, left = _in_messages(answer.get("messages") or []), []
    for call in answer.get("tool_calls") or ():
        if call.keys().isdisjoint(_RESULTS):
            left.append(call)
            continue
        use, failure = tool_use({key: call[key] for key in call.keys() - _RESULTS}), call.get("error")
        result = f"Error: {_as_text(failure)}" if failure else _as_text(first(call, *_RESULTS))
        reported.append(ReportedCall(use.name, _as_text(use.arguments or {}), result))
    if not reported:
        return answer, []
    return {key: value for key, value in answer.items() if key != "messages"} | {"tool_calls": left or None}, reported


def _in_messages(messages: list[Json]) -> list[ReportedCall]:
    reported, waiting = list[ReportedCall](), list[Json]()
    for given in map(unwrapped, messages):
        role = {"ai": "assistant", "model": "assistant", "human": "user"}.get(
            given["role"].lower(), given["role"].lower()
        )
        for one in as_plain(given, role, first(given, "content", "parts"), given.get("tool_calls")):
            if one["role"] == "user":
                # What came before the customer's last words was an earlier turn's.
                reported, waiting = [], []
            waiting += one.get("tool_calls") or ()
            if one["role"] == "tool" and waiting:
                waiting.remove(call := next((c for c in waiting if c["id"] == one["tool_call_id"]), waiting[0]))
                function = call["function"]
                reported.append(ReportedCall(function["name"], _as_text(function["arguments"] or {}), one["content"]))
    return reported


def _as_text(value: Json) -> str:
    return value if isinstance(value, str) else as_json_text(value)
