"""Attribute: explain the newly graded failures."""

import polars as pl

from schemas import core
from simgap.core.attribution import attributed, failures, with_flags
from simgap.core.shards import Shards
from simgap.warehouse.writing import Writer
from tasks.stage import stage


@stage
def attribute(graded: pl.DataFrame, kept: pl.DataFrame | None, shards: Shards, writer: Writer) -> pl.DataFrame:
    """Writes the evidence, and returns every episode's verdict and flags, with those `kept` from the last build."""
    made = shards.each("Attributing failures", attributed, failures(graded), core.TYPES)
    new = with_flags(graded, writer.append_shards(made, core.CONTRACTS, returning=core.Attributed))
    return new if kept is None else pl.concat([kept, new])
