"""Who caused a failure. Each rule uses only what the transcript proves; the rest is undetermined."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from simgap.attribution.flags import Evidence, Trace, Write
from simgap.benchmark.pack import Pack
from simgap.episode import STOP, Episode, Task, exchanges
from simgap.grading.difference import same_but_for_artifacts
from simgap.grading.verdict import Verdict
from simgap.jsontext import shown

Source = Literal["agent", "user", "both", "other", "undetermined"]
SOURCES: tuple[Source, ...] = get_args(Source)

_IDENTIFIER = re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+|\b[a-z]+(?:_[a-z]+)*_\d+\b|\bw?\d{5,}\b")
_YES = re.compile(r"\b(yes|i confirm|please proceed|go ahead)\b", re.IGNORECASE)
_ASSENT = re.compile(r"\b(yes|yeah|yep|ok|okay|sure|confirm\w*|proceed|go ahead|do it|correct)\b", re.I)
_NOT_YES = re.compile(r"^\W*no\b|\b(not|don['’]t|won['’]t)( \w+){0,2} (proceed|confirm|go ahead)\b", re.I)
_ASKS_CONSENT = re.compile(r"\bconfirm\b|\bproceed\b|\bgo ahead\b|\(yes", re.IGNORECASE)
_IDENTIFYING_TOOLS = ("find_user_id_by_email", "find_user_id_by_name_zip", "get_user_details")


@dataclass(frozen=True)
class Failure:
    pack: Pack
    episode: Episode
    task: Task
    verdict: Verdict
    expected: Trace
    actual: Trace
    evidence: list[Evidence]

    def wrong_writes(self) -> list[Write]:
        wrong = {(e.position, e.tool) for e in self.evidence if e.error_type != "missing_action"}
        return [w for w in self.actual.writes if (w.position, w.name) in wrong and not w.refusal]

    def said_before(self, position: int) -> str:
        return "\n".join(message.content for message in self.episode.messages[:position]).lower()


class Finding(NamedTuple):
    source: Source
    rule: str
    reason: str
    positions: tuple[int, ...] = ()


def find_source(failure: Failure) -> Finding:
    # The other rules need to know what the agent had seen and said before each call.
    rules = (grader_artifact, broken_ground_truth) if failure.episode.partial else RULES
    findings = [finding for rule in rules if (finding := rule(failure))]
    if not findings:
        return Finding("undetermined", "none", "The transcript alone does not prove whose fault it was.")
    for finding in findings:
        if finding.source == "other":
            return finding
    return Finding(
        findings[0].source if len({f.source for f in findings}) == 1 else "both",
        ", ".join(f.rule for f in findings),
        " ".join(f.reason for f in findings),
        tuple(sorted({position for f in findings for position in f.positions})),
    )


def grader_artifact(f: Failure) -> Finding | None:
    if _only_state_is_wrong(f) and same_but_for_artifacts(f.expected.state, f.actual.state):
        reason = "The state differs only in the order of a list or in how a number is written."
        return Finding("other", "grader_artifact", reason)
    return None


def broken_ground_truth(f: Failure) -> Finding | None:
    """The ground truth meant to make the very write that the agent is marked down for."""
    refused = [(w.name, w.subject) for w in f.expected.writes if w.refusal]
    wrong = f.wrong_writes()
    only_extras = bool(wrong) and all(e.error_type == "extra_action" for e in f.evidence)
    if _only_state_is_wrong(f) and only_extras and all((w.name, w.subject) in refused for w in wrong):
        reason = f"The ground truth's own {wrong[0].name} is refused on replay, so one that works fails."
        return Finding("other", "broken_ground_truth", reason, _positions(wrong))
    return None


def confirmed_and_stopped(f: Failure) -> Finding | None:
    messages = f.episode.messages
    if len(messages) < 3 or f.episode.status != "finished" or messages[-1].role != "user":
        return None
    asked, answer = messages[-2].content, messages[-1].content
    consented = STOP in answer and _YES.search(answer) and not _NOT_YES.search(answer)
    if not consented or not _ASKS_CONSENT.search(asked) or "transfer" in asked.lower():
        return None
    # With anything else wrong, the episode would have failed had the user stayed.
    if f.evidence and all(e.error_type == "missing_action" and e.position is None for e in f.evidence):
        reason = "The user confirmed and ended the conversation in one message, before the agent could act."
        return Finding("user", "confirmed_and_stopped", reason, (len(messages) - 2, len(messages) - 1))
    return None


def invented_identifier(f: Failure) -> Finding | None:
    """It counts when it went into a wrong write, or into the look-ups of a user who was never identified."""
    messages = f.episode.messages
    lookups = [
        (call.arguments.lower(), messages[result].is_refusal)
        for _, call, result in exchanges(messages)
        if call.name in _IDENTIFYING_TOOLS and result is not None
    ]
    harmful = [
        identifier
        for e in f.evidence
        if e.error_type == "argument_error"
        for identifier in _identifiers(e.actual) - _identifiers(e.expected)
    ]
    if all(failed for _, failed in lookups):
        harmful += [identifier for arguments, _ in lookups for identifier in _identifiers(arguments)]
    for position, message in enumerate(messages):
        if message.role == "user":
            for given in sorted(_identifiers(message.content).intersection(harmful)):
                if given not in f.task.instruction.lower() and given not in f.said_before(position):
                    reason = f"The user gave {given}, which is in neither instruction nor conversation."
                    return Finding("user", "invented_identifier", reason, (position,))
    return None


def unseen_identifier(f: Failure) -> Finding | None:
    for write in f.wrong_writes():
        seen = f.said_before(write.position or 0)
        wrong = {i for e in f.evidence if e.position == write.position for i in _identifiers(e.actual)}
        for used in sorted(wrong):
            if used.removeprefix("w") not in seen:
                reason = f"The agent used {used} in {write.name} without having seen it."
                return Finding("agent", "unseen_identifier", reason, _positions([write]))
    return None


def unconfirmed_write(f: Failure) -> Finding | None:
    """The policies want the details listed and an explicit yes. Any sign of either clears the agent."""
    messages = f.episode.messages
    for write in f.wrong_writes():
        heard = [at for at, m in enumerate(messages[: write.position]) if m.role == "user"]
        if not heard:
            continue
        asked = heard[-1] > 0 and _ASKS_CONSENT.search(messages[heard[-1] - 1].content)
        if not asked and not _ASSENT.search(messages[heard[-1]].content):
            reason = f"The agent made a wrong {write.name} without getting confirmation."
            return Finding("agent", "unconfirmed_write", reason, (heard[-1], *_positions([write])))
    return None


def agent_fault(f: Failure) -> Finding | None:
    if f.episode.status == "unfinished" and f.episode.reason.startswith("agent_"):
        reason = f"The agent could not go on: {f.episode.reason.removeprefix('agent_').replace('_', ' ')}."
        return Finding("agent", "agent_fault", reason)
    return None


def repeated_call(f: Failure) -> Finding | None:
    """Out of steps is anyone's fault, unless the agent spent them on the same refused call."""
    if f.episode.reason not in ("step_limit", "too_many_errors"):
        return None
    messages = f.episode.messages
    refused: dict[str, list[int]] = {}
    for position, call, result in exchanges(messages):
        if result is not None and messages[result].is_refusal:
            refused.setdefault(shown([call.name, call.parsed_arguments()]), []).append(position)
    positions = max(refused.values(), key=len, default=[])
    if len(positions) >= 3:
        reason = f"The agent ran into a limit, having made one refused call {len(positions)} times."
        return Finding("agent", "repeated_call", reason, tuple(positions))
    return None


RULES: tuple[Callable[[Failure], Finding | None], ...] = (
    grader_artifact,
    broken_ground_truth,
    confirmed_and_stopped,
    invented_identifier,
    unseen_identifier,
    unconfirmed_write,
    agent_fault,
    repeated_call,
)


def _only_state_is_wrong(f: Failure) -> bool:
    return f.verdict.all_but_state


def _identifiers(text: str | None) -> set[str]:
    return set(_IDENTIFIER.findall((text or "").lower()))


def _positions(writes: list[Write]) -> tuple[int, ...]:
    return tuple(write.position for write in writes if write.position is not None)
