"""`usi` and `usi_features`: the User-Sim Index of each simulator, and of people against other people."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from simgap.episode.frames import AGENT, USER, Row, each, is_human
from simgap.episode.survey import QUESTIONS
from simgap.scoring.behaviour.features import DIMENSIONS, USI_FEATURES
from simgap.stats import resampling, usi
from simgap.stats.intervals import Array
from simgap.study.settings import Study
from simgap.warehouse.keys import Explained, FromBatches, PerUser
from simgap.warehouse.marts.common import marks, provenance, spread, task_slots
from simgap.warehouse.marts.contrast import task_means
from simgap.warehouse.marts.step import mart, shared
from simgap.warehouse.marts.tuning import TunedOn
from simgap.warehouse.table import column, count, high, low, number, rate

POOLED = {"tau1-airline": "airline", "tau1-retail": "retail"}
MAX_RUNS = 16
# Of people's chats without a task, a sample. Each takes a weight in every bootstrap draw.
MAX_CHATS = 5000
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
        outcomes[self.task, run] = self.episodes["success"].cast(pl.Float64).to_numpy()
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
class Sample:
    """One agent's people, by cohort, and its simulators."""

    key: Row
    people: Side
    cohorts: list[Side]
    simulators: dict[str, Side]
    # By task, or NaN.
    difficulty: Array
    tuned_on: TunedOn

    def as_evidence_on(self, *simulators: str) -> "Sample | None":
        """Without the people that any of these was tuned on. None if that leaves nobody."""
        return self if self.tuned_on.simulators.isdisjoint(simulators) else self._unseen

    @cached_property
    def _unseen(self) -> "Sample | None":
        people = self.tuned_on.unseen(self.people.episodes, *self.tuned_on.simulators)
        if people["words"].null_count() == people.height:
            return None
        everyone, cohorts = _sides(people, self.people.tasks)
        return replace(self, people=everyone, cohorts=cohorts)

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
        surplus = side.runs[task] - cohort.episodes["success"].cast(pl.Float64).to_numpy()[:, None]
        binned, bins = ~np.isnan(self.difficulty[task]), usi.bin_of(self.difficulty[task])
        eces = [usi.binned_ece(weights * (binned & ~np.isnan(run)), np.nan_to_num(run), bins) for run in surplus.T]
        return Score(simulated, human, overlap, dimensions, evaluation, usi.known_mean(np.transpose(eces)))


@shared
def usi_samples(
    described: pl.DataFrame,
    features: pl.DataFrame,
    tasks: pl.DataFrame,
    usi_difficulty: Mapping[str, float] | None,
    tuned_on: TunedOn,
    study: Study,
) -> Iterator[Sample]:
    episodes = described.drop(USI_FEATURES, strict=False)
    episodes = episodes.join(
        features.select("episode_id", *USI_FEATURES), on="episode_id", how="left", maintain_order="left"
    )
    yield from _samples(episodes, tasks, usi_difficulty, tuned_on)
    if study.analysis.usi_patterns and (pooled := _pooled(episodes)).height:
        yield from _samples(pooled, tasks, usi_difficulty, tuned_on)


def _pooled(episodes: pl.DataFrame) -> pl.DataFrame:
    """Both of τ-bench's domains as one benchmark, as USI's authors report it. Tasks are named as in their map."""
    benchmark = pl.col("benchmark")
    episodes = episodes.filter(benchmark.is_in(list(POOLED)), pl.col("task_id") != "")
    # A simulator that ran on one domain alone has no score over both.
    episodes = episodes.filter(benchmark.n_unique().over("agent", "simulator") == len(POOLED))
    task_id = benchmark.replace(POOLED) + "_" + pl.col("task_id")
    return episodes.with_columns(
        benchmark=pl.lit("+".join(POOLED)), task_id=task_id, task=task_id.rank("dense").cast(pl.Int64)
    )


def _samples(
    described: pl.DataFrame, tasks: pl.DataFrame, usi_difficulty: Mapping[str, float] | None, tuned_on: TunedOn
) -> Iterator[Sample]:
    is_sampled = (pl.col("task_id") != "") | (pl.col("episode_id").rank().over(*USER, "task_id") <= MAX_CHATS)
    has_people = (is_human & pl.col("words").is_not_null()).any().over(AGENT)
    usable = described.filter(~pl.col("task_differs"), is_sampled).filter(has_people)
    for agent, episodes in each(usable.sort("task", "trial", "batch", "episode_id"), *AGENT):
        people, slots = episodes.filter(is_human), task_slots(described)
        simulated = episodes.filter(~is_human)
        difficulty = task_means(simulated if simulated.height else people, ["success"], slots)[:, 0]
        if (given := usi_difficulty) is not None:
            domain = next(iter(tasks.filter(benchmark=agent["benchmark"])["domain"]), agent["benchmark"].split("-")[-1])
            for task, task_id in episodes.select("task", "task_id").unique().rows():
                difficulty[task] = given.get(f"{domain}_{task_id}", given.get(task_id, np.nan))
        simulators = {user["simulator"]: Side(theirs, slots) for user, theirs in each(simulated, "simulator")}
        yield Sample(agent, *_sides(people, slots), simulators, difficulty, tuned_on)


def _sides(people: pl.DataFrame, slots: int) -> tuple[Side, list[Side]]:
    """Everyone, and each cohort."""
    people = people.with_columns(pl.col("person").rank("dense").cast(pl.Int64) - 1)
    return Side(people, slots), [Side(cohort, slots) for _, cohort in each(people, "cohort")]


def _points(description: str) -> Any:
    return column(description, null=True, ge=0, le=100)


class Usi(PerUser, FromBatches, Explained, name="marts.usi", grain=USER):
    """One row per benchmark, agent and user: the User-Sim Index against people, for tasks and people like these. The
    `human` row is the ceiling. With simgap's word lists, scores do not equal the published leaderboard's.
    With `usi_patterns`, the benchmark `tau1-airline+tau1-retail` has the score over both."""

    usi: float = _points("The mean of `d1` to `d4`, `eval` and 100 × (1 − `ece`).")
    ci_low: float = low("usi", _points)
    ci_high: float = high("usi", _points)
    terms: int = count("6, or 5 without `eval`. Compare only scores of equal terms.", null=True)
    d1: float = _points("Overlap with people in style.")
    d1_ci_low: float = low("d1", _points)
    d1_ci_high: float = high("d1", _points)
    d2: float = _points("In how information is given.")
    d2_ci_low: float = low("d2", _points)
    d2_ci_high: float = high("d2", _points)
    d3: float = _points("In clarification.")
    d3_ci_low: float = low("d3", _points)
    d3_ci_high: float = high("d3", _points)
    d4: float = _points("In reaction to errors.")
    d4_ci_low: float = low("d4", _points)
    d4_ci_high: float = high("d4", _points)
    eval: float = _points("100 × (1 − the mean distance between its survey answers and people's on the same task).")
    eval_ci_low: float = low("eval", _points)
    eval_ci_high: float = high("eval", _points)
    ece: float = rate("USI's own ECE: five bins, one run against one cohort.")
    ece_ci_low: float = low("ece")
    ece_ci_high: float = high("ece")
    tasks: int = count("Tasks that both sides have.")
    episodes: int = count("The user's scored episodes on them.")
    human_episodes: int = count("People's.")
    cohorts: int = count("Cohorts of people that it is scored against, one at a time.")
    people_halved: bool = column("There are no cohorts, so this ceiling is one half of the people against the other.")
    word_lists: str = column("The lists that made it: `simgap-…`, `odyssim-…` for the authors' patterns, or your own.")


@mart(Usi)
def rows(usi_scores: list[tuple[Row, Score, Row]], features: pl.DataFrame) -> Iterator[Row]:
    for key, score, sizes in usi_scores:
        row: Row = key | sizes | {"word_lists": next(iter(features["word_lists"]))}
        clusters = row.pop("clusters")
        for at, name in enumerate(DIMENSIONS):
            row |= spread(resampling.around(score.dimensions[:, at], clusters, 0, 100), name, f"{name}_")
        row |= spread(resampling.around(score.evaluation, clusters, 0, 100), "eval", "eval_")
        row |= spread(resampling.around(score.ece, clusters, 0, 1), "ece", "ece_")
        row |= spread(resampling.around(score.total(), clusters, 0, 100), "usi")
        if row["usi"] is None:
            row["reason"] = (
                "there are no rewards, or no difficulty for these tasks, so there is no ECE and no index"
                if row["ece"] is None
                else "a side said nothing"
            )
        elif row["eval"] is None:
            row["reason"] = "one side has no survey answers, so this is the mean of five terms"
        yield row | {"terms": None if row["usi"] is None else 5 + (row["eval"] is not None)}


class UsiFeatures(PerUser, FromBatches, name="marts.usi_features", grain=[*USER, "feature"]):
    """One row per row of `marts.usi` and each of its 19 features. `core.features` defines them."""

    feature: str = column("The feature.", isin=USI_FEATURES)
    dimension: str = column("`d1` to `d4`.", isin=list(DIMENSIONS))
    value: float = number("The user's mean on the tasks that both sides have, each counting once.")
    human_value: float = number("People's.")
    overlap: float = number("2 × the smaller ÷ their sum, averaged over cohorts. 1 when both are 0.")


@mart(UsiFeatures)
def feature_rows(usi_scores: list[tuple[Row, Score, Row]]) -> Iterator[Row]:
    for key, score, _ in usi_scores:
        for (dimension, names), columns in zip(DIMENSIONS.items(), _COLUMNS, strict=True):
            for name, at in zip(names, columns, strict=True):
                figures = {
                    "value": score.simulated[0, at],
                    "human_value": score.human[0, at],
                    "overlap": score.overlap[0, at],
                }
                known = {column: None if np.isnan(value) else value for column, value in figures.items()}
                yield key | known | {"dimension": dimension, "feature": name}


@shared
def usi_scores(usi_samples: list[Sample]) -> Iterator[tuple[Row, Score, Row]]:
    for whole in usi_samples:
        users: list[tuple[str | None, Side, Sample, Score | None, list[Side]]]
        users = [(None, whole.people, whole, *whole.ceiling())]
        for simulator, side in whole.simulators.items():
            if unseen := whole.as_evidence_on(simulator):
                users.append((simulator, side, unseen, unseen.score(side), unseen.cohorts))
        for name, side, sample, score, against in users:
            if score:
                people = sample.people
                key = sample.key | provenance(side.episodes) | marks(side.episodes, people.episodes)
                key |= {"simulator": name, "user_kind": "simulated" if name else "human"}
                tasks = side.has & people.has
                sizes = {"tasks": tasks.sum(), "cohorts": len(against), "clusters": sample.clusters(tasks)}
                sizes |= {"episodes": tasks[side.task].sum(), "human_episodes": tasks[people.task].sum()}
                yield key, score, sizes | {"people_halved": against is not sample.cohorts}


def _mean(scores: list[Score | None]) -> Score | None:
    found = [score for score in scores if score]
    return Score(*(usi.known_mean(np.array(part), axis=0) for part in zip(*found, strict=True))) if found else None
