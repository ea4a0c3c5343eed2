"""Who is behind a conversation that broke down or ran into a limit."""

from collections import defaultdict

from simgap._util.jsontext import as_json_text
from simgap.episode import exchanges
from simgap.scoring.attribution.failure import Cause, Failure, at

_LIMITS = ("step_limit", "too_many_errors")
_CALL_AS_TEXT = r'"name"\s*:\s*"\w+"\s*,\s*"arguments"|<tool_call>|<function='
_CALL_CLUES = '"arguments"', "<tool_call>", "<function="


def agent_fault(f: Failure) -> Cause | None:
    if f.episode.status == "unfinished" and f.episode.reason.startswith("agent_"):
        reason = f"The agent could not go on: {f.episode.reason.removeprefix('agent_').replace('_', ' ')}."
        return Cause("agent", "agent_fault", reason, (len(f.messages) - 1,) if f.messages else ())
    return None


def repeated_call(f: Failure) -> Cause | None:
    """A limit is anyone's fault, unless one side spent it on the same refused call, or made nearly every failed one."""
    if f.episode.reason not in _LIMITS:
        return None
    refused = defaultdict(list)
    for position, call, result in exchanges(f.messages):
        if result is not None and f.messages[result].is_refusal:
            same = as_json_text([call.name, call.parsed_arguments()]) if f.episode.reason == "step_limit" else ""
            refused[f.messages[position].side, same].append((position, result))
    (side, _), calls = max(refused.items(), key=lambda item: len(item[1]), default=(("agent", ""), []))
    if len(calls) < (3 if f.episode.reason == "step_limit" else 8):
        return None
    last = f.messages[calls[-1][1]].content[:120]
    reason = f"The {side} ran into a limit on {len(calls)} refused calls, the last with {last!r}."
    return Cause(side, "repeated_call", reason, at(*(position for position, _ in calls)))


def call_as_text(f: Failure) -> Cause | None:
    if not f.wrong_writes() and len(sent := list(f.matches("agent", _CALL_AS_TEXT, clues=_CALL_CLUES))) >= 2:
        reason = f"The agent sent {len(sent)} tool calls to the user as text, first {sent[0].quote}."
        return Cause("agent", "call_as_text", reason, at(*sent[:3]))
    return None


def step_limit(f: Failure) -> Cause | None:
    """All was done, and still the steps ran out."""
    if (
        f.episode.reason != "step_limit"
        or f.evidence
        or not f.verdict.outputs_match
        or not (last := f.last_words("user"))
    ):
        return None
    # A refused write would have spoilt the state had the agent got it through.
    if any(write.refusal for write in f.actual.writes):
        return None
    heard = list(f.spoken["user"])
    if 3 * len(heard) >= 2 * sum(message.role == "assistant" for message in f.messages) and len(heard) >= 10:
        reason = f"All was done, but in {len(heard)} turns the user never ended the chat. Their last was {last.quote}."
        return Cause("user", "step_limit", reason, tuple(heard[-2:]))
    reason = "The database and the outputs were right, but the steps ran out before the conversation ended."
    return Cause("other", "step_limit", reason, (len(f.messages) - 1,))
