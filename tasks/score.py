"""Score: one replay of each episode that the last build did not already have."""

from contextlib import closing

import polars as pl

from schemas import core
from simgap.warehouse.core.building import Build
from simgap.warehouse.core.shards import scored_shards
from simgap.warehouse.draft import writing
from tasks.stage import stage


@stage
def score(build: Build) -> pl.DataFrame:
    """Writes the transcripts, calls, features and evidence, and returns every episode's verdict."""
    # Held no longer than it is needed: a million episodes' verdicts take half a gigabyte.
    kept, build.kept = build.kept, None
    with writing(build.draft) as writer:
        if kept:
            writer.keep_only((core.Episodes, *core.PER_EPISODE), kept.outdated)
        with closing(scored_shards(build.workspace, build.references, build.new, core.TYPES)) as shards:
            new = writer.append_shards(shards, core.CONTRACTS, returning=core.Scored)
    return pl.concat([kept.verdicts, new]) if kept else new
