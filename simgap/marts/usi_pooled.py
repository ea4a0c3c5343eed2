"""`usi_pooled`: the User-Sim Index over both of τ-bench's domains at once, as its authors report it."""

from collections.abc import Iterator, Mapping

import polars as pl

from simgap.marts import usi
from simgap.marts.step import mart
from simgap.marts.tuning import TunedOn
from simgap.study.settings import Study
from simgap.warehouse.frames import USER, Row, is_human

DOMAINS = {"tau1-airline": "airline", "tau1-retail": "retail"}


class UsiPooled(usi.Usi, name="marts.usi_pooled", grain=USER):
    """As `marts.usi`, with the tasks of `tau1-airline` and `tau1-retail` taken together. It has rows only with
    `usi_patterns`, for an agent that met people on both."""


@mart(UsiPooled)
def rows(
    usi_described: pl.DataFrame,
    tasks: pl.DataFrame,
    usi_difficulty: Mapping[str, float] | None,
    usi_lists: str,
    tuned_on: TunedOn,
    study: Study,
) -> Iterator[Row]:
    if not study.analysis.usi_patterns:
        return
    benchmark = pl.col("benchmark")
    episodes = usi_described.filter(benchmark.is_in(list(DOMAINS)), pl.col("task_id") != "")
    # A simulator that ran on one domain alone has no score over both.
    episodes = episodes.filter(benchmark.n_unique().over("agent", "simulator") == len(DOMAINS))
    episodes = episodes.filter(is_human.any().over("agent"))
    # As a difficulty map names them.
    task_id = benchmark.replace(DOMAINS) + "_" + pl.col("task_id")
    pooled = episodes.with_columns(
        benchmark=pl.lit("+".join(DOMAINS)), task_id=task_id, task=task_id.rank("dense").cast(pl.Int64)
    )
    samples = usi.usi_samples.run(usi_described=pooled, tasks=tasks, usi_difficulty=usi_difficulty, tuned_on=tuned_on)
    yield from usi.rows.function(usi.usi_scores.run(usi_samples=samples), usi_lists)
