"""One agent's comparable episodes as arrays. Comparisons run to many thousands, too many for a frame each."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from simgap.episode.frames import AGENT, Row, each, is_human, is_scored
from simgap.episode.participants import MIN_GROUP
from simgap.stats.calibration import Counts, level_of
from simgap.stats.drift import Drift
from simgap.stats.intervals import Array, Estimate, clustered_rate
from simgap.stats.trials import Outcomes
from simgap.study.settings import Study
from simgap.warehouse.marts.common import ALL, groups, marks, provenance
from simgap.warehouse.marts.sides import OUTCOME, SET_UP, is_lost, outcomes_of, was_tried
from simgap.warehouse.marts.step import shared
from simgap.warehouse.marts.tuning import TunedOn

MARKS = ("is_synthetic", "reward_trusted")
_ARRIVAL = ("stored_at", "origin", "batch", "cohort", "source_file", "agent_version", "agent_settings")


class People(NamedTuple):
    """One entry a human episode."""

    success: Array
    task: Array
    person: Array
    has_id: Array

    def where(self, keep: Array) -> "People":
        return self if keep.all() else People(*[column[keep] for column in self])

    def joined(self, others: "People") -> "People":
        return People(*map(np.concatenate, zip(self, others, strict=True)))

    @property
    def episodes(self) -> int:
        return len(self.success)

    @property
    def size(self) -> int:
        return int(np.count_nonzero(np.bincount(self.person)))

    def rate(self) -> Estimate:
        return clustered_rate(self.success, self.task, self.person)

    def sizes(self) -> Row:
        return {
            "human_episodes": self.episodes,
            "tasks": int(np.count_nonzero(np.bincount(self.task))),
            "participants": int(np.count_nonzero(np.bincount(self.person[self.has_id]))) or None,
        }

    def against(self, successes: Array, episodes: Array) -> tuple[Array, Counts]:
        """Their tasks, and both sides' counts on them."""
        size = np.bincount(self.task)
        done = np.flatnonzero(size)
        ours = np.bincount(self.task, self.success)[done].astype(int)
        return done, Counts(ours, size[done], successes[done], episodes[done])


class Group(NamedTuple):
    key: Row
    people: People
    marks: Row
    # The episodes that its people left, and those that ended in an error, as failures.
    abandoned: People
    erred: People

    def of(self, keep: Array) -> "Group":
        """`keep` is by person."""
        people, abandoned, erred = (one.where(keep[one.person]) for one in (self.people, self.abandoned, self.erred))
        return self._replace(people=people, abandoned=abandoned, erred=erred)

    def too_small(self, people: People) -> bool:
        return bool(self.key["attribute"] != ALL and people.size < MIN_GROUP)


@dataclass(frozen=True)
class Runs:
    """A simulator's episodes, one entry a task."""

    name: str
    source: Row
    episodes: Array
    # Column k holds the successes among a task's first k trials.
    running: Array
    # One entry an episode, errors included, in the order of task and trial.
    tried: Outcomes
    # Each different row of `SET_UP` among its scored episodes.
    set_ups: pl.DataFrame
    # The variance of its success from one unchanged batch to the next, beyond its trials' noise.
    drift: float = 0.0

    @classmethod
    def of(cls, name: str, source: Row, tried: Outcomes, set_ups: pl.DataFrame, tasks: int) -> "Runs":
        success, task, *_ = tried.scored()
        counts = np.bincount(task, minlength=tasks)
        outcomes = np.zeros((tasks, counts.max() + 1), int)
        outcomes[task, np.arange(len(task)) - (counts.cumsum() - counts)[task] + 1] = success
        return cls(name, source, counts, outcomes.cumsum(axis=1), tried, set_ups)

    def with_errors_failed(self) -> "Runs":
        failed = self.of(self.name, self.source, self.tried.with_errors_failed(), self.set_ups, len(self.episodes))
        return replace(failed, drift=self.drift)

    @property
    def successes(self) -> Array:
        return self.running[:, -1]

    @cached_property
    def has(self) -> Array:
        return self.episodes > 0

    @cached_property
    def rate(self) -> Array:
        return self.successes / np.maximum(self.episodes, 1)

    def first(self, trials: Array) -> Array:
        return self.running[np.arange(len(trials)), trials]


@dataclass(frozen=True)
class Panel:
    key: Row
    # By task, the same for every agent.
    task_ids: list[str]
    # Doing nothing is known to fail.
    is_nontrivial: Array
    simulators: dict[str, Runs]
    # Everyone first. Empty without people.
    groups: list[Group]
    # Each person's id, or None.
    participant_ids: list[str | None]
    reference: Runs | None
    # In the benchmark, whether or not anyone did them.
    all_tasks: int
    tuned: set[str]
    # By person: no search has seen them.
    is_unseen: Array
    # One row a person, with the `_ARRIVAL` columns of their first episode.
    arrivals: pl.DataFrame

    @cached_property
    def readings(self) -> list["Panel"]:
        """Itself; and if any episode erred or was abandoned, the same with those as failures. A finding needs both."""
        lost = [group.abandoned.joined(group.erred) for group in self.groups]
        if not (any(one.episodes for one in lost) or any(runs.tried.erred.any() for runs in self.simulators.values())):
            return [self]
        simulators = {name: runs.with_errors_failed() for name, runs in self.simulators.items()}
        groups = [g._replace(people=g.people.joined(theirs)) for g, theirs in zip(self.groups, lost, strict=True)]
        reference = self.reference and simulators[self.reference.name]
        return [self, replace(self, simulators=simulators, groups=groups, reference=reference)]

    def as_evidence_on(self, *simulators: Runs) -> "Panel":
        """Without the people that any of these was tuned on."""
        return self.with_only(self.is_unseen) if any(runs.name in self.tuned for runs in simulators) else self

    def with_only(self, keep: Array) -> "Panel":
        """`keep` is by person."""
        if keep.all():
            return self
        return replace(self, groups=[kept for group in self.groups if (kept := group.of(keep)).people.episodes])

    @cached_property
    def levels(self) -> Array:
        """By the reference simulator, or else by all pooled. -1 for a task that was not simulated."""
        successes, episodes = pooled([self.reference] if self.reference else self.simulators.values(), self)
        return np.where(episodes > 0, level_of(successes, np.maximum(episodes, 1)), -1)

    def attributes(self) -> dict[str, dict[str, Group]]:
        found: dict[str, dict[str, Group]] = {}
        for group in self.groups[1:]:
            found.setdefault(group.key["attribute"], {})[group.key["group_name"]] = group
        return found


@shared
def panels(
    comparable: pl.DataFrame,
    current: pl.DataFrame,
    tasks: pl.DataFrame,
    memberships: pl.DataFrame,
    tuned_on: TunedOn,
    drifts: dict[tuple[str, ...], Drift],
    study: Study,
) -> Iterator[Panel]:
    columns = [*AGENT, "simulator", "task_id", "trial", "participant_id", "task", "person", "passes_idle", *MARKS]
    columns = list(dict.fromkeys([*columns, *OUTCOME, *SET_UP, *_ARRIVAL]))
    lost = current.filter(is_lost, was_tried)
    for benchmark, scored in each(comparable, "benchmark"):
        episodes = pl.concat([scored.select(columns), lost.filter(**benchmark).select(columns)])
        episodes = episodes.with_columns(_numbered("task"))
        of_task = episodes.unique("task").sort("task")
        ids, nontrivial = of_task["task_id"].to_list(), (~of_task["passes_idle"]).fill_null(False).to_numpy()
        all_tasks = len({*ids, *tasks.filter(**benchmark)["task_id"]})
        for agent, theirs in each(episodes.filter(is_scored.any().over("agent")), "agent"):
            simulated = theirs.filter(~is_human, is_scored.any().over("simulator"))
            simulated = simulated.sort("task", "trial", "batch", "episode_id")
            simulators = {
                k["simulator"]: _runs(k["simulator"], part, len(ids)) for k, part in each(simulated, "simulator")
            }
            for name, runs in simulators.items():
                if drift := drifts.get((*benchmark.values(), *agent.values(), name)):
                    simulators[name] = replace(runs, drift=drift.variance)
            people = theirs.filter(is_human).with_columns(_numbered("person"))
            grouped = [_group(key, part) for key, part in groups(people, memberships) if part["success"].count()]
            of_person = people.sort("stored_at", "episode_id").unique("person", keep="first").sort("person")
            participant_ids = of_person["participant_id"].to_list()
            tuned = tuned_on.simulators, ~of_person["episode_id"].is_in(tuned_on.episode_ids).to_numpy()
            reference = simulators.get(study.analysis.reference_simulator or "")
            sides = simulators, grouped, participant_ids, reference
            yield Panel(benchmark | agent, ids, nontrivial, *sides, all_tasks, *tuned, of_person.select(_ARRIVAL))


def _numbered(column: str) -> pl.Expr:
    """From 0. Those with no scored episode come last, so that they change no other's number, and no seeded draw."""
    is_last = is_scored.any().over(column).not_().cast(pl.Int64)
    return (pl.col(column) + is_last * pl.col(column).max()).rank("dense").cast(pl.Int64) - 1


def pooled(simulators: Iterable[Runs], panel: Panel) -> tuple[Array, Array]:
    """Successes and episodes by task."""
    total = sum((np.array([s.successes, s.episodes]) for s in simulators), np.zeros((2, len(panel.task_ids)), int))
    return total[0], total[1]


def merged(*sources: Row) -> Row:
    """The caveat columns of a figure that rests on all of these."""
    return {name: any(source[name] for source in sources) for name in MARKS}


def _group(key: Row, episodes: pl.DataFrame) -> Group:
    success, has_id = episodes["success"].cast(pl.Float64), episodes["participant_id"].is_not_null()
    people = People(*(one.to_numpy() for one in (success.fill_null(0), episodes["task"], episodes["person"], has_id)))
    left, erred = ((episodes["status"] == status).to_numpy() for status in ("abandoned", "error"))
    return Group(key, people.where(~left & ~erred), marks(episodes), people.where(left), people.where(erred))


def _runs(name: str, tried: pl.DataFrame, tasks: int) -> Runs:
    scored = tried.filter(is_scored)
    return Runs.of(name, provenance(scored), outcomes_of(tried), scored.select(SET_UP).unique(), tasks)
