from collections.abc import Iterator

import polars as pl

from simgap.behaviour.features import STYLE
from simgap.marts.contrast import contrasts
from simgap.marts.facts import WHO, Facts, Row, spread
from simgap.stats.intervals import Difference, Estimate

SHARES = tuple(name for name in STYLE if name.endswith(("_questions", "_politeness")))


def rows(facts: Facts) -> Iterator[Row]:
    spoken = facts.described.filter(pl.col("words").is_not_null())
    for found in contrasts(facts, spoken.select(*WHO, **STYLE), list(STYLE)):
        row = found.key | {"measure": found.measure, "episodes": found.episodes, "reason": found.reason}
        if mean := found.mean:
            row |= spread(mean.as_rate() if found.measure in SHARES else mean.as_amount(lowest=0), "value")
        if found.difference:
            row |= spread(change_in(found.measure, found.difference), "difference", "difference_")
        yield row | {"human_value": found.human_mean, "word_lists": facts.word_lists}


def change_in(measure: str, difference: Difference) -> Estimate:
    return difference.estimate() if measure in SHARES else difference.as_amount()
