from collections.abc import Iterator

import polars as pl

from simgap.episode.frames import SERIES, Row, each, is_human
from simgap.stats.calibration import LEVELS, level_of
from simgap.stats.intervals import wilson
from simgap.warehouse.keys import FromBatches, PerSimulator
from simgap.warehouse.marts.common import WHO, provenance, spread, task_counts
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import column, count, high, low, rate


class Difficulty(PerSimulator, FromBatches, name="marts.difficulty", grain=[*SERIES, "task_id"]):
    """One row per benchmark, agent, simulator and task."""

    task_id: str = column("The benchmark task's id.")
    episodes: int = count("Scored episodes.")
    successes: int = count("Scored episodes that succeeded.")
    success_rate: float = rate("Successes ÷ episodes. Estimates success on exactly this task.")
    ci_low: float = low("success_rate")
    ci_high: float = high("success_rate")
    level: float = rate("The success rate to the nearest 0.2, halves up. 0 is the hardest.")


@mart(Difficulty, from_outcomes=True)
def rows(comparable: pl.DataFrame) -> Iterator[Row]:
    for series, episodes in each(comparable.select(*WHO, "task_id", "success").filter(~is_human), *SERIES):
        shared = series | provenance(episodes)
        for task in task_counts(episodes).iter_rows(named=True):
            rate = wilson(task["successes"] / task["episodes"], task["episodes"])
            level = level_of(task["successes"], task["episodes"]) / (LEVELS - 1)
            yield shared | task | spread(rate, "success_rate") | {"level": level}
