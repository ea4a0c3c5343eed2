"""`calibration` and `calibration_levels`, which share their draws."""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

import numpy as np

from simgap.marts.facts import TOO_FEW, Facts, Row, adjust, spread
from simgap.marts.panel import Group, Panel, People, Runs, merged, panels
from simgap.stats.calibration import LEVELS, Calibration, calibrate, level_of, signed_gap
from simgap.stats.holm import holm
from simgap.stats.intervals import ALPHA, MIN_TASKS, Array, Difference, clustered_rates

VERDICTS = CAN, CANNOT, UNDECIDED = "can_stand_in", "cannot_stand_in", "undecided"


class _Pairing(NamedTuple):
    """One group of people against one simulator, on the tasks that both have."""

    row: Row
    levels: list[Row]
    gap: Difference | None = None


def rows(facts: Facts) -> Iterator[Row]:
    return (pairing.row for pairing in facts.once(_pairings))


def level_rows(facts: Facts) -> Iterator[Row]:
    return (row for pairing in facts.once(_pairings) for row in pairing.levels)


def _pairings(facts: Facts) -> Iterator[_Pairing]:
    for panel in facts.once(panels):
        for runs in panel.simulators.values():
            found = [pairing for group in panel.groups if (pairing := _pair(panel, runs, group))]
            # Everyone is one question. The groups are many, and share their chance of a false finding.
            for family in (found[:1], found[1:]):
                _give_verdicts(family, facts.study.analysis.margin)
            yield from found


def _pair(panel: Panel, runs: Runs, group: Group) -> _Pairing | None:
    ruler = panel.reference or runs
    people = group.people.where((runs.has & ruler.has)[group.people.task])
    if not people.episodes:
        return None
    done, counts = people.against(runs.successes, runs.episodes)
    key = panel.key | group.key | runs.source | merged(runs.source, ruler.source, group.marks)
    key |= {"simulator": runs.name, "levels_from": ruler.name}
    simulated = int(counts.simulated_episodes.sum())
    row = key | people.sizes() | {"simulated_episodes": simulated}
    if group.too_small(people):
        return _Pairing(row | {"reason": TOO_FEW}, [])

    levels = level_of(ruler.successes, np.maximum(ruler.episodes, 1))
    calibration = calibrate(counts, None if ruler is runs else levels[done])
    foretold, level = runs.rate[people.task], levels[people.task]
    gap = signed_gap(people.success, foretold, people.task, people.person, simulated)
    row |= {
        **spread(people.rate(), "human_rate", "human_"),
        **spread(gap.estimate(), "signed_gap", "gap_"),
        **spread(calibration.interval(gap), "ece", "ece_"),
        "simulated_rate": foretold.mean(),
        "human_level_mean": fmean(calibration.human_rates[np.unique(level), 0]),
        "ece_floor": calibration.floor,
        "ece_excess": calibration.ece - calibration.floor,
        "p_value": calibration.p_value,
    }
    by_level = [key | found for found in _levels(group, people, foretold, level, calibration)]
    adjust(by_level, "p_value_raw", "p_value")
    for found in by_level:
        if found["p_value"] is not None and found["p_value"] < ALPHA:
            found["direction"] = "overestimates" if found["excess_gap"] > 0 else "underestimates"
    return _Pairing(row, by_level, gap)


def _levels(group: Group, people: People, foretold: Array, level: Array, calibration: Calibration) -> Iterator[Row]:
    for at, rate in clustered_rates(people.success, people.task, people.person, level).items():
        here = people.where(level == at)
        row = here.sizes() | {"level": at / (LEVELS - 1), "weight": here.episodes / people.episodes}
        if group.too_small(here):
            yield row | {"reason": TOO_FEW}
            continue
        if test := calibration.at_level(at):
            row |= dict(zip(("expected_human_rate", "expected_low", "expected_high"), test[0], strict=True))
            row |= {"excess_gap": test.excess_gap, "p_value_raw": test.p_value}
        yield row | spread(rate, "human_rate") | {"simulated_rate": foretold[level == at].sum() / here.episodes}


def _give_verdicts(family: list[_Pairing], margin: float) -> None:
    miscalibrated = holm([pairing.row.get("p_value") for pairing in family])
    too_far = holm([pairing.gap.p_value(beyond=margin) if pairing.gap else None for pairing in family])
    for (row, _, gap), p_ece, p_gap in zip(family, miscalibrated, too_far, strict=True):
        if gap is None or p_ece is None:
            continue
        row |= {"margin": margin, "p_value_adjusted": p_ece}
        if p_gap is None or row["tasks"] < MIN_TASKS:
            row["reason"] = f"a verdict needs {MIN_TASKS} tasks and 2 people in common with the simulator"
        elif min(p_ece, p_gap) < ALPHA:
            row["verdict"] = CANNOT
        elif -margin <= row["gap_ci_low"] and row["gap_ci_high"] <= margin and row["p_value"] >= ALPHA:
            row["verdict"] = CAN
        else:
            half = (row["gap_ci_high"] - row["gap_ci_low"]) / 2
            row |= {"verdict": UNDECIDED, "data_needed": max(2, math.ceil((half / margin) ** 2))}
