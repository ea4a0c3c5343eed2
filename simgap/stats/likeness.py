"""How close a simulator is to people, by every measure that the data allows; and whether another is closer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simgap.stats.calibration import level_of
from simgap.stats.intervals import ALPHA, Array, t_quantile
from simgap.stats.lengths import Cut, length_gap, lengths_of, matched
from simgap.stats.two_sample import FOLDS, Conversations, auc_of, covered, design, linked

DRAWS = 100
# People in a group, for it to count as the worst served.
FEWEST_IN_GROUP = 5


class Sample(NamedTuple):
    """People's or a simulator's conversations, one row each. NaN stands for what is not known."""

    task: Array
    # Each simulated conversation is a person of its own.
    person: Array
    success: Array
    # What it counts for in the gap. For a blend, the weighted mean of its members' success on that task.
    expected: Array
    # A matrix each, with a row for each turn that the user wrote.
    turns: Array
    # The same, of features that no search sees. They may have no column.
    ngrams: Array
    # For people: a column for each group, true for its members.
    groups: Array
    # A column for each of `CONDUCT`.
    conduct: Array

    def where(self, keep: Array) -> "Sample":
        return Sample(*(column[keep] for column in self))

    def written(self) -> "Sample":
        """Those in which the user wrote anything."""
        return self.where(lengths_of(self.turns) > 0)

    def shows(self, name: str) -> Array:
        """One of `CONDUCT`."""
        return self.conduct[:, CONDUCT.index(name)]

    @property
    def are_turns(self) -> bool:
        """Each row is one turn, and its `task` is the point of a real chat that it was written at."""
        return not np.isnan(self.shows("no_reply")).all()

    def whole(self) -> Array:
        """Each written conversation's length, then its habits over all its turns."""
        lengths = lengths_of(turns := self.written().turns)
        return np.column_stack([lengths, Cut(lengths).habits(turns)])


# The last three are of next turns alone.
CONDUCT = ("early_stops", "fidelity", "goal_overlap", "leaves", "relevance", "no_reply")


class Change(NamedTuple):
    value: float
    baseline: float
    standard_error: float
    clusters: int

    def interval(self, alpha: float = ALPHA) -> tuple[float, float]:
        half = t_quantile(self.clusters, alpha) * self.standard_error
        return max(-1.0, self.value - self.baseline - half), min(1.0, self.value - self.baseline + half)

    def direction(self, alpha: float = ALPHA) -> int:
        """1 or -1 where it rose or fell by more than noise, and else 0."""
        low, high = self.interval(alpha)
        return (low > 0) - (high < 0)


def measures(people: Sample, simulated: Sample, rival: Sample | None = None) -> dict[str, float]:
    """On the tasks of these people. With a `rival`, writing is compared on no more turns than it has too: a simulator
    that says less gives a classifier less to go on, which must not pass for being closer."""
    simulated = simulated.where(np.isin(simulated.task, people.task))
    if people.are_turns:
        return _of_turns(people, simulated)
    lengths = lengths_of(rival.turns[np.isin(rival.task, people.task)]) if rival else np.empty(0, int)
    rivals = [lengths[lengths > 0]] if lengths.any() else []
    return _of_scores(people, simulated) | _of_writing(people, simulated, rivals) | conduct_of(simulated)


def conduct_of(sample: Sample) -> dict[str, float]:
    known = ((name, values[~np.isnan(values)]) for name, values in zip(CONDUCT, sample.conduct.T, strict=True))
    return {name: float(values.mean()) for name, values in known if len(values)}


def distance(found: dict[str, float]) -> float:
    """What a search makes small. The worst-served group counts beside the mean, and scores for more than writing."""
    scores = found.get("absolute_gap", 0) + (found.get("ece", 0) + found.get("worst_group_gap", 0)) / 2
    uncovered = 2 - found.get("coverage", 1) - found.get("worst_group_coverage", found.get("coverage", 1))
    writing = max(0, found.get("auc", 0.5) - 0.5) + uncovered / 4 + found.get("length_gap", 0) / 2
    turns = found.get("leave_gap", 0) + found.get("no_reply", 0) + 1 - found.get("relevance", 1)
    return scores + turns + writing / (4 if "absolute_gap" in found else 1)


def changes(people: Sample, tuned: Sample, baseline: Sample, seed: int = 0) -> dict[str, Change]:
    """Each measure of both, with the error of their difference from a bootstrap that draws the same people and tasks
    for both, and fits the classifiers again."""
    now, before = measures(people, tuned, baseline), measures(people, baseline, tuned)
    rng = np.random.default_rng(seed)
    sets, slots = linked(people.person, people.task), max(one.task.max() for one in (people, tuned, baseline)) + 1
    is_crossed = np.bincount(sets).max() > len(sets) / FOLDS

    def drawn(labels: Array) -> Array:
        distinct, index = np.unique(labels, return_inverse=True)
        return np.asarray(rng.multinomial(len(distinct), np.full(len(distinct), 1 / len(distinct)))[index])

    draws = []
    for _ in range(DRAWS):
        of_task, times = np.zeros(slots, int), drawn(people.task if is_crossed else sets)
        of_task[people.task] = times
        if (times := times * drawn(people.person) if is_crossed else times).any():
            theirs = people.where(np.repeat(np.arange(len(times)), times))
            sides = [one.where(np.repeat(np.arange(len(one.task)), of_task[one.task])) for one in (tuned, baseline)]
            first, second = measures(theirs, *sides), measures(theirs, *sides[::-1])
            draws.append({name: first[name] - second[name] for name in first.keys() & second.keys()})
    clusters = min(len(np.unique(labels)) for labels in ((people.task, people.person) if is_crossed else (sets,)))
    found = {}
    for name in (name for name in now if name in before and clusters > 1):
        if len(values := [draw[name] for draw in draws if name in draw]) >= DRAWS // 2:
            # Conversations that all agree still leave room for a difference of about one in their number.
            found[name] = Change(now[name], before[name], max(float(np.std(values)), 1 / len(sets)), clusters)
    return found


def _of_turns(people: Sample, simulated: Sample) -> dict[str, float]:
    people = people.where(np.isin(people.task, simulated.task))
    both_wrote = np.intersect1d(people.written().task, simulated.written().task)
    theirs, ours = (one.where(np.isin(one.task, both_wrote)) for one in (people, simulated))
    found, human = _of_writing(theirs, ours, []) | conduct_of(simulated), conduct_of(people)
    found.pop("length_gap", None)
    return found | ({"leave_gap": abs(found["leaves"] - human["leaves"])} if "leaves" in found else {})


def _of_scores(people: Sample, simulated: Sample) -> dict[str, float]:
    simulated = simulated.where(~np.isnan(simulated.success))
    people = people.where(~np.isnan(people.success) & np.isin(people.task, simulated.task))
    if not len(people.task):
        return {}
    trials = np.bincount(simulated.task)[people.task]
    successes, expected = (
        np.bincount(simulated.task, one)[people.task] for one in (simulated.success, simulated.expected)
    )
    gaps = expected / trials - people.success
    by_level = np.bincount(level_of(successes.astype(int), trials), successes / trials - people.success)
    found = {"absolute_gap": abs(float(gaps.mean())), "ece": float(np.abs(by_level).sum()) / len(gaps)}
    of_groups = [abs(float(gaps[group].mean())) for group in _large_groups(people)]
    return found | ({"worst_group_gap": max(of_groups)} if of_groups else {})


def _of_writing(people: Sample, simulated: Sample, rivals: list[Array]) -> dict[str, float]:
    people, simulated = people.written(), simulated.written()
    if not (len(people.task) and len(simulated.task)):
        return {}
    both, cut = side_by_side(people, simulated, rivals)
    near = covered(both)
    found = {"auc": auc_of(design(both.features), both), "coverage": float(near.mean())}
    found["length_gap"] = length_gap(lengths_of(people.turns), lengths_of(simulated.turns))
    if people.ngrams[0].shape[1]:
        ngrams = cut.means(np.concatenate([people.ngrams, simulated.ngrams]))
        found["ngram_auc"] = auc_of(ngrams / np.maximum(ngrams.std(axis=0), 1e-9), both)
    of_groups = [float(near[group].mean()) for group in _large_groups(people)]
    return found | ({"worst_group_coverage": min(of_groups)} if of_groups else {})


def side_by_side(people: Sample, simulated: Sample, rivals: Sequence[Array] = ()) -> tuple[Conversations, Cut]:
    """Written conversations, people's first, with their habits once they are cut to the same lengths."""
    is_simulated = np.arange(len(people.task) + len(simulated.task)) >= len(people.task)
    person = np.concatenate([people.person, -1 - simulated.person])
    cut, habits = matched(np.concatenate([people.turns, simulated.turns]), is_simulated, rivals)
    return Conversations(habits, is_simulated, person, np.concatenate([people.task, simulated.task])), cut


def _large_groups(people: Sample) -> list[Array]:
    return [group for group in people.groups.T if len(np.unique(people.person[group])) >= FEWEST_IN_GROUP]
