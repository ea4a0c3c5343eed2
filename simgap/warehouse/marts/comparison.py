"""One simulator against any group of people: the figures that a verdict is read from."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simgap.stats.benchmark_gap import BenchmarkGap, benchmark_gap
from simgap.stats.calibration import Calibration, Regress, calibrate, level_of, regress_of, signed_gap, spread_of_people
from simgap.stats.drift import drift_of
from simgap.stats.intervals import ALPHA, Array, Difference
from simgap.stats.looks import Looks, looks_as_trials_grow
from simgap.stats.trials import Correlation, Outcomes, Trials, correlation_of, independent
from simgap.warehouse.marts.evidence import Draw
from simgap.warehouse.marts.panel import People, Runs


class Look(NamedTuple):
    """The gap on the batches that there were at one look."""

    like_these: Difference
    on_benchmark: BenchmarkGap
    looks: Looks


class Uncovered(NamedTuple):
    """The tasks that people neither did nor were drawn from, and the least and most that their gaps can add up to."""

    tasks: int
    low: float
    high: float


class Tests(NamedTuple):
    """One group of people against one simulator, on the tasks that both have."""

    people: People
    calibration: Calibration
    # On every batch.
    like_these: Difference
    on_benchmark: BenchmarkGap
    # What one look has shown stands, so a verdict does not come and go as nights are added.
    looks: list[Look]
    uncovered: Uncovered
    # How far the simulator's rate on these tasks may fall back, if they were picked for that rate.
    regress: float

    @property
    def bound(self) -> float:
        """The widest gap, either way, that two one-sided 5% tests leave open."""
        return min(look.on_benchmark.bound_at(look.looks.to_match()) for look in self.looks)

    @property
    def on_theirs(self) -> float:
        """`bound` for exactly the tasks that these people did."""
        return min(look.on_benchmark.alone().bound_at(look.looks.to_match()) for look in self.looks)

    @property
    def bound_on_all_tasks(self) -> float:
        """`bound`, whatever the gap on the tasks that it does not cover."""
        (tasks, *ends), bounds = self.uncovered, []
        for _, gap, looks in self.looks:
            covered, half = gap.all_tasks - tasks, gap.bound_at(looks.to_match()) - abs(gap.gap.value)
            bounds.append((max(abs(covered * gap.gap.value + end) for end in ends) + covered * half) / gap.all_tasks)
        return min(bounds)

    @property
    def reach(self) -> float:
        """The far end of the gap's interval on tasks like these."""
        found = (look.like_these.estimate(ALPHA / look.looks.to_differ()) for look in self.looks)
        return min(max(-(low or 0), high or 0) for _, low, high in found)

    def p_gap_beyond(self, margin: float, like_these: bool) -> float | None:
        p_values = []
        for look in self.looks:
            gap = look.like_these if like_these else look.on_benchmark.gap
            if (p_value := _nearer(gap, self.regress).p_value(beyond=margin)) is not None:
                p_values.append(look.looks.p_value(p_value))
        return min(p_values, default=None)

    def p_ece_beyond(self, margin: float) -> float:
        return self.looks[-1].looks.p_value(self.calibration.p_beyond(margin))


def _nearer(gap: Difference, falls_back: float) -> Difference:
    """The nearest to 0 that the gap may come as its simulated rate falls back."""
    ends = sorted((gap.value, gap.value + falls_back))
    return gap._replace(value=min(max(0.0, ends[0]), ends[1]))


@dataclass(frozen=True)
class Comparison:
    """A simulator, and what is needed to set any group of people against it."""

    simulated: Outcomes
    everyone: People
    # The simulator that sets the levels, if it is another.
    reference: Runs | None
    all_tasks: int
    draw: Draw
    margin: float
    # More batches will be added, and the verdict read again each time.
    is_watched: bool = False

    @cached_property
    def trials(self) -> Trials:
        return self.simulated.by_task(self._slots)

    @cached_property
    def only_errors(self) -> Array:
        return np.asarray((np.bincount(self.simulated.task, minlength=self._slots) > 0) & ~self.trials.has)

    @cached_property
    def correlation(self) -> Correlation:
        success, task, *_ = self.everyone
        counts = np.bincount(task, success, self._slots), np.bincount(task, minlength=self._slots)
        return correlation_of(self.trials, independent(*counts))

    def tests(self, people: People, errors: str | None = None) -> Tests | None:
        """By default the simulator's errors are left out. Otherwise they are `failures`, or on the tasks where it has
        nothing else it gets the `worst` score, the `best`, or the `closest` to people's mean."""
        sides = self._with_errors_failed if errors == "failures" else self._scored
        assumed = self._assumed(people, errors) if errors not in (None, "failures") else None
        sides = {batches: self._filled(side, assumed) for batches, side in sides.items()}
        simulated, reference = sides[self._batches], self.reference
        people = people.where((simulated.has & (reference.has if reference else True))[people.task])
        if not people.episodes:
            return None
        # A task with one conversation has one trial, however often that came.
        trials = np.where(simulated.worth == 1, 1, simulated.episodes)
        done, counts = people.against(successes := np.rint(simulated.rate * trials).astype(int), trials)
        levels = level_of(reference.successes[done], reference.episodes[done]) if reference else None
        between_people = spread_of_people(*people[:3], successes, trials)
        # The permutations allow for independent trials of tasks that were picked blind.
        correlation = min(1.0, self.correlation.value + self.correlation.error / 2) * bool(self.correlation.value)
        regress = regress_of(simulated.correlated(correlation), None if self._may_be_picked else trials)
        gaps = {batches: self._gaps(people, side, batches) for batches, side in sides.items()}
        found = {batches: gap for batches, gap in gaps.items() if gap}
        if assumed is not None and errors:
            found = {n: (gap, self._with_the_rest(ours, people, errors)) for n, (gap, ours) in found.items()}
        falls_back = float(regress.mean[people.task].mean()) * self._may_be_picked
        is_shifted = bool(_nearer(found[self._batches][0], falls_back).direction(0.01))
        of_theirs = Regress(*(one[done] for one in regress))
        return Tests(
            people,
            calibrate(counts, levels, between_people=between_people, regress=of_theirs, is_shifted=is_shifted),
            *found[self._batches],
            self._looks(found),
            self._uncovered(done, simulated),
            falls_back,
        )

    @property
    def _slots(self) -> int:
        return len(self.draw.frame)

    @cached_property
    def _batches(self) -> int:
        return int(self.simulated.batch.max()) + 1

    @cached_property
    def _scored(self) -> dict[int, Trials]:
        return self._at_each_look(self.simulated)

    @cached_property
    def _with_errors_failed(self) -> dict[int, Trials]:
        return self._at_each_look(self.simulated.with_errors_failed())

    def _at_each_look(self, outcomes: Outcomes) -> dict[int, Trials]:
        """By the number of batches: the first, each time that they have doubled, and all."""
        sizes = sorted({2**doubled for doubled in range(self._batches.bit_length())} | {self._batches})
        return {size: outcomes.where(outcomes.batch < size).by_task(self._slots) for size in sizes}

    @cached_property
    def _night_to_night(self) -> float:
        return drift_of(self.simulated.by_batch(self._slots, self._batches)).variance if self._batches > 1 else 0.0

    def _gaps(self, people: People, simulated: Trials, batches: int) -> tuple[Difference, BenchmarkGap] | None:
        success, task, person, _ = people.where(simulated.has[people.task])
        if not len(task):
            return None
        done, shared = np.unique(task), self._night_to_night / batches
        like_these = signed_gap(success, simulated.rate[task], task, person, int(simulated.worth[done].sum()))
        simulated = simulated.correlated(self.correlation.shown)
        on_benchmark = benchmark_gap(success, task, person, simulated, self.all_tasks, self._weights(done), shared)
        return like_these._replace(variance=like_these.variance + shared), on_benchmark

    def _looks(self, found: dict[int, tuple[Difference, BenchmarkGap]]) -> list[Look]:
        if not self.is_watched:
            return [Look(*found[self._batches], Looks())]
        # An early batch that was cut short says little, and is no look.
        whole = {n: gaps for n, gaps in found.items() if gaps[1].tasks == found[self._batches][1].tasks}
        doublings = {n: gaps for n, gaps in whole.items() if n.bit_count() == 1} or whole
        first, (_, gap) = next(iter(doublings.items()))
        share = min(0.95, gap.from_trials / gap.gap.variance) if gap.gap.variance else 0.0
        return [Look(*gaps, looks_as_trials_grow(share, n / first)) for n, gaps in doublings.items()]

    def _uncovered(self, done: Array, simulated: Trials) -> Uncovered:
        covered, unseen, theirs = self.only_errors & self._was_done, 0, self._was_done & ~self.only_errors
        covered[done] = True
        # A simulator that lacks people's tasks may lack them for a reason, and the draw no longer vouches for the rest.
        if simulated.has[theirs].mean() >= 0.9:
            strata = self.draw.strata
            covered |= self.draw.frame & (True if strata is None else np.isin(strata, strata[done]))
            unseen = self.draw.unseen
        tasks, known = max(0, self.all_tasks - int(covered.sum()) - unseen), simulated.rate[~covered & simulated.has]
        return Uncovered(tasks, float(known.sum()) - tasks, float(known.sum()) + tasks - len(known))

    @cached_property
    def _was_done(self) -> Array:
        return np.bincount(self.everyone.task, minlength=self._slots) > 0

    @cached_property
    def _may_be_picked(self) -> bool:
        """With no draw on record, people's tasks look chosen for the simulator's score: low, high or extreme."""
        rate, was_done = self.trials.rate[self.trials.has], self._was_done[self.trials.has]
        if self.draw.frame.any() or was_done.all() or not was_done.any():
            return False
        error = np.sqrt(1 / was_done.sum() - 1 / len(rate))
        scores = rate, np.abs(rate - rate.mean())
        return any(abs(score[was_done].mean() - score.mean()) > 1.645 * error * score.std() for score in scores)

    def _assumed(self, people: People, score: str | None) -> Array:
        if score != "closest":
            return np.full(self._slots, float(score == "best"))
        size = np.bincount(people.task, minlength=self._slots)
        human = np.bincount(people.task, people.success, len(size)) / np.maximum(size, 1)
        surplus = (self.trials.rate - human)[self.trials.has & (size > 0)].sum()
        return np.asarray(np.clip(human - surplus / max(1, (self.only_errors & (size > 0)).sum()), 0, 1))

    def _filled(self, simulated: Trials, assumed: Array | None) -> Trials:
        if assumed is None:
            return simulated
        usual = int(np.median(self.trials.episodes[self.trials.has]))
        given = np.rint(assumed * usual).astype(int), usual, usual
        return Trials(*(np.where(self.only_errors, *pair) for pair in zip(given, simulated, strict=True)))

    def _with_the_rest(self, gap: BenchmarkGap, people: People, score: str) -> BenchmarkGap:
        """The tasks that people did cannot stand for those that were left out because the simulator broke on them."""
        if not (nobody_did := int(self.only_errors.sum() - self.only_errors[np.unique(people.task)].sum())):
            return gap
        mean, closing = float(people.success.mean()), -gap.gap.value * (self.all_tasks / nobody_did - 1)
        theirs = {"worst": -mean, "best": 1 - mean, "closest": min(max(closing, -mean), 1 - mean)}[score]
        return gap.with_the_rest(nobody_did, theirs)

    def _weights(self, done: Array) -> Array | None:
        """Tasks that were picked by level each stand for their level's tasks."""
        if self.draw.strata is None:
            return None
        level = self.draw.strata - self.draw.strata.min()
        sizes = np.bincount(level)
        return np.asarray((sizes / np.maximum(np.bincount(level[done], minlength=len(sizes)), 1))[level])
