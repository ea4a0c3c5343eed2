"""`calibration` and `calibration_levels`, which share their draws."""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

import numpy as np

from simgap.episode.frames import GROUP, SERIES, Row
from simgap.episode.participants import TOO_FEW
from simgap.stats.calibration import LEVELS, level_of
from simgap.stats.intervals import ALPHA, Array, clustered_rates, widest
from simgap.stats.waves import Turn
from simgap.study.settings import Study
from simgap.study.task_selection import TaskSelection
from simgap.warehouse.keys import FromBatches, PerGroup, PerSimulator, WithPeople
from simgap.warehouse.marts.common import adjust, spread
from simgap.warehouse.marts.comparison import Comparison, Tests
from simgap.warehouse.marts.cost import EpisodeCosts
from simgap.warehouse.marts.evidence import OTHER_AGENT, Evidence, Evidences, draw_of, turn_of
from simgap.warehouse.marts.hang_ups import HangUps
from simgap.warehouse.marts.panel import Group, Panel, merged
from simgap.warehouse.marts.step import mart, shared
from simgap.warehouse.marts.verdicts import (
    CANNOT,
    TURN_AGAINST,
    UNDECIDED,
    VERDICTS,
    Verdicts,
    verdicts_of,
    with_all_lost_failed,
)
from simgap.warehouse.table import column, count, high, label, low, number, rate, signed

MAY_HAVE_CHANGED = "the agent may have changed while people came, so this level is not tested"
HANGS_UP = "it hangs up at once, so a rate that fits people's is an accident"


class _Pairing(NamedTuple):
    """One group of people against one simulator, on the tasks that both have."""

    group: Group
    row: Row
    levels: list[Row]
    tests: Tests | None = None


class Compared(PerSimulator, PerGroup, FromBatches, WithPeople):
    levels_from: str = column("The simulator whose success on a task sets its level.")
    human_rate: float = rate("People's success. Estimates it on tasks, and for people, like these.")
    simulated_rate: float = rate("The simulator's success, each task weighted by its human episodes.")


class Calibration(Compared, name="marts.calibration", grain=[*SERIES, *GROUP]):
    """One row per benchmark, agent, simulator and group of people, on the tasks that both sides have. It pools the
    simulator's unchanged batches. It leaves out people who met another version of the agent, and those that the
    simulator was tuned on."""

    reason: str = label("Why figures in this row are null, or why a verdict is not what its figures alone would give.")
    simulated_episodes: int = count("The simulator's scored episodes on those tasks.")
    independent_episodes: float = count("What they are worth, with identical conversations counted once.", null=True)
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
    p_value_raw: float = rate("How often a perfect simulator scores this ECE or more.")
    p_value: float = rate(
        "`p_value_raw` after Holm's correction over this simulator's groups. Everyone is one question."
    )
    margin: float = rate("The study's largest gap that does not matter.")
    verdict: str = label(
        "On tasks like these. `can_stand_in`: the gap's interval is within ±`margin`, and ECE is within it or "
        "within noise. `cannot_stand_in`: the gap or ECE is beyond the margin by more than noise. "
        "Otherwise `undecided`.",
        VERDICTS,
    )
    data_needed: int = count("If undecided: it takes at least this many times the tasks and people.", null=True)
    benchmark_verdict: str = label(
        "On this benchmark. `can_stand_in`: `benchmark_gap_bound` is within `margin`, whatever the gap outside "
        "`covered_tasks`. ECE and the other values are as for `verdict`. A rejection is for `covered_tasks`.",
        VERDICTS,
    )
    benchmark_gap: float = signed("Simulated − human success, as the mean over `covered_tasks`.")
    benchmark_gap_ci_low: float = low("benchmark_gap", signed)
    benchmark_gap_ci_high: float = high("benchmark_gap", signed)
    benchmark_gap_bound: float = rate("With 95% confidence, `benchmark_gap` is no wider than this, either way.")
    benchmark_tasks: int = count("Tasks in the benchmark.", null=True)
    covered_tasks: int = count("Those of them that these people did, or that theirs were drawn from.", null=True)
    other_version_episodes: int = count("For everyone: episodes left out for their version of the agent.", null=True)
    human_errors: int = count("These people's episodes that ended in an error.", null=True)
    simulated_errors: int = count("The simulator's episodes that did, on this try or an earlier one.", null=True)
    abandoned_episodes: int = count("Episodes that these people left.", null=True)
    error_tasks: int = count("Tasks on which the simulator has only errors.", null=True)
    people_needed: int = count(
        "If undecided on this benchmark for lack of data: about how many more people would settle it.", null=True
    )
    trials_needed: int = count("And the trials a task that it then takes, on every task.", null=True)
    episodes_needed: int = count("The simulated episodes that those trials add.", null=True)
    cost_to_settle: float = count(
        "Dollars for the model calls of both, at this simulator's costs so far. Null without prices.", null=True
    )


@mart(Calibration, from_outcomes=True)
def rows(pairings: list[_Pairing]) -> Iterator[Row]:
    return (pairing.row for pairing in pairings)


class CalibrationLevels(Compared, name="marts.calibration_levels", grain=[*SERIES, *GROUP, "level"]):
    """One row per row of `marts.calibration` and difficulty level that has human episodes."""

    level: float = rate("The tasks' simulated success rate to the nearest 0.2.")
    task_ids: list[str] = column("Its tasks that people did. Empty for a group, and for too few people.")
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
def pairings(
    panels: list[Panel],
    evidence: Evidences,
    hang_ups: HangUps,
    episode_costs: EpisodeCosts,
    plan: TaskSelection | None,
    study: Study,
) -> Iterator[_Pairing]:
    analysis = study.analysis
    for panel in panels:
        turns: dict[bytes, Turn | None] = {}
        for runs in panel.simulators.values() if panel.groups else ():
            basis = evidence[series := (*panel.key.values(), runs.name)]
            matched = panel.as_evidence_on(runs).with_only(basis.met_it)
            if not matched.groups:
                continue
            everyone, reference = matched.groups[0].people, None if panel.reference is runs else panel.reference
            draw = draw_of(panel, runs, plan, analysis)
            comparison = Comparison(
                basis.outcomes, everyone, reference, panel.all_tasks, draw, analysis.margin, basis.is_watched
            )
            if (who := everyone.person.tobytes()) not in turns:
                turns[who] = turn_of(matched)
            key = panel.key | runs.source | {"simulator": runs.name, "batch": ", ".join(basis.batches)}
            key |= {"levels_from": (reference or runs).name} | merged(runs.source, (reference or runs).source)
            found = [pairing for group in matched.groups if (pairing := _pair(key, comparison, group, panel.task_ids))]
            # Everyone is one question. The groups are many, and share their chance of a false finding.
            for family in (found[:1], found[1:]):
                groups, tests = [one.group for one in family], [one.tests for one in family]
                for pairing, given in zip(family, verdicts_of(comparison, groups, tests, turns[who]), strict=True):
                    if not pairing.tests:
                        continue
                    given = _standing(given, basis, series in hang_ups)
                    pairing.row.update(_verdict_columns(pairing.row, given, analysis.margin))
                    _withhold_levels(pairing.levels, given, turns[who])
                    if given.on_benchmark == UNDECIDED and not given.is_stuck:
                        pairing.row.update(_to_settle(pairing.tests, comparison, episode_costs.get(series)))
            for pairing in found[:1]:
                pairing.row["other_version_episodes"] = np.count_nonzero(~basis.met_it[panel.groups[0].people.person])
            # Without their draws, which would take gigabytes in a large study.
            yield from (pairing._replace(tests=None) for pairing in found)


def _standing(given: Verdicts, basis: Evidence, hangs_up: bool) -> Verdicts:
    if hangs_up:
        return Verdicts(CANNOT, CANNOT, given.p_value, HANGS_UP)
    if basis.doubt == OTHER_AGENT and given.on_benchmark:
        return Verdicts(UNDECIDED, UNDECIDED, given.p_value, OTHER_AGENT, True)
    return given._replace(reason=", and ".join(filter(None, [given.reason, basis.doubt])) or None)


def _withhold_levels(levels: list[Row], given: Verdicts, turn: Turn | None) -> None:
    """A level that is off for people who may have met another agent says nothing of the simulator."""
    may_have_changed = turn and turn.p_value < TURN_AGAINST[CANNOT] and given.on_benchmark != CANNOT
    if doubt := OTHER_AGENT if given.reason == OTHER_AGENT else may_have_changed and MAY_HAVE_CHANGED:
        for level in (level for level in levels if level.get("direction")):
            level |= {"direction": None, "p_value": None, "reason": doubt}


def _pair(key: Row, comparison: Comparison, group: Group, task_ids: list[str]) -> _Pairing | None:
    if (tests := comparison.tests(group.people)) is None:
        return None
    (people, calibration, _, on_benchmark, *_), runs = tests, comparison.trials
    reference, done = comparison.reference or runs, np.unique(people.task)
    key = key | group.key | merged(key, group.marks)
    row = key | people.sizes() | {"simulated_episodes": int(runs.episodes[done].sum())}
    if group.too_small(people):
        return _Pairing(group, row | {"reason": TOO_FEW}, [])

    predicted = runs.rate[people.task]
    level = level_of(reference.successes[people.task], reference.episodes[people.task])
    readings = [tests, *filter(None, [with_all_lost_failed(comparison, group)])]
    row |= {
        **spread(people.rate(), "human_rate", "human_"),
        **spread(widest([one.like_these.estimate() for one in readings]), "signed_gap", "gap_"),
        **spread(widest([one.on_benchmark.gap.estimate() for one in readings]), "benchmark_gap", "benchmark_gap_"),
        **spread(widest([one.calibration.interval(one.like_these) for one in readings]), "ece", "ece_"),
        "benchmark_gap_bound": max(one.bound for one in readings) if on_benchmark.gap.clusters > 1 else None,
        "benchmark_tasks": comparison.all_tasks,
        "covered_tasks": comparison.all_tasks - tests.uncovered.tasks,
        "independent_episodes": float(runs.worth[done].sum()),
        "abandoned_episodes": group.abandoned.episodes,
        "human_errors": group.erred.episodes,
        "simulated_errors": np.count_nonzero(comparison.simulated.erred),
        "error_tasks": int(comparison.only_errors.sum()),
        "simulated_rate": predicted.mean(),
        "human_level_mean": fmean(calibration.human_rates[np.unique(level), 0]),
        "ece_floor": calibration.floor,
        "ece_excess": calibration.ece - calibration.floor,
        "p_value_raw": max(one.calibration.p_value for one in readings),
    }
    by_level = [key | found for found in _levels(group, tests, predicted, level, task_ids)]
    adjust(by_level, "p_value_raw", "p_value")
    for found in by_level:
        # With errors as failures the tasks fall in other levels, so there it is ECE as a whole that must be off.
        if found["p_value"] is not None and readings[1:]:
            found["p_value"] = max(found["p_value"], readings[1].calibration.p_value)
        if found["p_value"] is not None and found["p_value"] < ALPHA:
            found["direction"] = "overestimates" if found["excess_gap"] > 0 else "underestimates"
    return _Pairing(group, row, by_level, tests)


def _levels(group: Group, tests: Tests, predicted: Array, level: Array, task_ids: list[str]) -> Iterator[Row]:
    people = tests.people
    for at, success in clustered_rates(people.success, people.task, people.person, level).items():
        here = people.where(level == at)
        row = here.sizes() | {"level": at / (LEVELS - 1), "weight": here.episodes / people.episodes}
        if group.too_small(here):
            yield row | {"task_ids": [], "reason": TOO_FEW}
            continue
        row["task_ids"] = [task_ids[task] for task in np.unique(here.task)] if group.key["attribute"] == "all" else []
        if test := tests.calibration.at_level(at):
            row |= dict(zip(("expected_human_rate", "expected_low", "expected_high"), test[0], strict=True))
            row |= {"excess_gap": test.excess_gap, "p_value_raw": test.p_value}
        yield row | spread(success, "human_rate") | {"simulated_rate": predicted[level == at].sum() / here.episodes}


def _verdict_columns(row: Row, verdicts: Verdicts, margin: float) -> Row:
    found: Row = {"verdict": verdicts.like_these, "benchmark_verdict": verdicts.on_benchmark, "margin": margin}
    found |= {"p_value": max(verdicts.p_value or 0, row["p_value_raw"]), "reason": verdicts.reason}
    if verdicts.like_these == UNDECIDED:
        half = (row["gap_ci_high"] - row["gap_ci_low"]) / 2
        found["data_needed"] = max(2, math.ceil((half / margin) ** 2))
    return found


def _to_settle(tests: Tests, comparison: Comparison, costs: dict[str, float | None] | None) -> Row:
    people, trials = tests.on_benchmark.to_settle(comparison.margin)
    episodes = trials * comparison.all_tasks - int(np.minimum(comparison.trials.episodes, trials).sum())
    row: Row = {"people_needed": people, "trials_needed": trials, "episodes_needed": episodes}
    agent, user = ((costs or {}).get(role) for role in ("agent", "user"))
    if agent is not None and user is not None:
        of_a_person = agent * tests.people.episodes / tests.people.size
        row["cost_to_settle"] = episodes * (agent + user) + people * of_a_person
    return row
