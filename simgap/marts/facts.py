"""What every mart is computed from, and the ways of slicing it that they share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import polars as pl

from simgap.stats.holm import holm
from simgap.stats.intervals import Array, Estimate, clustered_rate
from simgap.study.settings import Study
from simgap.study.task_selection import HumanPlan
from simgap.survey import QUESTIONS

Row = dict[str, Any]
T = TypeVar("T")

ALL = "all"
MIN_GROUP = 5
TOO_FEW = f"fewer than {MIN_GROUP} people"
CROSSED = " × "
# A column with more values than this is an id or free text, unless several of them are common.
MAX_GROUPS = 12

AGENT = ("benchmark", "agent")
SERIES = (*AGENT, "simulator")
USER = (*AGENT, "user_kind", "simulator")
# What the helpers here need of an episode. A frame of fewer columns is much quicker to slice.
WHO = (*USER, "batch", "task", "person", "participant_id", "task_differs", "is_synthetic", "reward_trusted")

is_human = pl.col("user_kind") == "human"
is_scored = pl.col("success").is_not_null()


@dataclass(frozen=True, eq=False)
class Facts:
    """Frames in the shape of the `core` tables of the same names."""

    episodes: pl.DataFrame
    participant_attributes: pl.DataFrame
    tasks: pl.DataFrame
    players: pl.DataFrame
    study: Study
    # The marts that rest on outcomes alone need none of the rest.
    participants: pl.DataFrame = field(default_factory=pl.DataFrame)
    batches: pl.DataFrame = field(default_factory=pl.DataFrame)
    set_aside: pl.DataFrame = field(default_factory=pl.DataFrame)
    surveys: pl.DataFrame = field(default_factory=pl.DataFrame)
    features: pl.DataFrame = field(default_factory=pl.DataFrame)
    rulings: pl.DataFrame = field(default_factory=pl.DataFrame)
    attributions: pl.DataFrame = field(default_factory=pl.DataFrame)
    # Conversations that are in more than one file; those that files label differently; retracted episodes.
    repeated: int = 0
    conflicting: int = 0
    retracted: int = 0
    plan: HumanPlan | None = None
    # What was paid for outside any simulated episode.
    charges: Sequence[Row] = ()
    word_lists: str = ""
    usi_difficulty: Mapping[str, float] | None = None
    _computed: dict[object, list[Any]] = field(default_factory=dict, init=False)

    def once(self, compute: Callable[["Facts"], Iterable[T]]) -> list[T]:
        """For work that several marts rest on."""
        if compute not in self._computed:
            self._computed[compute] = list(compute(self))
        return self._computed[compute]

    @cached_property
    def current(self) -> pl.DataFrame:
        """The episodes that marts rest on, in an order that owes nothing to how they were stored.

        A transcript with no participant id counts as a person of its own.
        """
        person = pl.coalesce("participant_id", "episode_id").rank("dense").cast(pl.Int64)
        task = pl.col("task_id").rank("dense").cast(pl.Int64)
        idle = self.tasks.select("benchmark", "task_id", "passes_idle")
        episodes = self.episodes.filter("in_marts").join(idle, on=["benchmark", "task_id"], how="left")
        return episodes.sort("task_id", "episode_id").with_columns(person=person, task=task)

    @cached_property
    def comparable(self) -> pl.DataFrame:
        """Scored episodes whose task is the pack's, so that one task id means one thing."""
        return self.current.filter(is_scored & ~pl.col("task_differs"))

    @cached_property
    def described(self) -> pl.DataFrame:
        """Scored episodes with their features of style, and each survey answer as its option."""
        options = [
            {
                given: question.option(given)
                for given in self.surveys.filter(question_id=name)["answer"].drop_nulls().unique()
            }
            for name, question in QUESTIONS.items()
        ]
        answer = pl.col("answer")
        answers = self.surveys.group_by("episode_id").agg(
            answer.filter(question_id=name)
            .first()
            .replace_strict(known, default=None, return_dtype=pl.String)
            .alias(name)
            for name, known in zip(QUESTIONS, options, strict=True)
        )
        columns = (*WHO, "episode_id", "task_id", "trial", "cohort", "success", "tool_calls")
        episodes = self.current.filter(is_scored).select(columns)
        for more in (self.features, answers):
            episodes = episodes.join(more, on="episode_id", how="left", maintain_order="left")
        return episodes

    @cached_property
    def memberships(self) -> pl.DataFrame:
        sizes = self.participant_attributes.group_by("attribute", "value").len()
        # In a small table, emails and names are few too. But no two people share one.
        shared = (pl.col("len").max() > 1) | pl.col("attribute").first().is_in(["country", "dialect", "age"])
        groupable = ((pl.len() <= MAX_GROUPS) & shared) | ((pl.col("len") >= MIN_GROUP).sum() >= 2)
        analysis = self.study.analysis
        chosen = groupable if analysis.attributes is None else pl.col("attribute").first().is_in(analysis.attributes)
        kept = sizes.group_by("attribute").agg(chosen.alias("keep")).filter("keep")
        answers = self.participant_attributes.select("participant_id", "attribute", group_name="value")
        crossed = [
            answers.filter(attribute=first)
            .join(answers.filter(attribute=second), on="participant_id")
            .select(
                "participant_id",
                attribute=pl.lit(first + CROSSED + second),
                group_name=pl.concat_str("group_name", "group_name_right", separator=CROSSED),
            )
            for first, second in analysis.crossings
        ]
        return pl.concat([answers.join(kept, on="attribute", how="semi"), *crossed])

    def with_groups(self, episodes: pl.DataFrame) -> pl.DataFrame:
        """Each person's episodes once for every group that they are in."""
        return episodes.join(self.memberships, on="participant_id", maintain_order="left")

    def groups(self, episodes: pl.DataFrame) -> Iterator[tuple[Row, pl.DataFrame]]:
        """Everyone, then each group."""
        yield {"attribute": ALL, "group_name": ALL}, episodes
        if episodes["participant_id"].null_count() < episodes.height:
            yield from each(self.with_groups(episodes), "attribute", "group_name")


def each(frame: pl.DataFrame, *keys: str) -> Iterator[tuple[Row, pl.DataFrame]]:
    parts = frame.partition_by(*keys, as_dict=True)
    for values in sorted(parts, key=lambda values: [(value is not None, value) for value in values]):
        yield dict(zip(keys, values, strict=True)), parts[values]


def people_of(episodes: pl.DataFrame) -> Array | None:
    return episodes["person"].to_numpy() if episodes.height and episodes["user_kind"][0] == "human" else None


def rate_of(episodes: pl.DataFrame, values: pl.Series) -> Estimate:
    return clustered_rate(values.cast(pl.Float64).to_numpy(), episodes["task"].to_numpy(), people_of(episodes))


def spread(estimate: Estimate, name: str, prefix: str = "") -> Row:
    return {name: estimate.value, f"{prefix}ci_low": estimate.low, f"{prefix}ci_high": estimate.high}


def provenance(episodes: pl.DataFrame) -> Row:
    batch = ", ".join(episodes["batch"].unique().sort())
    return {"batch": batch, **marks(episodes)}


def marks(*sources: pl.DataFrame) -> Row:
    """What a reader must know of any figure that rests on these episodes."""
    return {name: any(episodes[name].any() for episodes in sources) for name in ("is_synthetic", "reward_trusted")}


def task_counts(episodes: pl.DataFrame) -> pl.DataFrame:
    counts = episodes.filter(is_scored).group_by("task_id")
    return counts.agg(successes=pl.col("success").sum().cast(pl.Int64), episodes=pl.len().cast(pl.Int64)).sort(
        "task_id"
    )


def adjust(rows: list[Row], raw: str, adjusted: str) -> None:
    """Add Holm's correction over these rows."""
    for row, p_value in zip(rows, holm([row.get(raw) for row in rows]), strict=True):
        row[adjusted] = p_value
