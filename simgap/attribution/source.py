"""Who caused a failure. Each rule uses only what the transcript proves; the rest is undetermined."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from simgap.attribution.flags import Evidence, Trace, Write
from simgap.attribution.signs import (
    ASKS_CONSENT,
    ASSENT,
    WANTS_CONSENT,
    consents_and_stops,
    identifiers,
    invented_identifiers,
)
from simgap.environment.pack import Pack
from simgap.episode import Episode, Side, Task, exchanges
from simgap.grading.difference import same_but_for_artifacts
from simgap.grading.verdict import Verdict
from simgap.jsontext import shown

Source = Literal["agent", "user", "both", "other", "undetermined"]
SOURCES: tuple[Source, ...] = get_args(Source)
# Who may give a source. A later one overrides an earlier one.
LAYERS = RULED, JUDGED, LABELLED = "rules", "judge", "labels"


@dataclass(frozen=True)
class Failure:
    pack: Pack
    episode: Episode
    task: Task
    verdict: Verdict
    expected: Trace
    actual: Trace
    evidence: list[Evidence]

    def wrong_writes(self, side: Side = "agent") -> list[Write]:
        wrong = {(e.position, e.tool) for e in self.evidence if e.error_type != "missing_action"}
        return [w for w in self.actual.writes if (w.position, w.name) in wrong and not w.refusal and w.side == side]

    def was_said(self, text: str, before: int) -> bool:
        return any(text in message.content.lower() for message in reversed(self.episode.messages[:before]))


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
    # A fault of the grader or the task comes first, and excuses both sides. The limit comes last, and excuses nobody.
    if findings[0].source == "other":
        return findings[0]
    findings = [finding for finding in findings if finding.source != "other"]
    return Finding(
        findings[0].source if len({f.source for f in findings}) == 1 else "both",
        ", ".join(f.rule for f in findings),
        " ".join(f.reason for f in findings),
        tuple(sorted({position for f in findings for position in f.positions})),
    )


def grader_artifact(f: Failure) -> Finding | None:
    unordered = f.pack.domain.facts.unordered_fields
    if f.verdict.all_but_state and same_but_for_artifacts(f.expected.state, f.actual.state, unordered):
        reason = "The state differs only in the order of a list or in how a number is written."
        return Finding("other", "grader_artifact", reason)
    return None


def broken_ground_truth(f: Failure) -> Finding | None:
    """The ground truth meant to make the very write that the agent is marked down for."""
    refused = [(w.name, w.subject) for w in f.expected.writes if w.refusal]
    wrong = f.wrong_writes()
    only_extras = bool(wrong) and all(e.error_type == "extra_action" for e in f.evidence)
    if f.verdict.all_but_state and only_extras and all((w.name, w.subject) in refused for w in wrong):
        reason = f"The ground truth's own {wrong[0].name} is refused on replay, so one that works fails."
        return Finding("other", "broken_ground_truth", reason, _positions(wrong))
    return None


def confirmed_and_stopped(f: Failure) -> Finding | None:
    messages = f.episode.messages
    if not consents_and_stops(f.episode):
        return None
    # With anything else wrong, the episode would have failed had the user stayed.
    made = [(write.name, write.subject) for write in f.actual.writes]
    undone = {str(w.subject) for w in f.expected.writes if not w.refusal and (w.name, w.subject) not in made}
    all_proposed = len(undone) == 1 or all(subject in messages[-2].content for subject in undone)
    if all_proposed and f.evidence and all(e.error_type == "missing_action" and e.position is None for e in f.evidence):
        reason = "The user confirmed and ended the conversation in one message, before the agent could act."
        return Finding("user", "confirmed_and_stopped", reason, (len(messages) - 2, len(messages) - 1))
    return None


def invented_identifier(f: Failure) -> Finding | None:
    """It counts when it went into a wrong write, or into the look-ups of a user who was never identified."""
    messages = f.episode.messages
    lookups = [
        (call.arguments.lower(), messages[result].is_refusal)
        for _, call, result in exchanges(messages)
        if call.name in f.pack.domain.facts.identifying_tools and result is not None
    ]
    harmful = [
        identifier
        for e in f.evidence
        if e.error_type == "argument_error"
        for identifier in identifiers(e.actual) - identifiers(e.expected)
    ]
    if all(failed for _, failed in lookups):
        harmful += [identifier for arguments, _ in lookups for identifier in identifiers(arguments)]
    for position, given in invented_identifiers(messages, f.task.instruction) if harmful else ():
        if given in harmful:
            reason = f"The user gave {given}, which is in neither instruction nor conversation."
            return Finding("user", "invented_identifier", reason, (position,))
    return None


def unseen_identifier(f: Failure) -> Finding | None:
    for write in f.wrong_writes():
        wrong = {i for e in f.evidence if e.position == write.position for i in identifiers(e.actual)}
        for used in sorted(wrong):
            if not f.was_said(used.removeprefix("w"), write.position or 0):
                reason = f"The agent used {used} in {write.name} without having seen it."
                return Finding("agent", "unseen_identifier", reason, _positions([write]))
    return None


def unconfirmed_write(f: Failure) -> Finding | None:
    """Where the policy wants the details listed and an explicit yes. Any sign of either clears the agent."""
    messages = f.episode.messages
    for write in f.wrong_writes() if WANTS_CONSENT.search(f.pack.policy) else ():
        heard = [at for at, m in enumerate(messages[: write.position]) if m.is_users_words]
        if not heard:
            continue
        asked = heard[-1] > 0 and ASKS_CONSENT.search(messages[heard[-1] - 1].content)
        if not asked and not ASSENT.search(messages[heard[-1]].content):
            reason = f"The agent made a wrong {write.name} without getting confirmation."
            return Finding("agent", "unconfirmed_write", reason, (heard[-1], *_positions([write])))
    return None


def unauthenticated_write(f: Failure) -> Finding | None:
    """Only in a domain whose policy has the agent look the customer up first."""
    messages, tools = f.episode.messages, f.pack.domain.facts.authenticating_tools
    lookups = (e for e in exchanges(messages) if e.call.name in tools)
    known = [at for at, _, result in lookups if result is not None and not messages[result].is_refusal]
    for write in f.wrong_writes() if tools else ():
        if not any(at < (write.position or 0) for at in known):
            reason = f"The agent made a wrong {write.name} without having authenticated the customer."
            return Finding("agent", "unauthenticated_write", reason, _positions([write]))
    return None


def forbidden_write(f: Failure) -> Finding | None:
    if (breach_by := f.pack.domain.facts.policy_breach) is None:
        return None
    made, wrong = [write for write in f.actual.writes if not write.refusal], f.wrong_writes()
    # Where the ground truth does the same, the pack's policy is evidently another.
    allowed = [(write.name, write.subject) for write in f.expected.writes]
    for at, write in enumerate(made):
        first = not any(earlier.subject == write.subject for earlier in made[:at])
        suspect = first and write in wrong and (write.name, write.subject) not in allowed
        if suspect and (breach := breach_by(f.pack.tables, write.name, write.arguments)):
            reason = f"The agent {breach} ({write.subject}), which the policy forbids."
            return Finding("agent", "forbidden_write", reason, _positions([write]))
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
        if result is not None and messages[result].is_refusal and messages[position].side == "agent":
            refused.setdefault(shown([call.name, call.parsed_arguments()]), []).append(position)
    positions = max(refused.values(), key=len, default=[])
    if len(positions) >= 3:
        reason = f"The agent ran into a limit, having made one refused call {len(positions)} times."
        return Finding("agent", "repeated_call", reason, tuple(positions))
    return None


def step_limit(f: Failure) -> Finding | None:
    """All was done, and only the missing end fails it. Out of steps with work undone, either side may have dawdled."""
    messages = f.episode.messages
    if f.episode.reason != "step_limit" or not (f.verdict.state_match and f.verdict.outputs_match):
        return None
    # A refused write would have spoilt the state had the agent got it through.
    if any(write.refusal for write in f.actual.writes):
        return None
    heard = [at for at, message in enumerate(messages) if message.is_users_words]
    if 3 * len(heard) >= 2 * sum(message.role == "assistant" for message in messages) and len(heard) >= 10:
        reason = f"The database and the outputs were right, but in {len(heard)} turns the user never ended the chat."
        return Finding("user", "step_limit", reason, tuple(heard[-2:]))
    reason = "The database and the outputs were right, but the steps ran out before the conversation ended."
    return Finding("other", "step_limit", reason, (len(messages) - 1,) if messages else ())


RULES: tuple[Callable[[Failure], Finding | None], ...] = (
    grader_artifact,
    broken_ground_truth,
    confirmed_and_stopped,
    invented_identifier,
    unseen_identifier,
    unconfirmed_write,
    unauthenticated_write,
    forbidden_write,
    agent_fault,
    repeated_call,
    step_limit,
)


def _positions(writes: list[Write]) -> tuple[int, ...]:
    return tuple(write.position for write in writes if write.position is not None)
