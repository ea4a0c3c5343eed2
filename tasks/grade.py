"""Grade: a verdict for every episode that the last build did not already have."""

import polars as pl

from schemas import core
from simgap.store.rows import from_row
from tasks.draft import Draft
from tasks.shards.grading import graded, players
from tasks.stage import stage


@stage
def grade(draft: Draft) -> pl.DataFrame:
    verdicts = draft.derive("Grading", graded, draft.reuse.to_derive, core.Graded)
    # What was paid for and does not count: failed tries, and retracted batches.
    for query in (
        "SELECT * FROM attempts",
        "SELECT 0 AS attempt, * FROM episodes WHERE retracted AND origin = 'simulated'",
    ):
        tries = (
            players(draft.context, from_row(row).episode, row["attempt"], False) for row in draft.store.execute(query)
        )
        draft.append(core.Players, core.Players.from_rows(row for played in tries for row in played))
    return verdicts
