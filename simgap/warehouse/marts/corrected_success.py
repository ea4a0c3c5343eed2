from collections.abc import Iterator

import numpy as np

from simgap.episode.frames import GROUP, SERIES, Row
from simgap.episode.participants import TOO_FEW
from simgap.stats.calibration import LEVELS
from simgap.stats.correction import corrected_success
from simgap.stats.intervals import MIN_TASKS, Array, wilson
from simgap.study.settings import Study
from simgap.study.task_selection import TaskSelection
from simgap.warehouse.keys import FromBatches, PerGroup, PerSimulator, WithPeople
from simgap.warehouse.marts.common import spread
from simgap.warehouse.marts.evidence import draw_of
from simgap.warehouse.marts.panel import Group, Panel, Runs, merged
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import column, count, high, label, low, number, rate

# A smaller gain in effective sample size is within the luck of fitting λ: this much, or this over the tasks.
MIN_GAIN, LUCK = 0.1, 4
NOT_DRAWN = "it holds only if people's tasks were a random draw, and none is on record"


class CorrectedSuccess(
    PerSimulator, PerGroup, FromBatches, WithPeople, name="marts.corrected_success", grain=[*SERIES, *GROUP]
):
    """One row per benchmark, agent, simulator and group: what people would score over all the simulator's tasks.
    Each task counts once, and every rate here is for exactly those tasks."""

    all_tasks: int = count("Tasks that the simulator has.")
    simulated_episodes: int = count("Its scored episodes.")
    corrected_rate: float = rate("The prediction-powered estimate of success with people like these.")
    ci_low: float = low("corrected_rate")
    ci_high: float = high("corrected_rate")
    human_rate: float = rate("The estimate of the same from people's episodes alone.")
    human_ci_low: float = low("human_rate")
    human_ci_high: float = high("human_rate")
    simulated_rate: float = rate("The simulator's own success. Its interval allows for trials, and not for its bias.")
    simulated_ci_low: float = low("simulated_rate")
    simulated_ci_high: float = high("simulated_rate")
    simulator_weight: float = rate("λ: how much of the simulator's difference between all tasks and people's is added.")
    weighted_by_level: bool = column("People's tasks were picked by level, so each stands for its level's tasks.")
    effective_episodes: float = count(
        "People alone need this many to be as precise, with tasks and people growing in step.", null=True
    )
    episodes_gained: float = number("`effective_episodes` − `human_episodes`. It can be negative.")
    gains: bool = column("The simulator adds more to the effective episodes than luck would.", null=True)
    no_gain_because: str = label("Why it does not.")
    caveat: str = label("Why people's tasks may not stand for all tasks. The summary then gives no estimate.")


@mart(CorrectedSuccess, from_outcomes=True)
def rows(panels: list[Panel], plan: TaskSelection | None, study: Study) -> Iterator[Row]:
    for panel in panels:
        for runs in panel.simulators.values() if panel.groups else ():
            frame, _, strata = draw_of(panel, runs, plan, study.analysis)
            common = panel.key | runs.source | _simulator_only(runs)
            common |= {"simulator": runs.name, "weighted_by_level": strata is not None}
            was_done = np.bincount(panel.groups[0].people.task, minlength=len(frame)) > 0
            if not (frame | was_done)[runs.has].all():
                common["caveat"] = NOT_DRAWN
            for group in panel.as_evidence_on(runs).groups:
                if runs.has[group.people.task].any():
                    yield common | group.key | merged(runs.source, group.marks) | _estimate(group, runs, strata)


def _simulator_only(runs: Runs) -> Row:
    rate, episodes = runs.rate[runs.has], runs.episodes[runs.has]
    # A single trial shows no spread of its own, so it gets the most that there can be.
    mean = float(rate.mean())
    noise = np.where(episodes > 1, rate * (1 - rate) / np.maximum(episodes - 1, 1), mean * (1 - mean))
    variance = noise.sum() / len(rate) ** 2
    effective = mean * (1 - mean) / variance if variance > 1e-15 else episodes.sum()
    row = {"all_tasks": len(rate), "simulated_episodes": int(episodes.sum())}
    return row | spread(wilson(mean, effective), "simulated_rate", "simulated_")


def _estimate(group: Group, runs: Runs, strata: Array | None) -> Row:
    people = group.people.where(runs.has[group.people.task])
    row = people.sizes()
    if group.too_small(people):
        return row | {"reason": TOO_FEW}
    if strata is not None and (missed := set(strata[runs.has].tolist()) - set(strata[people.task].tolist())):
        what = "tasks outside the plan" if min(missed) < 0 else f"level {min(missed) / (LEVELS - 1):.0%}"
        return row | {"reason": f"weighting by level needs people at every level, and none did {what}"}
    index = np.cumsum(runs.has) - 1
    found = corrected_success(
        people.success,
        index[people.task],
        people.person,
        runs.rate[runs.has],
        None if strata is None else strata[runs.has],
    )
    if found is None:
        return row | {"reason": f"needs {MIN_TASKS} tasks and 2 people in common with the simulator"}
    row |= spread(found.corrected, "corrected_rate") | spread(found.people_only, "human_rate", "human_")
    row |= {
        "simulator_weight": found.weight,
        "effective_episodes": people.episodes * found.efficiency,
        "episodes_gained": people.episodes * (found.efficiency - 1),
        "gains": found.efficiency >= 1 + max(MIN_GAIN, LUCK / row["tasks"]),
    }
    if row["tasks"] == runs.has.sum():
        row["no_gain_because"] = "people did every task that the simulator did"
    elif not row["gains"]:
        row["no_gain_because"] = "the simulator's task rates add too little to " + (
            "what people's show" if strata is None else "the weighting by level"
        )
    return row
