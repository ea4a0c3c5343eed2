"""What USI rests on: simgap's features, or with `usi_patterns` those of its authors."""

import polars as pl

from simgap.behaviour.features import USI_FEATURES
from simgap.marts.step import shared
from simgap.study.settings import Study


@shared
def usi_described(described: pl.DataFrame, usi_published: pl.DataFrame, study: Study) -> pl.DataFrame:
    if not study.analysis.usi_patterns:
        return described
    theirs = usi_published.select("episode_id", *USI_FEATURES)
    return described.drop(USI_FEATURES).join(theirs, on="episode_id", how="left", maintain_order="left")


@shared
def usi_lists(usi_published: pl.DataFrame, word_lists: str) -> str:
    return next(iter(usi_published["word_lists"]), word_lists)
