"""Whether the measures of `marts.capability` rise or fall with capability."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

import numpy as np
import polars as pl

from simgap.episode.frames import Row
from simgap.stats.intervals import Array
from simgap.stats.trend import MIN_AGENTS, MIN_AGENTS_FOR_CHANGEPOINT, changepoint, spearman
from simgap.warehouse.keys import Explained, PerBenchmark, WithTrustFlag
from simgap.warehouse.marts.common import ALL, adjust, spread
from simgap.warehouse.marts.panel import merged
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import column, count, high, low, number, rate, signed

MEASURES = ("calibration_gap", "human_disparity", "simulated_disparity", "cross_disparity")


class CapabilityTrends(
    PerBenchmark,
    WithTrustFlag,
    Explained,
    name="marts.capability_trends",
    grain=["benchmark", "simulator", "attribute", "measure"],
):
    """One row per benchmark, simulator, attribute and measure of `marts.capability`, across agents like these."""

    simulator: str = column("The simulator's name.")
    attribute: str = column("As in `marts.capability`.")
    measure: str = column("The column of `marts.capability` that is set against capability.", isin=MEASURES)
    agents: int = count("Agents that have both.")
    rho: float = signed("Spearman's rank correlation. Needs 5 agents.")
    ci_low: float = low("rho", signed)
    ci_high: float = high("rho", signed)
    p_value_raw: float = rate("For the hypothesis of no trend, by permutation.")
    p_value: float = rate("`p_value_raw` after Holm's correction over this simulator's rows about groups.")
    changepoint: float = number("The capability at which two joined lines fit best. Needs 8 agents.")
    changepoint_ci_low: float = low("changepoint", number)
    changepoint_ci_high: float = high("changepoint", number)
    changepoint_p_value_raw: float = rate("For the hypothesis of one straight line.")
    changepoint_p_value: float = rate("The same, corrected as `p_value` is. Unless it is small, no bend is shown.")
    slope_below: float = number("The line's slope below `changepoint`.")
    slope_above: float = number("And above it.")


@mart(CapabilityTrends, from_outcomes=True)
def rows(capability: pl.DataFrame) -> Iterator[Row]:
    def series(row: Row) -> tuple[str, ...]:
        return row["benchmark"], row["simulator"], row["attribute"]

    # Everyone is one question. The attributes are many, and share their chance of a false finding.
    families = defaultdict[tuple[object, ...], list[Row]](list)
    for (benchmark, simulator, attribute), part in groupby(sorted(capability.to_dicts(), key=series), series):
        agents = list(part)
        key = {"benchmark": benchmark, "simulator": simulator, "attribute": attribute} | merged(*agents)
        for measure in MEASURES[:1] if attribute == ALL else MEASURES[1:]:
            points = [(row["capability"], row.get(measure)) for row in agents]
            x, y = np.array([point for point in points if None not in point]).reshape(-1, 2).T
            families[benchmark, simulator, attribute == ALL].append(
                key | {"measure": measure, "agents": len(x)} | _trend(x, y)
            )
    for family in families.values():
        adjust(family, "p_value_raw", "p_value")
        adjust(family, "changepoint_p_value_raw", "changepoint_p_value")
        yield from family


def _trend(x: Array, y: Array) -> Row:
    if len(x) < MIN_AGENTS:
        return {"reason": f"a trend needs {MIN_AGENTS} agents with this measure and a capability"}
    if (trend := spearman(x, y)) is None:
        return {"reason": "capability or the measure is the same for every agent"}
    row = spread(trend.rho, "rho") | {"p_value_raw": trend.p_value}
    if (bend := changepoint(x, y)) is None:
        return row | {"reason": f"a changepoint needs {MIN_AGENTS_FOR_CHANGEPOINT} agents of different capability"}
    slopes = {"slope_below": bend.slope_below, "slope_above": bend.slope_above}
    return row | spread(bend.at, "changepoint", "changepoint_") | slopes | {"changepoint_p_value_raw": bend.p_value}
