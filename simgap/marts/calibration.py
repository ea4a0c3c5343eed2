"""`calibration` and `calibration_levels`, which share their draws."""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

import numpy as np

from simgap.marts.common import TOO_FEW, adjust, spread
from simgap.marts.panel import Group, Panel, People, Runs, merged
from simgap.marts.step import mart, shared
from simgap.stats.calibration import LEVELS, calibrate, level_of, signed_gap
from simgap.stats.calibration import Calibration as Calibrated
from simgap.stats.holm import holm
from simgap.stats.intervals import ALPHA, MIN_TASKS, Array, Difference, clustered_rates
from simgap.study.settings import Study
from simgap.warehouse.frames import GROUP, SERIES, Row
from simgap.warehouse.keys import FromBatches, PerGroup, PerSimulator, WithPeople
from simgap.warehouse.table import column, count, high, label, low, number, rate, signed

VERDICTS = CAN, CANNOT, UNDECIDED = "can_stand_in", "cannot_stand_in", "undecided"


class _Pairing(NamedTuple):
    """One group of people against one simulator, on the tasks that both have."""

    row: Row
    levels: list[Row]
    gap: Difference | None = None


class Compared(PerSimulator, PerGroup, FromBatches, WithPeople):
    levels_from: str = column("The simulator whose success on a task sets its level.")
    human_rate: float = rate("People's success. Estimates it on tasks, and for people, like these.")
    simulated_rate: float = rate("The simulator's success, each task weighted by its human episodes.")


class Calibration(Compared, name="marts.calibration", grain=[*SERIES, *GROUP]):
    """One row per benchmark, agent, simulator and group of people, on the tasks that both sides have."""

    simulated_episodes: int = count("The simulator's scored episodes on those tasks.")
    human_ci_low: float = low("human_rate")
    human_ci_high: float = high("human_rate")
    human_level_mean: float = rate("People's success as the unweighted mean over difficulty levels.")
    signed_gap: float = signed("Simulated − human success, on tasks and for people like these.")
    gap_ci_low: float = low("signed_gap", signed)
    gap_ci_high: float = high("signed_gap", signed)
    ece: float = rate("Mean |human − simulated| success over levels, weighted by human episodes.")
    ece_ci_low: float = rate("Lower end of the 95% interval for the ECE that unlimited episodes would give here.")
    ece_ci_high: float = rate("Its upper end. `ece` includes noise, so it lies towards this end.")
    ece_floor: float = rate("The mean ECE that a perfect simulator would score on these same counts.")
    ece_excess: float = signed("`ece` − `ece_floor`. It can be negative, and is not an effect size.")
    p_value: float = rate("How often a perfect simulator scores this ECE or more. Not adjusted across rows.")
    p_value_adjusted: float = rate("For a group, `p_value` after Holm's correction over this simulator's groups.")
    margin: float = rate("The study's largest gap that does not matter.")
    verdict: str = label(
        "`can_stand_in`: the gap's interval is within ±`margin` and no miscalibration is found. `cannot_stand_in`: "
        "the gap is beyond the margin, or ECE beyond its floor, by more than noise. Otherwise `undecided`.",
        VERDICTS,
    )
    data_needed: int = count("If undecided: it takes at least this many times the tasks and people.", null=True)


@mart(Calibration, from_outcomes=True)
def rows(pairings: list[_Pairing]) -> Iterator[Row]:
    return (pairing.row for pairing in pairings)


class CalibrationLevels(Compared, name="marts.calibration_levels", grain=[*SERIES, *GROUP, "level"]):
    """One row per row of `marts.calibration` and difficulty level that has human episodes."""

    level: float = rate("The tasks' simulated success rate to the nearest 0.2.")
    weight: float = rate("The level's share of the human episodes.")
    ci_low: float = low("human_rate")
    ci_high: float = high("human_rate")
    expected_human_rate: float = rate("The `human_rate` that a perfect simulator would leave at this level.")
    expected_low: float = rate("With a perfect simulator, `human_rate` is below this 2.5% of the time.")
    expected_high: float = rate("With a perfect simulator, `human_rate` is above this 2.5% of the time.")
    excess_gap: float = number("Simulated − human success, less what a perfect simulator would show at this level.")
    p_value_raw: float = rate("How often a perfect simulator's gap at this level is as far out.")
    p_value: float = rate("`p_value_raw` after Holm's correction over this group's levels.")
    direction: str = label(
        "What the simulator does to people's success here, where that is beyond noise.",
        ["overestimates", "underestimates"],
    )


@mart(CalibrationLevels, from_outcomes=True)
def level_rows(pairings: list[_Pairing]) -> Iterator[Row]:
    return (row for pairing in pairings for row in pairing.levels)


@shared
def pairings(panels: list[Panel], study: Study) -> Iterator[_Pairing]:
    for panel in panels:
        for runs in panel.simulators.values():
            found = [pairing for group in panel.groups if (pairing := _pair(panel, runs, group))]
            # Everyone is one question. The groups are many, and share their chance of a false finding.
            for family in (found[:1], found[1:]):
                _give_verdicts(family, study.analysis.margin)
            yield from found


def _pair(panel: Panel, runs: Runs, group: Group) -> _Pairing | None:
    reference = panel.reference or runs
    people = group.people.where((runs.has & reference.has)[group.people.task])
    if not people.episodes:
        return None
    done, counts = people.against(runs.successes, runs.episodes)
    key = panel.key | group.key | runs.source | merged(runs.source, reference.source, group.marks)
    key |= {"simulator": runs.name, "levels_from": reference.name}
    simulated = int(counts.simulated_episodes.sum())
    row = key | people.sizes() | {"simulated_episodes": simulated}
    if group.too_small(people):
        return _Pairing(row | {"reason": TOO_FEW}, [])

    levels = level_of(reference.successes, np.maximum(reference.episodes, 1))
    calibration = calibrate(counts, None if reference is runs else levels[done])
    predicted, level = runs.rate[people.task], levels[people.task]
    gap = signed_gap(people.success, predicted, people.task, people.person, simulated)
    row |= {
        **spread(people.rate(), "human_rate", "human_"),
        **spread(gap.estimate(), "signed_gap", "gap_"),
        **spread(calibration.interval(gap), "ece", "ece_"),
        "simulated_rate": predicted.mean(),
        "human_level_mean": fmean(calibration.human_rates[np.unique(level), 0]),
        "ece_floor": calibration.floor,
        "ece_excess": calibration.ece - calibration.floor,
        "p_value": calibration.p_value,
    }
    by_level = [key | found for found in _levels(group, people, predicted, level, calibration)]
    adjust(by_level, "p_value_raw", "p_value")
    for found in by_level:
        if found["p_value"] is not None and found["p_value"] < ALPHA:
            found["direction"] = "overestimates" if found["excess_gap"] > 0 else "underestimates"
    return _Pairing(row, by_level, gap)


def _levels(group: Group, people: People, predicted: Array, level: Array, calibration: Calibrated) -> Iterator[Row]:
    for at, success in clustered_rates(people.success, people.task, people.person, level).items():
        here = people.where(level == at)
        row = here.sizes() | {"level": at / (LEVELS - 1), "weight": here.episodes / people.episodes}
        if group.too_small(here):
            yield row | {"reason": TOO_FEW}
            continue
        if test := calibration.at_level(at):
            row |= dict(zip(("expected_human_rate", "expected_low", "expected_high"), test[0], strict=True))
            row |= {"excess_gap": test.excess_gap, "p_value_raw": test.p_value}
        yield row | spread(success, "human_rate") | {"simulated_rate": predicted[level == at].sum() / here.episodes}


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
