"""Measures of an episode, averaged for each user and group, with each simulator's difference from people."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from simgap.episode.frames import AGENT, Row, each, is_human
from simgap.episode.participants import MIN_GROUP, TOO_FEW
from simgap.stats.intervals import Array, Difference, clustered_means
from simgap.warehouse.keys import FromBatches, PerGroup, PerUser
from simgap.warehouse.marts.common import ALL, groups, marks, provenance, spread, task_slots
from simgap.warehouse.marts.panel import merged
from simgap.warehouse.marts.tuning import TunedOn
from simgap.warehouse.table import high, low, signed

EVERYONE = {"attribute": ALL, "group_name": ALL}


class AgainstPeople(PerUser, PerGroup, FromBatches):
    difference: float = signed("Simulator − the group's people, on common tasks. For tasks and people like these.")
    difference_ci_low: float = low("difference", signed)
    difference_ci_high: float = high("difference", signed)


class Contrast(NamedTuple):
    """For a simulator, the group in `key` is that of the people whom it is compared with."""

    key: Row
    measure: str
    # None when there is nothing to count, or too few people: `reason` says which.
    mean: Difference | None
    episodes: int | None
    reason: str | None = None
    # On the tasks where both have the measure: people's mean, and the simulator's minus that.
    human_mean: float | None = None
    difference: Difference | None = None

    def as_rates(self, counted: str, name: str) -> Row:
        row = self.key | {"reason": self.reason, counted: None if self.episodes else self.episodes}
        if mean := self.mean:
            row[counted] = round(mean.value * mean.episodes)
            row |= spread(mean.as_rate(), name)
        if self.difference:
            row[f"human_{name}"] = self.human_mean
            row |= spread(self.difference.allowing_for_unseen().estimate(), "difference", "difference_")
        return row


class _Side(NamedTuple):
    # One row an episode and one column a measure, with NaN where it does not apply.
    values: Array
    task: Array
    person: Array | None

    @classmethod
    def of(cls, episodes: pl.DataFrame, measures: Sequence[str], human: bool) -> "_Side":
        values = np.column_stack([episodes[name].cast(pl.Float64).to_numpy() for name in measures])
        return cls(values, episodes["task"].to_numpy(), episodes["person"].to_numpy() if human else None)

    def means(self) -> dict[int, Difference]:
        episode, column = np.nonzero(~np.isnan(self.values))
        people = None if self.person is None else self.person[episode]
        return clustered_means(self.values[episode, column], self.task[episode], people, column)

    def too_few(self) -> Array:
        """By column."""
        assert self.person is not None
        order = np.argsort(self.person)
        starts = np.unique(self.person[order], return_index=True)[1]
        return np.asarray(np.logical_or.reduceat(~np.isnan(self.values[order]), starts).sum(axis=0) < MIN_GROUP)


def task_means(episodes: pl.DataFrame, measures: Sequence[str], tasks: int) -> Array:
    """One row a task, and NaN where there is nothing. A task that is not the pack's is nobody else's either."""
    found = episodes.filter(~pl.col("task_differs")).group_by("task").agg(pl.col(measures).cast(pl.Float64).mean())
    means = np.full((tasks, len(measures)), np.nan)
    means[found["task"].to_numpy()] = found.select(measures).to_numpy()
    return means


class _Simulator(NamedTuple):
    key: Row
    means: dict[int, Difference]
    by_task: Array


def contrasts(
    episodes: pl.DataFrame, measures: Sequence[str], memberships: pl.DataFrame, tuned_on: TunedOn
) -> Iterator[Contrast]:
    """`episodes` has `episode_id`, the columns of `WHO`, and the measures."""
    tasks = task_slots(episodes)
    for agent, of_agent in each(episodes, *AGENT):
        simulators = [
            _Simulator(
                agent | user | provenance(theirs),
                _Side.of(theirs, measures, False).means(),
                task_means(theirs, measures, tasks),
            )
            for user, theirs in each(of_agent.filter(~is_human), "user_kind", "simulator")
        ]
        tuned = [one for one in simulators if one.key["simulator"] in tuned_on.simulators]
        untuned = [one for one in simulators if one.key["simulator"] not in tuned_on.simulators]
        people = of_agent.filter(is_human)
        if people.is_empty():
            for key, means, _ in simulators:
                yield from (_own(key | EVERYONE, name, means.get(at)) for at, name in enumerate(measures))
            continue
        for group, theirs in groups(people, memberships):
            side, guarded = _Side.of(theirs, measures, True), group != EVERYONE
            human = agent | group | provenance(theirs) | {"user_kind": "human", "simulator": None}
            means, hidden = side.means(), side.too_few() & guarded
            # Even the count of a small group's failures would give away its success rate.
            small = guarded and theirs["person"].n_unique() < MIN_GROUP
            for at, name in enumerate(measures):
                own = _own(human, name, means.get(at))
                hide = small or (hidden[at] and own.mean is not None)
                yield Contrast(human, name, None, None if small else own.episodes, TOO_FEW) if hide else own
            if untuned:
                yield from _against(untuned, theirs, side, group, measures)
            if tuned:
                unseen = tuned_on.unseen(theirs, *tuned_on.simulators)
                yield from _against(tuned, unseen, _Side.of(unseen, measures, True), group, measures)


def _against(
    simulators: list[_Simulator], people: pl.DataFrame, side: _Side, group: Row, measures: Sequence[str]
) -> Iterator[Contrast]:
    if people.is_empty():
        for key, means, _ in simulators:
            for at, name in enumerate(measures):
                yield _own(key | group, name, means.get(at))._replace(reason="it was tuned on all these people")
        return
    ours, human = np.tile(side.values, len(simulators)), marks(people)
    ours[people["task_differs"].to_numpy()] = np.nan
    paired = side._replace(values=np.hstack([one.by_task for one in simulators])[side.task] - ours)
    differences, hidden = paired.means(), paired.too_few() & (group != EVERYONE)
    totals = np.where(np.isnan(paired.values), 0, ours).sum(axis=0).tolist()
    for number, (key, means, _) in enumerate(simulators):
        key = key | group | merged(key, human)
        for at, name in enumerate(measures):
            own, column = _own(key, name, means.get(at)), number * len(measures) + at
            if (found := differences.get(column)) is None:
                yield own._replace(reason=own.reason or "no task in common with these people to count on")
            elif hidden[column]:
                yield own._replace(reason=TOO_FEW)
            else:
                scarcer = Difference(*found[:3], min(found.episodes, own.episodes or 1))
                yield Contrast(*own[:5], totals[column] / found.episodes, scarcer)


def _own(key: Row, measure: str, mean: Difference | None) -> Contrast:
    return (
        Contrast(key, measure, mean, mean.episodes) if mean else Contrast(key, measure, None, 0, "no episode to count")
    )
