"""The keys that tables share, and making and slicing frames."""

from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

Row = dict[str, Any]
# By the table's name, without its schema.
Frames = dict[str, pl.DataFrame]
Types = dict[str, pl.DataType]

AGENT = ("benchmark", "agent")
SERIES = (*AGENT, "simulator")
USER = (*AGENT, "user_kind", "simulator")
GROUP = ("attribute", "group_name")

is_human = pl.col("user_kind") == "human"
is_scored = pl.col("success").is_not_null()


def frame_of(rows: Iterable[Any] | pl.DataFrame, types: Types) -> pl.DataFrame:
    """Rows are tuples in the order of `types`, or else dicts, in which a column that is left out is null."""
    if isinstance(rows, pl.DataFrame):
        return rows
    listed: list[Any] = list(rows)
    if not listed or isinstance(listed[0], tuple):
        return pl.DataFrame(listed, types, orient="row")
    if unknown := set().union(*listed) - types.keys():
        raise ValueError(f"the table's contract has no column {sorted(unknown)}")
    return pl.DataFrame({name: _column([row.get(name) for row in listed], types[name]) for name in types}, types)


def _column(values: list[Any], kind: pl.DataType) -> list[Any] | pl.Series:
    if kind != pl.List(pl.String):
        return values
    # Polars makes a series of each list in a column. Nearly all are empty, and one can stand for them.
    held = [at for at, value in enumerate(values) if not isinstance(value, list) or value]
    places = {at: place for place, at in enumerate(held, 1)}
    distinct = pl.Series([[], *(values[at] for at in held)], dtype=kind)
    return distinct.gather([places.get(at, 0) for at in range(len(values))])


def each(frame: pl.DataFrame, *keys: str) -> Iterator[tuple[Row, pl.DataFrame]]:
    parts = frame.partition_by(*keys, as_dict=True)
    for values in sorted(parts, key=lambda values: [(value is not None, value) for value in values]):
        yield dict(zip(keys, values, strict=True)), parts[values]


def in_one_spelling(frame: pl.DataFrame, name: str) -> pl.DataFrame:
    """`Billing` and `billing` are one `value` of a `name`, under the commonest spelling."""
    counts = frame.group_by(name, "value").len().sort("len", "value", descending=[True, False])
    spelt = pl.col("value").first().over(name, pl.col("value").str.to_lowercase())
    if (counts := counts.select(name, "value", spelt=spelt).filter(pl.col("value") != pl.col("spelt"))).is_empty():
        return frame
    joined = frame.join(counts, on=[name, "value"], how="left", maintain_order="left")
    return joined.with_columns(value=pl.coalesce("spelt", "value")).drop("spelt")


# Its task has been edited or retired since.
is_outdated = pl.col("earlier_version").is_not_null()
# Other episodes of its batch are on the suite as it is now.
is_left_behind = is_outdated & (~is_outdated).any().over(*SERIES, "batch")


def one_for_each_cell(episodes: pl.DataFrame) -> pl.DataFrame:
    """Without those whose cell was played again on another version of their task."""
    if episodes["earlier_version"].null_count() == episodes.height:
        return episodes
    cell = (*SERIES, "batch", "task_id", "trial", "origin")
    is_last = (pl.col("stored_at") == pl.col("stored_at").max().over(cell)) & is_outdated.all().over(cell)
    return episodes.filter(~is_outdated | is_last | (pl.col("origin") != "simulated"))
