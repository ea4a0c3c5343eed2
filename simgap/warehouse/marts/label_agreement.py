"""`label_agreement` and `label_confusion`: the rules and the judge against imported labels."""

from collections.abc import Iterator

import polars as pl

from simgap.episode.frames import Row, each
from simgap.scoring.attribution.source import LABELLED, LAYERS, SOURCES
from simgap.stats.agreement import kappa
from simgap.stats.intervals import wilson
from simgap.warehouse.keys import Explained, PerBenchmark
from simgap.warehouse.marts.common import ALL, spread
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import column, count, high, low, rate, signed

_KEY = ("benchmark", "layer", "user_kind")


class PerLayer(PerBenchmark):
    layer: str = column("`rules` or `judge`.", isin=LAYERS[:2])
    user_kind: str = column("`human`, `simulated` or `all`.", isin=["human", "simulated", "all"])


class LabelAgreement(PerLayer, Explained, name="marts.label_agreement", grain=["benchmark", "layer", "user_kind"]):
    """One row per benchmark, layer and kind of user: how its sources agree with imported labels, on failures like the
    labelled ones."""

    labelled: int = count("Labelled failures that the layer has looked at.")
    decided: int = count("Those to which it gave a source.")
    agreement: float = rate("The share of those where that is the label.")
    ci_low: float = low("agreement")
    ci_high: float = high("agreement")
    kappa: float = signed("Cohen's κ over them.")
    kappa_ci_low: float = low("kappa", signed)
    kappa_ci_high: float = high("kappa", signed)


@mart(LabelAgreement)
def rows(attributions: pl.DataFrame, episodes: pl.DataFrame) -> Iterator[Row]:
    for key, pairs in each(_pairs(attributions, episodes), *_KEY):
        decided = pairs.filter(pl.col("source") != "undetermined")
        row = key | {"labelled": pairs.height, "decided": decided.height, "is_synthetic": pairs["is_synthetic"].any()}
        if decided.is_empty():
            yield row | {"reason": "the layer gave none of them a source"}
            continue
        given, labels = decided["source"].to_numpy(), decided["label"].to_numpy()
        row |= spread(wilson(float((given == labels).mean()), decided.height), "agreement")
        row |= spread(kappa(given, labels), "kappa", "kappa_")
        yield row | ({"reason": "κ needs more than one kind of label"} if row["kappa"] is None else {})


class LabelConfusion(
    PerLayer, name="marts.label_confusion", grain=["benchmark", "layer", "user_kind", "label", "source"]
):
    """One row per row of `marts.label_agreement`, label, and source that the layer gave."""

    label: str = column("The imported label.", isin=SOURCES)
    source: str = column("What the layer said.", isin=SOURCES)
    episodes: int = count("Failures with both.")


@mart(LabelConfusion)
def confusion_rows(attributions: pl.DataFrame, episodes: pl.DataFrame) -> Iterator[Row]:
    keys = (*_KEY, "label", "source")
    counts = _pairs(attributions, episodes).group_by(keys).agg(pl.col("is_synthetic").any(), episodes=pl.len())
    return counts.sort(keys).iter_rows(named=True)


def _pairs(attributions: pl.DataFrame, episodes: pl.DataFrame) -> pl.DataFrame:
    """Labels of any batch count: they test the layers, and not an agent."""
    is_label = pl.col("layer") == LABELLED
    labels = attributions.filter(is_label, pl.col("source") != "undetermined").select("episode_id", label="source")
    episodes = episodes.select("episode_id", "benchmark", "user_kind", "is_synthetic")
    pairs = attributions.filter(~is_label).join(labels, on="episode_id").join(episodes, on="episode_id")
    return pl.concat([pairs, pairs.with_columns(user_kind=pl.lit(ALL))])
