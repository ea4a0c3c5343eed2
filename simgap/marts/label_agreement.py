"""`label_agreement` and `label_confusion`: the rules and the judge against imported labels."""

from collections.abc import Iterator

import polars as pl

from simgap.attribution.source import LABELLED
from simgap.marts.facts import ALL, Facts, Row, each, spread
from simgap.stats.agreement import kappa
from simgap.stats.intervals import wilson

_KEY = ("benchmark", "layer", "user_kind")


def rows(facts: Facts) -> Iterator[Row]:
    for key, pairs in each(_pairs(facts), *_KEY):
        decided = pairs.filter(pl.col("source") != "undetermined")
        row = key | {"labelled": pairs.height, "decided": decided.height, "is_synthetic": pairs["is_synthetic"].any()}
        if decided.is_empty():
            yield row | {"reason": "the layer gave none of them a source"}
            continue
        given, labels = decided["source"].to_numpy(), decided["label"].to_numpy()
        row |= spread(wilson(float((given == labels).mean()), decided.height), "agreement")
        row |= spread(kappa(given, labels), "kappa", "kappa_")
        yield row | ({"reason": "κ needs more than one kind of label"} if row["kappa"] is None else {})


def confusion_rows(facts: Facts) -> Iterator[Row]:
    keys = (*_KEY, "label", "source")
    counts = _pairs(facts).group_by(keys).agg(pl.col("is_synthetic").any(), episodes=pl.len())
    return counts.sort(keys).iter_rows(named=True)


def _pairs(facts: Facts) -> pl.DataFrame:
    """Labels of any batch count: they test the layers, and not an agent."""
    is_label = pl.col("layer") == LABELLED
    labels = facts.attributions.filter(is_label, pl.col("source") != "undetermined").select(
        "episode_id", label="source"
    )
    episodes = facts.episodes.select("episode_id", "benchmark", "user_kind", "is_synthetic")
    pairs = facts.attributions.filter(~is_label).join(labels, on="episode_id").join(episodes, on="episode_id")
    return pl.concat([pairs, pairs.with_columns(user_kind=pl.lit(ALL))])
