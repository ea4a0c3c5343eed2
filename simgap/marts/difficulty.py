from collections.abc import Iterator

from simgap.marts.facts import SERIES, Facts, Row, each, is_human, provenance, spread, task_counts
from simgap.stats.calibration import LEVELS, level_of
from simgap.stats.intervals import wilson


def rows(facts: Facts) -> Iterator[Row]:
    for series, episodes in each(facts.comparable.filter(~is_human), *SERIES):
        shared = series | provenance(episodes)
        for task in task_counts(episodes).iter_rows(named=True):
            rate = wilson(task["successes"] / task["episodes"], task["episodes"])
            level = level_of(task["successes"], task["episodes"]) / (LEVELS - 1)
            yield shared | task | spread(rate, "success_rate") | {"level": level}
