"""The keys that tables share, and the ways of slicing a frame of episodes by them."""

from collections.abc import Iterator
from typing import Any

import polars as pl

Row = dict[str, Any]

AGENT = ("benchmark", "agent")
SERIES = (*AGENT, "simulator")
USER = (*AGENT, "user_kind", "simulator")
GROUP = ("attribute", "group_name")

is_human = pl.col("user_kind") == "human"
is_scored = pl.col("success").is_not_null()


def each(frame: pl.DataFrame, *keys: str) -> Iterator[tuple[Row, pl.DataFrame]]:
    parts = frame.partition_by(*keys, as_dict=True)
    for values in sorted(parts, key=lambda values: [(value is not None, value) for value in values]):
        yield dict(zip(keys, values, strict=True)), parts[values]
