"""Who is behind a conversation that broke down or ran into a limit."""

from collections import defaultdict

from simgap._util.jsontext import as_json_text
from simgap.episode import exchanges
from simgap.scoring.attribution.failure import Cause, Failure, at

_LIMITS = ("step_limit", "too_many_errors")
# The fewest equal calls that worked, and are a loop all the same.
LOOP = 5
_CALL_AS_TEXT = r'"name"\s*:\s*"\w+"\s*,\s*"arguments"|<tool_call>|<function='
_CALL_CLUES = '"arguments"', "<tool_call>", "<function="


def agent_fault(f: Failure) -> Cause | None:
    if f.episode.status == "unfinished" and f.episode.reason.startswith("agent_"):
        reason = f"The agent could not go on: {f.episode.reason.removeprefix('agent_').replace('_', ' ')}."
        return Cause("agent", "agent_fault", reason, (len(f.messages) - 1,) if f.messages else ())
    return None


def repeated_call(f: Failure) -> Cause | None:
    """A limit is anyone's fault, unless one side spent it on the same call, or made nearly every failed one."""
    if f.episode.reason not in _LIMITS:
        return None
    alike, is_out_of_steps = defaultdict(list), f.episode.reason == "step_limit"
    for position, call, result in exchanges(f.messages):
        if result is not None and ((is_refused := f.messages[result].is_refusal) or is_out_of_steps):
            # A check that is made again after each step is no loop if its result changes.
            same = [call.name, call.parsed_arguments(), is_refused or f.messages[result].content]
            alike[f.messages[position].side, is_refused, as_json_text(same) * is_out_of_steps].append(
                (position, result)
            )
    turns = sum(message.role != "tool" for message in f.messages)
    for (side, is_refused, _), calls in sorted(alike.items(), key=lambda item: -len(item[1])):
        if len(calls) >= ((3 if is_out_of_steps else 8) if is_refused else max(LOOP, turns / 4)):
            last, what = f.messages[calls[-1][1]].content[:120], "refused calls" if is_refused else "equal calls"
            reason = f"The {side} ran into a limit on {len(calls)} {what}, the last with {last!r}."
            return Cause(side, "repeated_call", reason, at(*(position for position, _ in calls)))
    return None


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
