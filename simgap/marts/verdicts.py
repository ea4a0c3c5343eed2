"""Whether a simulator can stand in for people: on this benchmark, and on tasks like these."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from simgap.marts.panel import Group, People, Runs
from simgap.stats.benchmark_gap import BenchmarkGap, benchmark_gap
from simgap.stats.calibration import Calibration, calibrate, level_of, signed_gap, spread_of_people
from simgap.stats.holm import holm
from simgap.stats.intervals import ALPHA, MIN_TASKS, Array, Difference

VERDICTS = CAN, CANNOT, UNDECIDED = "can_stand_in", "cannot_stand_in", "undecided"
TOO_LITTLE = f"a verdict needs {MIN_TASKS} tasks and 2 people in common with the simulator"


class Tests(NamedTuple):
    """One group of people against one simulator, on the tasks that both have."""

    people: People
    calibration: Calibration
    like_these: Difference
    on_benchmark: BenchmarkGap


class Verdicts(NamedTuple):
    # None with too little data.
    like_these: str | None
    on_benchmark: str | None
    # The p-value of ECE, after Holm's correction.
    p_value: float | None
    reason: str | None = None
    # It is the missing episodes that leave `on_benchmark` undecided.
    rests_on_missing: bool = False


class Comparison(NamedTuple):
    """A simulator, and what is needed to set any group of people against it."""

    runs: Runs
    # The simulator that sets the levels, if it is another.
    reference: Runs | None
    all_tasks: int
    # By task: the level that people's tasks were picked by. None for a random draw.
    strata: Array | None
    margin: float

    def tests(self, people: People, assumed: Array | None = None) -> Tests | None:
        """`assumed` is the simulator's success on each task where it has only errors. By default they are left out."""
        runs, reference = self.runs, self.reference
        successes, trials = runs.successes, runs.episodes
        if assumed is not None:
            trials = np.where(runs.only_errors, int(np.median(trials[runs.has])), trials)
            successes = np.where(runs.only_errors, np.rint(assumed * trials).astype(int), successes)
        people = people.where(((trials > 0) & (reference.has if reference else True))[people.task])
        if not people.episodes:
            return None
        done, counts = people.against(successes, trials)
        levels = level_of(reference.successes[done], reference.episodes[done]) if reference else None
        success, task, person, _ = people
        between_people = spread_of_people(success, task, person, successes, trials)
        return Tests(
            people,
            calibrate(counts, levels, between_people=between_people),
            signed_gap(success, successes[task] / trials[task], task, person, int(trials[done].sum())),
            benchmark_gap(success, task, person, successes, trials, self.all_tasks, self._weights(done)),
        )

    def verdicts(self, groups: Sequence[Group], found: Sequence[Tests | None]) -> list[Verdicts]:
        """For groups that share their chance of a false finding. A verdict must hold whatever is missing."""
        verdicts = _decide(found, self.margin)
        for doubt, others in self._other_readings(groups, found):
            if not any({CAN, CANNOT} & {*one[:2]} for one in verdicts):
                break
            verdicts = [_if_both(*pair, doubt) for pair in zip(verdicts, _decide(others, self.margin), strict=True)]
        return verdicts

    def _other_readings(
        self, groups: Sequence[Group], found: Sequence[Tests | None]
    ) -> Iterator[tuple[str, list[Tests | None]]]:
        broken = int(self.runs.only_errors.sum())
        with_abandoned = (False, True) if any(group.abandoned.episodes for group in groups) else (False,)
        for score, count_abandoned in product(
            (None, "worst", "best", "closest") if broken else (None,), with_abandoned
        ):
            doubts = ["abandoned episodes count as failures"] * count_abandoned
            doubts += [f"the simulator is given another score on the {broken} tasks where it has only errors"] * bool(
                score
            )
            if doubts:
                people = (g.people.joined(g.abandoned) if count_abandoned else g.people for g in groups)
                tests = [one and self._assuming(theirs, score) for theirs, one in zip(people, found, strict=True)]
                yield f"the verdict would change if {' and '.join(doubts)}", tests

    def _assuming(self, people: People, score: str | None) -> Tests | None:
        if score is None:
            return self.tests(people)
        runs, size = self.runs, np.bincount(people.task, minlength=len(self.runs.episodes))
        human = np.bincount(people.task, people.success, len(size)) / np.maximum(size, 1)
        if score == "closest":
            surplus = (runs.rate - human)[runs.has & (size > 0)].sum()
            assumed = np.clip(human - surplus / max(1, (runs.only_errors & (size > 0)).sum()), 0, 1)
        else:
            assumed = np.full(len(size), float(score == "best"))
        found, nobody_did = self.tests(people, assumed), int((runs.only_errors & (size == 0)).sum())
        if found is None or not nobody_did:
            return found
        # The tasks that people did cannot stand for those that were left out because the simulator broke on them.
        gap, mean = found.on_benchmark, float(people.success.mean())
        closing = -gap.gap.value * (self.all_tasks / nobody_did - 1)
        theirs = {"worst": -mean, "best": 1 - mean, "closest": min(max(closing, -mean), 1 - mean)}[score]
        return found._replace(on_benchmark=gap.with_the_rest(nobody_did, theirs))

    def _weights(self, done: Array) -> Array | None:
        """Tasks that were picked by level each stand for their level's tasks."""
        if self.strata is None:
            return None
        level = self.strata + 1
        sizes = np.bincount(level)
        return np.asarray((sizes / np.maximum(np.bincount(level[done], minlength=len(sizes)), 1))[level])


def _decide(family: Sequence[Tests | None], margin: float) -> list[Verdicts]:
    adjusted = (
        holm([tests and tests.calibration.p_value for tests in family]),
        holm([tests and tests.like_these.p_value(beyond=margin) for tests in family]),
        holm([tests and tests.on_benchmark.gap.p_value(beyond=margin) for tests in family]),
    )
    found = []
    for tests, p_ece, p_like_these, p_benchmark in zip(family, *adjusted, strict=True):
        if tests is None or p_ece is None:
            found.append(Verdicts(None, None, None))
        elif p_like_these is None or p_benchmark is None or tests.on_benchmark.tasks < MIN_TASKS:
            found.append(Verdicts(None, None, p_ece, TOO_LITTLE))
        else:
            _, low, high = tests.like_these.estimate()
            is_calibrated = tests.calibration.p_value >= ALPHA
            like_these = _verdict(min(p_ece, p_like_these), is_calibrated and max(-(low or 0), high or 0) <= margin)
            on_benchmark = _verdict(min(p_ece, p_benchmark), is_calibrated and tests.on_benchmark.bound <= margin)
            found.append(Verdicts(like_these, on_benchmark, p_ece))
    return found


def _verdict(p_value: float, is_close: bool) -> str:
    return CANNOT if p_value < ALPHA else CAN if is_close else UNDECIDED


def _if_both(first: Verdicts, other: Verdicts, doubt: str) -> Verdicts:
    kept = [ours if ours in (None, theirs) else UNDECIDED for ours, theirs in zip(first[:2], other[:2], strict=True)]
    if kept == list(first[:2]):
        return first
    rests_on_missing = first.rests_on_missing or kept[1] != first.on_benchmark
    return Verdicts(kept[0], kept[1], first.p_value, first.reason or doubt, rests_on_missing)
