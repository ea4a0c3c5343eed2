"""Whether users themselves think the task was done when the official verdict says so."""

from collections.abc import Iterator

import polars as pl

from simgap.episode.frames import USER, Row, each
from simgap.episode.survey import DONE, TASK_SUCCESS
from simgap.stats.agreement import kappa
from simgap.warehouse.keys import FromBatches, PerUser
from simgap.warehouse.marts.common import ALL, provenance, rate_of, spread
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import column, count, high, low, rate, signed


class SelfReports(PerUser, FromBatches, name="marts.self_reports", grain=[*USER, "answer"]):
    """One row per benchmark, agent, user and answer to the survey's `task_success`, against the official verdict."""

    answer: str = column("The answer, or `all`. Yes and Fully count as saying that the task was done.")
    episodes: int = count("Scored episodes with that answer.")
    successes: int = count("Those that succeeded.")
    agreement: float = rate("The share where user and verdict agree. Estimates it for tasks and people like these.")
    ci_low: float = low("agreement")
    ci_high: float = high("agreement")
    kappa: float = signed("In `all` rows: Cohen's κ.")
    kappa_ci_low: float = low("kappa", signed)
    kappa_ci_high: float = high("kappa", signed)


@mart(SelfReports)
def rows(described: pl.DataFrame) -> Iterator[Row]:
    answered = described.drop_nulls([TASK_SUCCESS, "success"]).with_columns(done=pl.col(TASK_SUCCESS).is_in(DONE))
    for user, episodes in each(answered, *USER):
        key = user | provenance(episodes)
        agreement = kappa(episodes["done"].to_numpy(), episodes["success"].to_numpy())
        yield key | _figures(ALL, episodes) | spread(agreement, "kappa", "kappa_")
        yield from (key | _figures(answer[TASK_SUCCESS], part) for answer, part in each(episodes, TASK_SUCCESS))


def _figures(answer: str, episodes: pl.DataFrame) -> Row:
    agreement = rate_of(episodes, episodes["done"] == episodes["success"])
    counts = {"answer": answer, "episodes": episodes.height, "successes": episodes["success"].sum()}
    return counts | spread(agreement, "agreement")
