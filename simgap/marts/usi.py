"""`usi` and `usi_features`: the User-Sim Index of each simulator, and of people against other people."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

import numpy as np
import polars as pl

from simgap.behaviour.features import DIMENSIONS, USI_FEATURES
from simgap.marts.contrast import task_means
from simgap.marts.facts import AGENT, Facts, Row, each, is_human, marks, provenance, spread
from simgap.stats import resampling, usi
from simgap.stats.intervals import Array
from simgap.survey import QUESTIONS

MAX_RUNS = 16
_COLUMNS = [[USI_FEATURES.index(name) for name in names] for names in DIMENSIONS.values()]


class Score(NamedTuple):
    """One row a bootstrap draw, the sample itself first. Means over cohorts."""

    simulated: Array
    human: Array
    overlap: Array
    dimensions: Array
    evaluation: Array
    ece: Array

    def total(self, with_survey: bool = True) -> Array:
        return usi.index(self.dimensions, self.evaluation if with_survey else self.evaluation * np.nan, self.ece)


@dataclass(frozen=True)
class Side:
    """Episodes of a simulator, or of one cohort of people."""

    episodes: pl.DataFrame
    tasks: int

    @cached_property
    def task(self) -> Array:
        return self.episodes["task"].to_numpy()

    @cached_property
    def has(self) -> Array:
        return np.bincount(self.task, minlength=self.tasks) > 0

    @cached_property
    def features(self) -> Array:
        return task_means(self.episodes, USI_FEATURES, self.tasks)

    @cached_property
    def runs(self) -> Array:
        """Column r has each task's r-th outcome, or NaN."""
        run = self.episodes.select(pl.int_range(pl.len()).over("task")).to_series().to_numpy()
        outcomes = np.full((self.tasks, run.max() + 1), np.nan)
        outcomes[self.task, run] = self.episodes["success"].to_numpy()
        return outcomes[:, :MAX_RUNS]

    @cached_property
    def answers(self) -> dict[str, Array]:
        """By question: one row an episode, with 1 under the option chosen."""
        return {
            name: self.episodes[name].fill_null("").to_numpy()[:, None] == np.array(question.options, object)
            for name, question in QUESTIONS.items()
        }

    def distance_from(self, people: "Side") -> Array:
        """For each of their episodes and questions: the mean distance to our answers on the same task, or NaN."""
        guesses = self.episodes["user_kind"][0] != "human" and any(chosen.any() for chosen in self.answers.values())
        columns = []
        for name, question in QUESTIONS.items():
            chosen, scale = self.answers[name].astype(float), np.array(question.scale())
            # An answer that a simulator leaves out is scored as a random one: here, by its expectation.
            chosen[~chosen.any(axis=1)] = guesses / len(scale)
            by_task = np.zeros((self.tasks, len(scale)))
            np.add.at(by_task, self.task, chosen)
            theirs, ours = people.answers[name], by_task[people.task]
            pairs = ours.sum(axis=1) * theirs.any(axis=1)
            columns.append(
                (ours @ np.abs(scale - scale[:, None]) * theirs).sum(axis=1) / np.where(pairs > 0, pairs, np.nan)
            )
        return np.transpose(columns)


@dataclass(frozen=True)
class Arena:
    """One agent's people, by cohort, and its simulators."""

    key: Row
    people: Side
    cohorts: list[Side]
    simulators: dict[str, Side]
    # By task, or NaN.
    difficulty: Array

    def score(self, side: Side, tasks: Array | None = None) -> Score | None:
        keep = side.has if tasks is None else tasks
        return _mean([self._against(side, cohort, keep) for cohort in self.cohorts])

    def ceiling(self) -> tuple[Score | None, list[Side]]:
        """Without cohorts, one half of the people against the other."""
        cohorts = self.cohorts
        if len(cohorts) == 1:
            halves = each(self.people.episodes.with_columns(half=pl.col("person").rank("dense") % 2), "half")
            cohorts = [Side(half, self.people.tasks) for _, half in halves]
        return _mean([self._against(first, second, first.has) for first, second in permutations(cohorts, 2)]), cohorts

    def clusters(self, tasks: Array) -> int:
        people = self.people.episodes.filter(pl.Series(tasks[self.people.task]))
        return min(people["task"].n_unique(), people["person"].n_unique())

    @cached_property
    def _draws(self) -> tuple[Array, Array]:
        """How often each task and each person is drawn. People without an id are drawn with their task."""
        by_task = np.zeros((resampling.DRAWS + 1, self.people.tasks))
        by_task[:, self.people.has] = resampling.counts(int(self.people.has.sum()), seed=0)
        named = self.people.episodes.drop_nulls("participant_id")["person"].unique().sort().to_numpy()
        by_person = np.ones((resampling.DRAWS + 1, self.people.episodes["person"].to_numpy().max() + 1))
        if len(named):
            by_person[:, named] = resampling.counts(len(named), seed=1)
        return by_task, by_person

    def _against(self, side: Side, cohort: Side, tasks: Array) -> Score | None:
        task = cohort.task
        if not tasks[task].any():
            return None
        by_task, by_person = self._draws
        weights = by_task[:, task] * by_person[:, cohort.episodes["person"].to_numpy()] * tasks[task]
        weights /= np.bincount(task)[task]

        def mean(values: Array) -> Array:
            total = weights @ ~np.isnan(values)
            return np.asarray(weights @ np.nan_to_num(values) / np.where(total > 0, total, np.nan))

        simulated, human = mean(side.features[task]), mean(cohort.episodes.select(USI_FEATURES).to_numpy())
        overlap = usi.overlap(simulated, human)
        dimensions = np.transpose([100 * usi.known_mean(overlap[:, columns]) for columns in _COLUMNS])
        evaluation = 100 * (1 - usi.known_mean(mean(side.distance_from(cohort))))
        surplus = side.runs[task] - cohort.episodes["success"].to_numpy()[:, None]
        binned, bins = ~np.isnan(self.difficulty[task]), usi.bin_of(self.difficulty[task])
        eces = [usi.binned_ece(weights * (binned & ~np.isnan(run)), np.nan_to_num(run), bins) for run in surplus.T]
        return Score(simulated, human, overlap, dimensions, evaluation, usi.known_mean(np.transpose(eces)))


def arenas(facts: Facts) -> Iterator[Arena]:
    usable = facts.described.filter(~pl.col("task_differs")).sort("task", "trial", "batch", "episode_id")
    for agent, episodes in each(usable, *AGENT):
        people, tasks = episodes.filter(is_human), facts.current["task"].n_unique() + 1
        if people["words"].null_count() == people.height:
            continue
        people = people.with_columns(pl.col("person").rank("dense").cast(pl.Int64) - 1)
        simulated = episodes.filter(~is_human)
        difficulty = task_means(simulated if simulated.height else people, ["success"], tasks)[:, 0]
        if (given := facts.usi_difficulty) is not None:
            domain = next(
                iter(facts.tasks.filter(benchmark=agent["benchmark"])["domain"]), agent["benchmark"].split("-")[-1]
            )
            for task, task_id in episodes.select("task", "task_id").unique().rows():
                difficulty[task] = given.get(f"{domain}_{task_id}", given.get(task_id, np.nan))
        simulators = {user["simulator"]: Side(theirs, tasks) for user, theirs in each(simulated, "simulator")}
        cohorts = [Side(cohort, tasks) for _, cohort in each(people, "cohort")]
        yield Arena(agent, Side(people, tasks), cohorts, simulators, difficulty)


def rows(facts: Facts) -> Iterator[Row]:
    for key, score, sizes in facts.once(_scores):
        row: Row = key | sizes | {"word_lists": facts.word_lists}
        clusters = row.pop("clusters")
        for at, name in enumerate(DIMENSIONS):
            row |= spread(resampling.around(score.dimensions[:, at], clusters, 0, 100), name, f"{name}_")
        row |= spread(resampling.around(score.evaluation, clusters, 0, 100), "eval", "eval_")
        row |= spread(resampling.around(score.ece, clusters, 0, 1), "ece", "ece_")
        row |= spread(resampling.around(score.total(), clusters, 0, 100), "usi")
        if row["usi"] is None:
            row["reason"] = (
                "the difficulty map has none of these tasks" if row["ece"] is None else "a side said nothing"
            )
        elif row["eval"] is None:
            row["reason"] = "one side has no survey answers, so this is the mean of five terms"
        yield row | {"terms": None if row["usi"] is None else 5 + (row["eval"] is not None)}


def feature_rows(facts: Facts) -> Iterator[Row]:
    for key, score, _ in facts.once(_scores):
        for (dimension, names), columns in zip(DIMENSIONS.items(), _COLUMNS, strict=True):
            for name, at in zip(names, columns, strict=True):
                figures = {
                    "value": score.simulated[0, at],
                    "human_value": score.human[0, at],
                    "overlap": score.overlap[0, at],
                }
                known = {column: None if np.isnan(value) else value for column, value in figures.items()}
                yield key | known | {"dimension": dimension, "feature": name}


def _scores(facts: Facts) -> Iterator[tuple[Row, Score, Row]]:
    for arena in facts.once(arenas):
        people, (ceiling, cohorts) = arena.people, arena.ceiling()
        users = [(None, people, ceiling, cohorts)]
        for name, side, score, against in (
            *users,
            *((n, s, arena.score(s), arena.cohorts) for n, s in arena.simulators.items()),
        ):
            if score:
                key = arena.key | provenance(side.episodes) | marks(side.episodes, people.episodes)
                key |= {"simulator": name, "user_kind": "simulated" if name else "human"}
                tasks = side.has & people.has
                sizes = {"tasks": tasks.sum(), "cohorts": len(against), "clusters": arena.clusters(tasks)}
                sizes |= {"episodes": tasks[side.task].sum(), "human_episodes": tasks[people.task].sum()}
                yield key, score, sizes | {"people_halved": against is not arena.cohorts}


def _mean(scores: list[Score | None]) -> Score | None:
    found = [score for score in scores if score]
    return Score(*(usi.known_mean(np.array(part), axis=0) for part in zip(*found, strict=True))) if found else None
