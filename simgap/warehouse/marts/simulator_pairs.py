"""One agent under two simulators: how they differ, and which is closer to people."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from simgap.episode.frames import SERIES, Row
from simgap.stats.calibration import ece_of, level_of
from simgap.stats.closeness import closeness
from simgap.stats.intervals import ALPHA, MIN_TASKS, Estimate
from simgap.stats.robustness import paired_difference
from simgap.warehouse.keys import Explained, PerSimulator, WithTrustFlag
from simgap.warehouse.marts.common import adjust, in_every_reading, spread
from simgap.warehouse.marts.hang_ups import HangUps
from simgap.warehouse.marts.panel import Panel, Runs, merged
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import column, count, high, label, low, rate, signed


class SimulatorPairs(
    PerSimulator, WithTrustFlag, Explained, name="marts.simulator_pairs", grain=[*SERIES, "other_simulator"]
):
    """One row per benchmark, agent and ordered pair of simulators: how they differ, and which is closer to people.
    Intervals are for tasks and people like these."""

    other_simulator: str = column("The simulator that it is compared with.")
    tasks: int = count("Tasks that both have.")
    difference: float = signed("Its success − the other's, paired by task.")
    ci_low: float = low("difference", signed)
    ci_high: float = high("difference", signed)
    p_value_raw: float = rate("For the hypothesis that `difference` is 0.")
    p_value: float = rate("`p_value_raw` after Holm's correction over this agent's pairs.")
    human_episodes: int = count("People's scored episodes on those tasks.", null=True)
    human_tasks: int = count("Tasks among them.", null=True)
    ece: float = rate("Its ECE on them, from each task's first trials: as many as both simulators have.")
    other_ece: float = rate("The other's.")
    brier_difference: float = signed("Its squared distance from people's task rates − the other's, trial noise aside.")
    brier_ci_low: float = low("brier_difference", signed)
    brier_ci_high: float = high("brier_difference", signed)
    closeness_p_value_raw: float = rate("For the hypothesis that `brier_difference` is 0.")
    closeness_p_value: float = rate("The same after Holm's correction over this agent's pairs.")
    closer: str = label("The one that is closer to people, where that is beyond noise and it does not hang up.")


@mart(SimulatorPairs, from_outcomes=True)
def rows(panels: list[Panel], hang_ups: HangUps) -> Iterator[Row]:
    for panel in panels:
        pairs = list(combinations(panel.simulators.values(), 2))
        found = [_either_way(panel, *pair) for pair in pairs]
        adjust(found, "p_value_raw", "p_value")
        adjust(found, "closeness_p_value_raw", "closeness_p_value")
        for (first, second), row in zip(pairs, found, strict=True):
            if row["closeness_p_value"] is not None and row["closeness_p_value"] < ALPHA:
                closer = first.name if row["brier_difference"] < 0 else second.name
                row["closer"] = None if (*panel.key.values(), closer) in hang_ups else closer
            row |= panel.key | merged(first.source, second.source, *(group.marks for group in panel.groups[:1]))
            yield row | {"simulator": first.name, "other_simulator": second.name}
            yield _mirrored(row) | {"simulator": second.name, "other_simulator": first.name}


def _either_way(panel: Panel, first: Runs, second: Runs) -> Row:
    readings = [
        _pair(one.as_evidence_on(first, second), one.simulators[first.name], one.simulators[second.name])
        for one in panel.readings
    ]
    row = in_every_reading(readings, "difference", "p_value_raw", "")
    return in_every_reading([row, *readings[1:]], "brier_difference", "closeness_p_value_raw", "brier_")


def _pair(panel: Panel, first: Runs, second: Runs) -> Row:
    common = first.has & second.has
    row: Row = {"tasks": common.sum()}
    if not common.any():
        return row | {"reason": "no task in common"}
    trials = np.minimum(first.episodes, second.episodes)
    difference = paired_difference(first.rate[common], second.rate[common], trials.sum(), first.drift + second.drift)
    row |= spread(difference.estimate(), "difference") | {"p_value_raw": difference.p_value()}
    if not panel.groups:
        return row | {"reason": "no person talked to this agent"}
    reference = panel.reference
    people = panel.groups[0].people
    people = people.where((common & reference.has if reference else common)[people.task])
    sizes = people.sizes()
    row |= {"human_episodes": sizes["human_episodes"], "human_tasks": sizes["tasks"]}
    if sizes["tasks"] < MIN_TASKS or people.size < 2:
        return row | {"reason": f"closeness needs {MIN_TASKS} tasks and 2 people in common with both simulators"}
    for name, runs in (("ece", first), ("other_ece", second)):
        done, counts = people.against(runs.first(trials), trials)
        row[name] = ece_of(counts, level_of(reference.successes[done], reference.episodes[done]) if reference else None)
    counts_of = ((runs.successes, runs.episodes) for runs in (first, second))
    found = closeness(people.success, people.task, people.person, *counts_of)
    return row | spread(found.estimate(), "brier_difference", "brier_") | {"closeness_p_value_raw": found.p_value()}


def _mirrored(row: Row) -> Row:
    mirrored = row | {"ece": row.get("other_ece"), "other_ece": row.get("ece")}
    for name, prefix in (("difference", ""), ("brier_difference", "brier_")):
        ends = (row.get(column) for column in (name, f"{prefix}ci_high", f"{prefix}ci_low"))
        mirrored |= spread(Estimate(*(None if value is None else 0.0 - value for value in ends)), name, prefix)
    return mirrored
