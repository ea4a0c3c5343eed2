from collections.abc import Iterator

import polars as pl

from simgap.episode.frames import SERIES, Row, each
from simgap.warehouse.keys import PerAgent
from simgap.warehouse.marts.step import mart, shared
from simgap.warehouse.table import column, count, rate


class Cost(PerAgent, name="marts.cost", grain=[*SERIES, "batch", "role"]):
    """One row per benchmark, agent, user, batch and role, for the calls that simgap made. Failed and interrupted
    tries are included: they were paid for."""

    simulator: str = column("The simulator's name. Null for people, and for a check of an agent or judge.", null=True)
    batch: str = column("The batch's name.")
    role: str = column(
        "`agent`, `user`, `judge`, or `check` for `simgap check`.", isin=["agent", "user", "judge", "check"]
    )
    model: str = column("The model or callable that played the role.")
    episodes: int = count("Scored episodes. Null for the judge, for checks and for people.", null=True)
    attempts: int = count("Tries at an episode, scored or not. For the judge, questions; for people, their turns.")
    calls: int = count("Calls that were answered.")
    retries: int = count("Calls that failed and were made again.")
    input_tokens: int = count("Tokens read, those from a provider's cache included.")
    output_tokens: int = count("Tokens written.")
    cached_share: float = rate("The share of `input_tokens` that came from the provider's cache.")
    flex_share: float = rate("The share of `calls` that the provider's cheaper tier served.")
    cost: float = count("Dollars. Null when any call's price is unknown.", null=True)
    known_cost: float = count("Dollars for the calls whose price is known.")
    unpriced_calls: int = count("Calls whose price is unknown.")
    wasted_cost: float = count("The part of `cost` spent on tries that are not scored, or on void rulings.", null=True)
    cost_per_episode: float = count("`cost` ÷ scored episodes.", null=True)
    mean_latency: float = count("Seconds for an answered call, without waits for limits or retries.", null=True)


def _share(part: str, whole: str) -> pl.Expr:
    return pl.when(pl.col(whole).sum() > 0).then((pl.col(part).sum() / pl.col(whole).sum()).clip(0, 1))


_SHARES = (
    _share("cache_read_tokens", "input_tokens").alias("cached_share"),
    _share("flex_calls", "calls").alias("flex_share"),
)


@mart(Cost)
def rows(players: pl.DataFrame, charges: list[Row]) -> Iterator[Row]:
    priced = pl.col("unpriced_calls").sum() == 0
    known, scored, calls = pl.col("known_cost"), pl.col("scored").sum(), pl.col("calls").sum()
    keys = (*SERIES, "batch", "role")
    totals = (
        players.sort("episode_id", "attempt")
        .group_by(keys)
        .agg(
            pl.col("calls", "retries", "input_tokens", "output_tokens", "unpriced_calls", "known_cost").sum(),
            pl.col("is_synthetic").any(),
            *_SHARES,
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
    if charges:
        yield from _outside_episodes(pl.DataFrame(charges, infer_schema_length=None), keys).iter_rows(named=True)


# By benchmark, agent and simulator: dollars a scored episode for each role, or None where a price is unknown.
EpisodeCosts = dict[tuple[str, ...], dict[str, float | None]]


@shared
def episode_costs(cost: pl.DataFrame) -> EpisodeCosts:
    found: EpisodeCosts = {}
    for key, batches in each(cost.filter(pl.col("episodes") > 0), *SERIES, "role"):
        role, priced = key.pop("role"), batches.drop_nulls("cost")
        dollars = float(priced["cost"].sum()) / float(priced["episodes"].sum()) if priced.height else None
        found.setdefault(tuple(key.values()), {})[role] = dollars
    return found


def _outside_episodes(charges: pl.DataFrame, keys: tuple[str, ...]) -> pl.DataFrame:
    priced, calls = pl.col("unpriced_calls").sum() == 0, pl.col("calls").sum()
    totals = charges.group_by(keys).agg(
        pl.col("attempts", "calls", "retries", "input_tokens", "output_tokens", "unpriced_calls").sum(),
        pl.col("is_synthetic").any(),
        *_SHARES,
        model=pl.col("model").unique().sort().str.join(", "),
        known_cost=pl.col("cost").sum(),
        cost=pl.when(priced).then(pl.col("cost").sum()),
        wasted_cost=pl.when(priced).then(pl.col("wasted_cost").sum()),
        mean_latency=pl.when(calls > 0).then(pl.col("seconds").sum() / calls),
    )
    return totals.sort(keys)
