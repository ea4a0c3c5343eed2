"""The four error types of Lost in Simulation (arXiv 2601.17087), each with its evidence."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from simgap._util.jsontext import ABSENT, Json, Record, as_json_text, same
from simgap.environment.database import Database, Key
from simgap.environment.pack import Pack
from simgap.environment.verdict import Verdict
from simgap.episode import Side, Task
from simgap.scoring.difference import differences, fields_of
from simgap.scoring.replay import Replay, Step

ErrorType = Literal["argument_error", "missing_action", "extra_action", "output_error"]
ERROR_TYPES: tuple[ErrorType, ...] = get_args(ErrorType)


class Evidence(NamedTuple):
    error_type: ErrorType
    tool: str | None = None
    position: int | None = None
    argument: str | None = None
    expected: str | None = None
    actual: str | None = None
    note: str | None = None
    # Whose tool it is.
    side: Side = "agent"


@dataclass(eq=False)
class Write:
    position: int | None
    side: Side
    name: str
    arguments: Record
    # The id of the record it is about, which is taken to be the tool's first argument.
    subject: Json
    refusal: str | None
    changed: set[tuple[Key, str]]
    step: Step


class Trace(NamedTuple):
    """The writes of an episode or of a ground truth, and the state they left."""

    writes: list[Write]
    state: Database


def traced(pack: Pack, replay: Replay) -> Trace:
    domain, writes = pack.domain, []
    for step in replay.steps:
        touched, tool, changed = step.after.changed_from(step.before), domain.tools[step.name], set()
        # Many calls change one customer's balance, so that record does not tell which call went wrong.
        for key in [key for key in touched if key[0] != domain.facts.customer_table] or touched:
            old, new = fields_of(step.before.get(*key)), fields_of(step.after.get(*key))
            changed |= {(key, field) for field in old | new if not same(old.get(field), new.get(field))}
        subject = step.arguments.get(next(iter(tool.arguments.parameters), ""))
        refusal = step.result.value if step.result.failed else None
        writes.append(Write(step.position, tool.side, step.name, step.arguments, subject, refusal, changed, step))
    return Trace(writes, replay.state)


def output_errors(task: Task, verdict: Verdict) -> list[Evidence]:
    missing = verdict.missing_outputs if task.required_outputs else ()
    return [Evidence("output_error", expected=as_json_text(output)) for output in missing]


def unmatched_errors(pack: Pack, verdict: Verdict) -> list[Evidence]:
    """Calls that the task requires although they change nothing, such as a transfer."""
    actions = (action for action in verdict.unmatched_actions if action.name not in pack.domain.writing)
    return [Evidence("missing_action", action.name, expected=as_json_text(action.arguments)) for action in actions]


def action_errors(expected: Trace, actual: Trace) -> list[Evidence]:
    """How the writes that took effect depart from the ground truth's."""
    wanted = [write for write in expected.writes if write.changed or not write.refusal]
    made = [write for write in actual.writes if write.changed or not write.refusal]
    _pair(wanted, made, lambda a, b: same(a.arguments, b.arguments))
    pairs = _pair(wanted, made, lambda a, b: a.subject == b.subject) + _pair(wanted, made, lambda a, b: True)

    found = [(a.changed | b.changed, _argument_errors(a, b)) for a, b in pairs]
    found += [(write.changed, [_missing(write, actual.writes)]) for write in wanted]
    found += [
        (
            write.changed,
            [
                Evidence(
                    "extra_action", write.name, write.position, actual=as_json_text(write.arguments), side=write.side
                )
            ],
        )
        for write in made
    ]

    def ends_differently(key: Key, field: str) -> bool:
        return not same(*(fields_of(side.state.get(*key)).get(field, ABSENT) for side in (expected, actual)))

    # A list given in another order, or a value set twice, changes nothing in the end and is no error.
    mattered = [errors for changed, errors in found if any(ends_differently(*at) for at in changed)]
    return [error for errors in mattered or [errors for _, errors in found] for error in errors]


def _pair(wanted: list[Write], made: list[Write], alike: Callable[[Write, Write], bool]) -> list[tuple[Write, Write]]:
    """Take out of both lists the calls of one tool that are alike, in order."""
    pairs = []
    for write in list(wanted):
        match = next((other for other in made if other.name == write.name and alike(write, other)), None)
        if match is not None:
            wanted.remove(write)
            made.remove(match)
            pairs.append((write, match))
    return pairs


def _argument_errors(wanted: Write, made: Write) -> list[Evidence]:
    return [
        Evidence("argument_error", made.name, made.position, path, expected, actual, side=made.side)
        for path, expected, actual in differences(wanted.arguments, made.arguments)
    ]


def _missing(wanted: Write, made: list[Write]) -> Evidence:
    evidence = Evidence("missing_action", wanted.name, expected=as_json_text(wanted.arguments), side=wanted.side)
    for write in reversed(made):
        if write.refusal and write.name == wanted.name and write.subject == wanted.subject:
            note = f"tried, and refused: {write.refusal}"
            return evidence._replace(position=write.position, actual=as_json_text(write.arguments), note=note)
    return evidence
