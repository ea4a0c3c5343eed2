"""`error_types` and `error_sources`: how often each kind of thing goes wrong, for each user."""

from collections.abc import Iterator

import polars as pl

from simgap.attribution.flags import ERROR_TYPES
from simgap.attribution.source import SOURCES
from simgap.marts.facts import (
    TOO_FEW,
    USER,
    WHO,
    Facts,
    Row,
    each,
    is_scored,
    provenance,
    rate_of,
    spread,
    too_small,
)


def type_rows(facts: Facts) -> Iterator[Row]:
    for key, episodes in _users_and_groups(facts):
        for error_type in ERROR_TYPES:
            open_to_it = episodes.filter("requires_outputs") if error_type == "output_error" else episodes
            row = key | {"error_type": error_type, "episodes": open_to_it.height}
            yield row | _share(key, open_to_it, open_to_it[error_type], "flagged", "rate")


def source_rows(facts: Facts) -> Iterator[Row]:
    for key, episodes in _users_and_groups(facts):
        failures = episodes.filter(~pl.col("success"))
        # A small group's count of failures would give away its success rate.
        count = None if too_small(key, episodes) else failures.height
        for source in SOURCES:
            row = key | {"source": source, "failures": count}
            yield row | _share(key, failures, failures["error_source"] == source, "attributed", "share")


def _users_and_groups(facts: Facts) -> Iterator[tuple[Row, pl.DataFrame]]:
    columns = (*WHO, "success", "requires_outputs", "error_source", *ERROR_TYPES)
    replayed = facts.current.filter(is_scored, ~pl.col("reward_trusted")).select(columns)
    for user, episodes in each(replayed, *USER):
        for group, part in facts.groups(episodes):
            yield user | group | provenance(part), part


def _share(key: Row, episodes: pl.DataFrame, hits: pl.Series, count: str, rate: str) -> Row:
    if too_small(key, episodes):
        return {"reason": TOO_FEW}
    if episodes.is_empty():
        return {count: 0, "reason": "no episode to count"}
    return {count: hits.sum(), **spread(rate_of(episodes, hits), rate)}
