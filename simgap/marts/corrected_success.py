from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc

from simgap.marts.facts import TOO_FEW, Facts, Row, spread
from simgap.marts.panel import Group, Panel, Runs, merged, panels
from simgap.stats.calibration import LEVELS, level_of
from simgap.stats.correction import corrected_success
from simgap.stats.intervals import MIN_TASKS, Array, wilson

# A smaller gain in effective sample size is within the luck of fitting λ: this much, or this over the tasks.
MIN_GAIN, LUCK = 0.1, 4
# People's tasks are taken to be the plan's when this share of their episodes is.
ON_PLAN = 0.9


def rows(facts: Facts) -> Iterator[Row]:
    for panel in facts.once(panels):
        for runs in panel.simulators.values() if panel.groups else ():
            strata = _strata(facts, panel, runs)
            shared = panel.key | runs.source | _simulator_only(runs)
            shared |= {"simulator": runs.name, "weighted_by_level": strata is not None}
            if strata is None and facts.study.analysis.weight_by_level is None:
                shared["caveat"] = _doubt(panel, runs)
            for group in panel.groups:
                if runs.has[group.people.task].any():
                    yield shared | group.key | merged(runs.source, group.marks) | _estimate(group, runs, strata)


def _strata(facts: Facts, panel: Panel, runs: Runs) -> Array | None:
    """By task: the levels that people's tasks were picked by, or None if they count as a random draw."""
    plan, asked = facts.plan, facts.study.analysis.weight_by_level
    on_plan = np.isin(panel.task_ids, plan.tasks if plan else [])[panel.groups[0].people.task].mean() >= ON_PLAN
    if asked is not False and plan and plan.benchmark == panel.key["benchmark"] and on_plan:
        return np.array([round(plan.levels.get(task_id, -1) * (LEVELS - 1)) for task_id in panel.task_ids])
    if not asked:
        return None
    ruler = panel.reference or runs
    return np.where(ruler.has, level_of(ruler.successes, np.maximum(ruler.episodes, 1)), -1)


def _doubt(panel: Panel, runs: Runs) -> str | None:
    """Whether people's tasks are spread over levels as no random draw would be."""
    levels = level_of(runs.successes, np.maximum(runs.episodes, 1))
    done = [task for task in np.unique(panel.groups[0].people.task) if runs.has[task]]
    sizes, drawn = np.bincount(levels[runs.has], minlength=LEVELS), np.bincount(levels[done], minlength=LEVELS)
    share = len(done) / sizes.sum()
    if not 0 < share < 1 or np.count_nonzero(sizes) < 2:
        return None
    expected = share * sizes[sizes > 0]
    misfit = ((drawn[sizes > 0] - expected) ** 2 / expected).sum() / (1 - share)
    if chdtrc(len(expected) - 1, misfit) >= 0.01:
        return None
    return "people's tasks do not look like a random draw. If they were picked by level, set analysis.weight_by_level"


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
