"""Whether a simulator can stand in for people: on this benchmark, and on tasks like these."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from simgap.stats.holm import holm
from simgap.stats.intervals import ALPHA, MIN_TASKS
from simgap.stats.waves import Turn
from simgap.warehouse.marts.comparison import Comparison, Tests
from simgap.warehouse.marts.panel import Group, People

VERDICTS = CAN, CANNOT, UNDECIDED = "can_stand_in", "cannot_stand_in", "undecided"
TOO_LITTLE = f"a verdict needs {MIN_TASKS} tasks and 2 people in common with the simulator"
NOT_DRAWN = "it is within the margin on the tasks that people did, but no draw is on record to speak for the others"
PEOPLE_DRIFT = "people who came later fared differently from those before them, as if the agent had changed"
# A wide gap shows in each part of the people, so a faint sign of a change is enough to ask for that of a rejection.
TURN_AGAINST = {CAN: 0.02, CANNOT: 0.4}


class Verdicts(NamedTuple):
    # None with too little data.
    like_these: str | None
    on_benchmark: str | None
    # The p-value of ECE, after Holm's correction.
    p_value: float | None
    reason: str | None = None
    # More people and trials like these would leave `on_benchmark` undecided.
    is_stuck: bool = False


def verdicts_of(
    comparison: Comparison, groups: Sequence[Group], found: Sequence[Tests | None], turn: Turn | None = None
) -> list[Verdicts]:
    """For groups that share their chance of a false finding. A verdict must hold whatever is missing or has changed."""
    verdicts, margin = _decide(found, comparison.margin), comparison.margin
    for doubt, others in _other_readings(comparison, groups, found):
        if not any({CAN, CANNOT} & {*one[:2]} for one in verdicts):
            return verdicts
        verdicts = [_if_both(*pair, doubt) for pair in zip(verdicts, _decide(list(others), margin), strict=True)]
    if turn and turn.p_value < max(TURN_AGAINST.values()):
        verdicts = [_across(turn, comparison, *pair) for pair in zip(verdicts, found, strict=True)]
    return verdicts


def _other_readings(
    comparison: Comparison, groups: Sequence[Group], found: Sequence[Tests | None]
) -> Iterator[tuple[str, Iterator[Tests | None]]]:
    broken = int(comparison.only_errors.sum())
    has_errors = comparison.simulated.erred.any() or any(group.erred.episodes for group in groups)
    has_abandoned = any(group.abandoned.episodes for group in groups)
    ways = [None, *(["worst", "best", "closest"] if broken else []), *(["failures"] if has_errors else [])]
    for errors, count_abandoned in product(ways, (False, True) if has_abandoned else (False,)):
        doubts = ["abandoned episodes count as failures"] if count_abandoned else []
        if errors == "failures":
            doubts.append("errors count as failures")
        elif errors:
            doubts.append(f"the simulator is given another score on the {broken} tasks where it has only errors")
        if doubts:
            people = [_with_failures(group, count_abandoned, errors == "failures") for group in groups]
            tests = (one and comparison.tests(theirs, errors) for theirs, one in zip(people, found, strict=True))
            yield f"the verdict would change if {' and '.join(doubts)}", tests


def with_all_lost_failed(comparison: Comparison, group: Group) -> Tests | None:
    """None where no episode erred or was abandoned."""
    if not (comparison.simulated.erred.any() or group.erred.episodes or group.abandoned.episodes):
        return None
    return comparison.tests(_with_failures(group, True, True), "failures")


def _with_failures(group: Group, abandoned: bool, erred: bool) -> People:
    people = group.people.joined(group.abandoned) if abandoned else group.people
    return people.joined(group.erred) if erred else people


def _across(turn: Turn, comparison: Comparison, verdicts: Verdicts, tests: Tests | None) -> Verdicts:
    """The simulator may have met the agent that either part did, so each part must point the verdict's way."""
    doubted = {verdict for verdict, level in TURN_AGAINST.items() if turn.p_value < level} & {*verdicts[:2]}
    if tests is None or not doubted:
        return verdicts
    is_later, margin = turn.is_later[tests.people.person], comparison.margin
    parts = [part for side in (is_later, ~is_later) if (part := comparison.tests(tests.people.where(side)))]
    gaps, way = [part.on_benchmark.gap for part in parts], 1 if tests.on_benchmark.gap.value > 0 else -1
    holds = {
        CAN: all(abs(gap.value) <= margin for gap in gaps),
        CANNOT: all(gap.direction() == way and abs(gap.value) > margin for gap in gaps)
        or all(one.p_ece_beyond(0) < ALPHA for one in parts),
    }
    first, second = (UNDECIDED if one in doubted and not holds[one] else one for one in verdicts[:2])
    return _if_both(verdicts, Verdicts(first, second, None), PEOPLE_DRIFT)


def _decide(family: Sequence[Tests | None], margin: float) -> list[Verdicts]:
    adjusted = (
        holm([tests and tests.calibration.p_value for tests in family]),
        holm([tests and tests.p_ece_beyond(margin) for tests in family]),
        holm([tests and tests.p_gap_beyond(margin, like_these=True) for tests in family]),
        holm([tests and tests.p_gap_beyond(margin, like_these=False) for tests in family]),
    )
    found = []
    for tests, p_value, p_ece, p_like_these, p_benchmark in zip(family, *adjusted, strict=True):
        if tests is None or p_ece is None:
            found.append(Verdicts(None, None, None))
        elif p_like_these is None or p_benchmark is None or tests.on_benchmark.tasks < MIN_TASKS:
            found.append(Verdicts(None, None, p_value, TOO_LITTLE))
        else:
            calibration = tests.calibration
            is_calibrated = calibration.p_value >= ALPHA or calibration.beyond_floor <= margin
            is_close = is_calibrated and tests.bound_on_all_tasks <= margin
            is_covered = is_close or not tests.uncovered.tasks
            like_these = _verdict(min(p_ece, p_like_these), is_calibrated and is_covered and tests.reach <= margin)
            on_benchmark = _verdict(min(p_ece, p_benchmark), is_close)
            is_narrow = on_benchmark == UNDECIDED and not is_covered and is_calibrated and tests.on_theirs <= margin
            found.append(Verdicts(like_these, on_benchmark, p_value, NOT_DRAWN if is_narrow else None, is_narrow))
    return found


def _verdict(p_value: float, is_close: bool) -> str:
    return CANNOT if p_value < ALPHA else CAN if is_close else UNDECIDED


def _if_both(first: Verdicts, other: Verdicts, doubt: str) -> Verdicts:
    kept = [ours if ours in (None, theirs) else UNDECIDED for ours, theirs in zip(first[:2], other[:2], strict=True)]
    if kept == list(first[:2]):
        return first
    if kept[1] != first.on_benchmark:
        return Verdicts(kept[0], kept[1], first.p_value, doubt, True)
    return first._replace(like_these=kept[0], reason=first.reason or doubt)
