"""The views of `core` that many marts rest on, and the helpers that they share."""

from collections.abc import Iterator, Sequence

import polars as pl

from simgap.episode.frames import GROUP, USER, Row, each, is_scored
from simgap.episode.participants import CROSSED, MIN_GROUP
from simgap.stats.holm import holm
from simgap.stats.intervals import Array, Estimate, clustered_rate
from simgap.study.settings import Study
from simgap.warehouse.marts.step import shared

ALL = "all"
# A column with more values than this is an id or free text, unless several of them are common.
MAX_GROUPS = 12

# What the helpers here need of an episode. A frame of fewer columns is much quicker to slice.
WHO = (*USER, "batch", "task", "person", "participant_id", "task_differs", "is_synthetic", "reward_trusted")
# Wide columns that no mart reads, and that each slice would copy.
_UNUSED = ("recorded_reward", "source_rule", "source_reason", "source_positions")


@shared
def current(episodes: pl.DataFrame, tasks: pl.DataFrame) -> pl.DataFrame:
    """The episodes that marts rest on, in an order that owes nothing to how they were stored.

    A transcript with no participant id counts as a person of its own.
    """
    person = pl.coalesce("participant_id", "episode_id").rank("dense").cast(pl.Int64)
    task = pl.col("task_id").rank("dense").cast(pl.Int64)
    idle = tasks.select("benchmark", "task_id", "passes_idle")
    used = episodes.lazy().filter("in_marts").drop(_UNUSED, strict=False)
    used = used.join(idle.lazy(), on=["benchmark", "task_id"], how="left")
    return used.sort("task_id", "episode_id").with_columns(person=person, task=task).collect()


@shared
def comparable(current: pl.DataFrame) -> pl.DataFrame:
    """Scored episodes whose task is the pack's, so that one task id means one thing."""
    return current.filter(is_scored & ~pl.col("task_differs"))


@shared
def memberships(participant_attributes: pl.DataFrame, study: Study) -> pl.DataFrame:
    sizes = participant_attributes.group_by("attribute", "value").len()
    # In a small table, emails and names are few too. But no two people share one.
    repeats = (pl.col("len").max() > 1) | pl.col("attribute").first().is_in(["country", "dialect", "age"])
    groupable = ((pl.len() <= MAX_GROUPS) & repeats) | ((pl.col("len") >= MIN_GROUP).sum() >= 2)
    analysis = study.analysis
    chosen = groupable if analysis.attributes is None else pl.col("attribute").first().is_in(analysis.attributes)
    kept = sizes.group_by("attribute").agg(chosen.alias("keep")).filter("keep")
    answers = participant_attributes.select("participant_id", "attribute", group_name="value")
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


def groups(episodes: pl.DataFrame, memberships: pl.DataFrame) -> Iterator[tuple[Row, pl.DataFrame]]:
    """People's episodes: everyone's, then each group's."""
    yield {"attribute": ALL, "group_name": ALL}, episodes
    if episodes["participant_id"].null_count() < episodes.height:
        yield from each(episodes.join(memberships, on="participant_id", maintain_order="left"), *GROUP)


def task_slots(episodes: pl.DataFrame) -> int:
    """The length of an array that `task` can index."""
    return int(episodes["task"].to_numpy().max(initial=0)) + 1


def people_of(episodes: pl.DataFrame) -> Array | None:
    return episodes["person"].to_numpy() if episodes.height and episodes["user_kind"][0] == "human" else None


def rate_of(episodes: pl.DataFrame, values: pl.Series) -> Estimate:
    return clustered_rate(values.cast(pl.Float64).to_numpy(), episodes["task"].to_numpy(), people_of(episodes))


def spread(estimate: Estimate, name: str, prefix: str = "") -> Row:
    return {name: estimate.value, f"{prefix}ci_low": estimate.low, f"{prefix}ci_high": estimate.high}


def provenance(episodes: pl.DataFrame) -> Row:
    batch = ", ".join(sorted(episodes["batch"].unique().to_list()))
    return {"batch": batch, **marks(episodes)}


def marks(*sources: pl.DataFrame) -> Row:
    """The caveat columns, such as `is_synthetic`, of a figure that rests on these episodes."""
    return {name: any(episodes[name].any() for episodes in sources) for name in ("is_synthetic", "reward_trusted")}


def task_counts(episodes: pl.DataFrame) -> pl.DataFrame:
    counts = episodes.filter(is_scored).group_by("task_id")
    return counts.agg(successes=pl.col("success").sum().cast(pl.Int64), episodes=pl.len().cast(pl.Int64)).sort(
        "task_id"
    )


def in_every_reading(readings: Sequence[Row], effect: str, p_value: str, prefix: str | None = None) -> Row:
    """The first's row, with a p-value that holds in all of them; and with `prefix`, an interval that does."""
    row, tested = readings[0], [one for one in readings if one.get(p_value) is not None]
    if len(tested) < 2 or row is not tested[0]:
        return row
    agree = len({(one.get(effect) or 0) > 0 for one in tested}) == 1
    row = row | {p_value: max(one[p_value] for one in tested) if agree else 1.0}
    if prefix is not None:
        low, high = f"{prefix}ci_low", f"{prefix}ci_high"
        row |= {low: min(one[low] for one in tested), high: max(one[high] for one in tested)}
    return row


def adjust(rows: list[Row], raw: str, adjusted: str) -> None:
    """Add Holm's correction over these rows."""
    for row, p_value in zip(rows, holm([row.get(raw) for row in rows]), strict=True):
        row[adjusted] = p_value
