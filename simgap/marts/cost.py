from collections.abc import Iterator

import polars as pl

from simgap.marts.facts import SERIES, Facts, Row


def rows(facts: Facts) -> Iterator[Row]:
    priced = pl.col("unpriced_calls").sum() == 0
    known, scored, calls = pl.col("known_cost"), pl.col("scored").sum(), pl.col("calls").sum()
    keys = (*SERIES, "batch", "role")
    totals = (
        facts.players.sort("episode_id", "attempt")
        .group_by(keys)
        .agg(
            pl.col("calls", "retries", "input_tokens", "output_tokens", "unpriced_calls", "known_cost").sum(),
            pl.col("is_synthetic").any(),
            model=pl.col("model").unique().sort().str.join(", "),
            attempts=pl.len(),
            episodes=scored,
            cost=pl.when(priced).then(known.sum()),
            wasted_cost=pl.when(priced).then(known.filter(~pl.col("scored")).sum()),
            cost_per_episode=pl.when(priced & (scored > 0)).then(known.sum() / scored),
            mean_latency=pl.when(calls > 0).then(pl.col("seconds").sum() / calls),
        )
    )
    yield from totals.sort(keys).iter_rows(named=True)
    if facts.charges:
        yield from _outside_episodes(pl.DataFrame(facts.charges, infer_schema_length=None), keys).iter_rows(named=True)


def _outside_episodes(charges: pl.DataFrame, keys: tuple[str, ...]) -> pl.DataFrame:
    priced, calls = pl.col("unpriced_calls").sum() == 0, pl.col("calls").sum()
    totals = charges.group_by(keys).agg(
        pl.col("attempts", "calls", "retries", "input_tokens", "output_tokens", "unpriced_calls").sum(),
        pl.col("is_synthetic").any(),
        model=pl.col("model").unique().sort().str.join(", "),
        known_cost=pl.col("cost").sum(),
        cost=pl.when(priced).then(pl.col("cost").sum()),
        wasted_cost=pl.when(priced).then(pl.col("wasted_cost").sum()),
        mean_latency=pl.when(calls > 0).then(pl.col("seconds").sum() / calls),
    )
    return totals.sort(keys)
