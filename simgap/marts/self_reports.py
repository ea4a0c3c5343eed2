"""Whether users themselves think the task was done when the official verdict says so."""

from collections.abc import Iterator

import polars as pl

from simgap.marts.facts import ALL, USER, Facts, Row, each, provenance, rate_of, spread
from simgap.stats.agreement import kappa
from simgap.survey import DONE, TASK_SUCCESS


def rows(facts: Facts) -> Iterator[Row]:
    answered = facts.described.drop_nulls(TASK_SUCCESS).with_columns(done=pl.col(TASK_SUCCESS).is_in(DONE))
    for user, episodes in each(answered, *USER):
        key = user | provenance(episodes)
        agreement = kappa(episodes["done"].to_numpy(), episodes["success"].to_numpy())
        yield key | _figures(ALL, episodes) | spread(agreement, "kappa", "kappa_")
        yield from (key | _figures(answer[TASK_SUCCESS], part) for answer, part in each(episodes, TASK_SUCCESS))


def _figures(answer: str, episodes: pl.DataFrame) -> Row:
    agreement = rate_of(episodes, episodes["done"] == episodes["success"])
    counts = {"answer": answer, "episodes": episodes.height, "successes": episodes["success"].sum()}
    return counts | spread(agreement, "agreement")
