"""`error_types` and `error_sources`: how often each kind of thing goes wrong, for each user and against people."""

from collections.abc import Iterator

import polars as pl

from simgap.attribution.flags import ERROR_TYPES
from simgap.attribution.source import JUDGED, LABELLED, SOURCES
from simgap.marts.contrast import Contrast, contrasts
from simgap.marts.facts import ALL, USER, WHO, Facts, Row, is_scored, spread

# A side with fewer judged failures has more undetermined ones, and so lower shares of every source.
UNEVEN = 0.1


def type_rows(facts: Facts) -> Iterator[Row]:
    flags = _replayed(facts).select(*WHO, *ERROR_TYPES[:-1], pl.when("requires_outputs").then("output_error"))
    for found in contrasts(facts, flags, ERROR_TYPES):
        yield _figures(found, "flagged", "rate") | {"error_type": found.measure, "episodes": found.episodes}


def source_rows(facts: Facts) -> Iterator[Row]:
    judged = pl.col("episode_id").is_in(facts.attributions.filter(layer=JUDGED)["episode_id"].implode())
    episodes, origin = _replayed(facts), pl.col("source_origin")
    by_user = episodes.group_by(USER).agg(
        (origin == JUDGED).sum(), labelled=(origin == LABELLED).sum(), seen=judged.filter(~pl.col("success")).mean()
    )
    layers = {row[: len(USER)]: row[len(USER) :] for row in by_user.rows()}
    shares = {f"by {source}": pl.col("error_source") == source for source in SOURCES}
    for found in contrasts(facts, episodes.select(*WHO, **shares), list(shares)):
        user = tuple(found.key[name] for name in USER)
        from_judge, from_labels, seen = layers[user]
        if found.difference and abs(seen - layers[*user[:2], "human", None][-1]) > UNEVEN:
            found = Contrast(*found[:4], "the judge has seen far more of one side's failures, so they do not compare")
        row = _figures(found, "attributed", "share")
        row |= {"source": found.measure.removeprefix("by "), "failures": found.episodes}
        yield row | {"from_judge": from_judge, "from_labels": from_labels} if row["attribute"] == ALL else row


def _replayed(facts: Facts) -> pl.DataFrame:
    return facts.current.filter(is_scored, ~pl.col("reward_trusted"))


def _figures(found: Contrast, count: str, rate: str) -> Row:
    row = found.key | {"reason": found.reason, count: None if found.episodes else found.episodes}
    if mean := found.mean:
        row[count] = round(mean.value * mean.episodes)
        row |= spread(mean.as_rate(), rate)
    if found.difference:
        row[f"human_{rate}"] = found.human_mean
        row |= spread(found.difference.allowing_for_unseen().estimate(), "difference", "difference_")
    return row
