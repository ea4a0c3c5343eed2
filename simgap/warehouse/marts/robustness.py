"""How much one agent's success depends on which simulator played the user."""

from collections.abc import Iterator

import numpy as np

from simgap.episode.frames import SERIES, Row
from simgap.stats.intervals import Array, Estimate, clustered_rate
from simgap.stats.robustness import paired_difference, spread_of
from simgap.warehouse.keys import Explained, FromBatches, PerSimulator
from simgap.warehouse.marts.common import in_every_reading, spread
from simgap.warehouse.marts.panel import Panel, Runs, merged
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import count, high, low, rate, signed


def on_common_tasks(has: dict[str, Array]) -> tuple[list[str], Array]:
    """Who is compared, and on which tasks. Whoever would halve the common tasks is left out."""
    order = sorted(has, key=lambda name: (-has[name].sum(), name))
    kept, common = order[:1], has[order[0]]
    for name in order[1:]:
        if 2 * (common & has[name]).sum() >= has[order[0]].sum():
            kept, common = [*kept, name], common & has[name]
    return sorted(kept), common


class Robustness(PerSimulator, FromBatches, Explained, name="marts.robustness", grain=SERIES):
    """One row per benchmark, agent and simulator, on the tasks that the agent's simulators share. Each task counts
    once, and intervals are for tasks like these. `marts.rankings` compares the order of agents."""

    simulators: int = count("Simulators compared.", null=True)
    tasks: int = count("Tasks that they all have.", null=True)
    episodes: int = count("This simulator's scored episodes on them.", null=True)
    success_rate: float = rate("The mean over tasks of its success.")
    ci_low: float = low("success_rate")
    ci_high: float = high("success_rate")
    run_sd: float = rate("The SD of success between its passes over the tasks, as papers give after ±.")
    nontrivial_tasks: int = count("Those of the tasks that an agent fails by doing nothing.", null=True)
    nontrivial_success_rate: float = rate("Its success on them.")
    nontrivial_ci_low: float = low("nontrivial_success_rate")
    nontrivial_ci_high: float = high("nontrivial_success_rate")
    difference: float = signed("Its success − the mean of the other simulators', paired by task.")
    difference_ci_low: float = low("difference", signed)
    difference_ci_high: float = high("difference", signed)
    spread: float = rate("Highest − lowest success over the simulators. Noise alone makes it positive.")
    spread_ci_low: float = low("spread")
    spread_ci_high: float = high("spread")
    spread_p_value: float = rate("For the hypothesis that every simulator gives the same success.")


@mart(Robustness, from_outcomes=True)
def rows(panels: list[Panel]) -> Iterator[Row]:
    for panel in panels:
        if not panel.simulators:
            continue
        names, common = on_common_tasks({name: runs.has for name, runs in panel.simulators.items()})
        compared = [panel.simulators[name] for name in names]
        rates = np.array([runs.rate[common] for runs in compared])
        episodes = np.array([runs.episodes[common].sum() for runs in compared])
        shared = merged(*(runs.source for runs in compared)) | {"simulators": len(names), "tasks": common.sum()}
        if len(names) > 1:
            sides = (np.array([one.simulators[name].rate[common] for name in names]) for one in panel.readings)
            found = [spread_of(side, episodes, np.array([runs.drift for runs in compared])) for side in sides]
            readings = [spread(one.range, "spread", "spread_") | {"spread_p_value": one.p_value} for one in found]
            shared |= in_every_reading(readings, "", "spread_p_value", "spread_")
        for name, runs in panel.simulators.items():
            row = panel.key | runs.source | {"simulator": name}
            if name not in names:
                yield row | {"reason": "it has under half of the tasks that the other simulators share"}
                continue
            row |= shared | _success(panel, runs, common)
            if len(names) == 1:
                yield row | {"reason": "the agent has no other simulator on these tasks"}
                continue
            at = names.index(name)
            difference = paired_difference(rates[at], np.delete(rates, at, 0).mean(axis=0), episodes.min())
            yield row | spread(difference.estimate(), "difference", "difference_")


def _success(panel: Panel, runs: Runs, common: Array) -> Row:
    def rate_on(tasks: Array) -> Estimate:
        # Each task counts once, but its rate is worth as many episodes as every task has.
        trials = int(runs.episodes[tasks].min()) if tasks.any() else 0
        return clustered_rate(np.repeat(runs.rate[tasks], trials), np.repeat(np.flatnonzero(tasks), trials))

    passes = int(runs.episodes[common].min())
    by_pass = np.diff(runs.running[common, : passes + 1], axis=1).mean(axis=0)
    nontrivial = common & panel.is_nontrivial
    return {
        **spread(rate_on(common), "success_rate"),
        **spread(rate_on(nontrivial), "nontrivial_success_rate", "nontrivial_"),
        "nontrivial_tasks": nontrivial.sum(),
        "episodes": runs.episodes[common].sum(),
        "run_sd": by_pass.std(ddof=1) if passes > 1 else None,
    }
