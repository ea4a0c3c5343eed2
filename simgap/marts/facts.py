"""What every mart is computed from, and the ways of slicing it that they share."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from simgap.stats.intervals import Array, Estimate, clustered_rate
from simgap.study.settings import Study

Row = dict[str, Any]

ALL = "all"
MIN_GROUP = 5
TOO_FEW = f"fewer than {MIN_GROUP} people"
CROSSINGS = (("dialect", "age"),)
# A column with more values than this is an id or free text, unless several of them are common.
MAX_GROUPS = 12

AGENT = ("benchmark", "agent")
SERIES = (*AGENT, "simulator")
USER = (*AGENT, "user_kind", "simulator")

is_human = pl.col("user_kind") == "human"
is_scored = pl.col("success").is_not_null()


@dataclass(frozen=True)
class Facts:
    """Frames in the shape of the `core` tables of the same names."""

    episodes: pl.DataFrame
    participant_attributes: pl.DataFrame
    participants: pl.DataFrame
    players: pl.DataFrame
    batches: pl.DataFrame
    set_aside: pl.DataFrame
    # Conversations that are in more than one file; those that files label differently; retracted episodes.
    repeated: int
    conflicting: int
    retracted: int
    study: Study

    @cached_property
    def current(self) -> pl.DataFrame:
        """The episodes that marts rest on, in an order that owes nothing to how they were stored.

        A transcript with no participant id counts as a person of its own.
        """
        person = pl.coalesce("participant_id", "episode_id").rank("dense").cast(pl.Int64)
        task = pl.col("task_id").rank("dense").cast(pl.Int64)
        return self.episodes.filter("in_marts").sort("task_id", "episode_id").with_columns(person=person, task=task)

    @cached_property
    def comparable(self) -> pl.DataFrame:
        """Scored episodes whose task is the pack's, so that one task id means one thing."""
        return self.current.filter(is_scored & ~pl.col("task_differs"))

    @cached_property
    def memberships(self) -> pl.DataFrame:
        sizes = self.participant_attributes.group_by("attribute", "value").len()
        # In a small table, emails and names are few too. But no two people share one.
        shared = (pl.col("len").max() > 1) | pl.col("attribute").first().is_in(["country", "dialect", "age"])
        groupable = ((pl.len() <= MAX_GROUPS) & shared) | ((pl.col("len") >= MIN_GROUP).sum() >= 2)
        kept = sizes.group_by("attribute").agg(groupable.alias("keep")).filter("keep")
        single = self.participant_attributes.join(kept, on="attribute", how="semi").select(
            "participant_id", "attribute", group_name="value"
        )
        crossed = [
            single.filter(attribute=first)
            .join(single.filter(attribute=second), on="participant_id")
            .select(
                "participant_id",
                attribute=pl.lit(f"{first} × {second}"),
                group_name=pl.concat_str("group_name", "group_name_right", separator=" × "),
            )
            for first, second in CROSSINGS
        ]
        return pl.concat([single, *crossed])

    def with_groups(self, episodes: pl.DataFrame) -> pl.DataFrame:
        """Each person's episodes once for every group that they are in."""
        return episodes.join(self.memberships, on="participant_id", maintain_order="left")

    def groups(self, episodes: pl.DataFrame) -> Iterator[tuple[Row, pl.DataFrame]]:
        """Everyone, then each group."""
        yield {"attribute": ALL, "group_name": ALL}, episodes
        yield from each(self.with_groups(episodes), "attribute", "group_name")


def each(frame: pl.DataFrame, *keys: str) -> Iterator[tuple[Row, pl.DataFrame]]:
    parts = frame.partition_by(*keys, as_dict=True)
    for values in sorted(parts, key=lambda values: [(value is not None, value) for value in values]):
        yield dict(zip(keys, values, strict=True)), parts[values]


def too_small(group: Row, episodes: pl.DataFrame) -> bool:
    return bool(group["attribute"] != ALL and episodes["person"].n_unique() < MIN_GROUP)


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
