"""`robustness` and `simulator_pairs`: one agent under several simulators."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from simgap.marts.facts import Facts, Row, adjust, spread
from simgap.marts.panel import Panel, Runs, merged, panels
from simgap.stats.calibration import ece_of, level_of
from simgap.stats.closeness import closeness
from simgap.stats.intervals import ALPHA, MIN_TASKS, Array, Estimate, clustered_rate
from simgap.stats.robustness import paired_difference, spread_of


def on_common_tasks(has: dict[str, Array]) -> tuple[list[str], Array]:
    """Who is compared, and on which tasks. Whoever would halve the common tasks is left out."""
    order = sorted(has, key=lambda name: (-has[name].sum(), name))
    kept, common = order[:1], has[order[0]]
    for name in order[1:]:
        if 2 * (common & has[name]).sum() >= has[order[0]].sum():
            kept, common = [*kept, name], common & has[name]
    return sorted(kept), common


def rows(facts: Facts) -> Iterator[Row]:
    for panel in facts.once(panels):
        if not panel.simulators:
            continue
        names, common = on_common_tasks({name: runs.has for name, runs in panel.simulators.items()})
        compared = [panel.simulators[name] for name in names]
        rates = np.array([runs.rate[common] for runs in compared])
        episodes = np.array([runs.episodes[common].sum() for runs in compared])
        shared = merged(*(runs.source for runs in compared)) | {"simulators": len(names), "tasks": common.sum()}
        if len(names) > 1:
            found = spread_of(rates, episodes)
            shared |= spread(found.range, "spread", "spread_") | {"spread_p_value": found.p_value}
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


def pair_rows(facts: Facts) -> Iterator[Row]:
    for panel in facts.once(panels):
        pairs = list(combinations(panel.simulators.values(), 2))
        found = [_pair(panel, *pair) for pair in pairs]
        adjust(found, "p_value_raw", "p_value")
        adjust(found, "closeness_p_value_raw", "closeness_p_value")
        for (first, second), row in zip(pairs, found, strict=True):
            if row["closeness_p_value"] is not None and row["closeness_p_value"] < ALPHA:
                row["closer"] = first.name if row["brier_difference"] < 0 else second.name
            row |= panel.key | merged(first.source, second.source, *(group.marks for group in panel.groups[:1]))
            yield row | {"simulator": first.name, "other_simulator": second.name}
            yield _mirrored(row) | {"simulator": second.name, "other_simulator": first.name}


def _success(panel: Panel, runs: Runs, common: Array) -> Row:
    def rate_on(tasks: Array) -> Estimate:
        # Each task counts once, but its rate is worth as many episodes as every task has.
        trials = int(runs.episodes[tasks].min()) if tasks.any() else 0
        return clustered_rate(np.repeat(runs.rate[tasks], trials), np.repeat(np.flatnonzero(tasks), trials))

    passes = int(runs.episodes[common].min())
    by_pass = np.diff(runs.running[common, : passes + 1], axis=1).mean(axis=0)
    demanding = common & panel.is_demanding
    return {
        **spread(rate_on(common), "success_rate"),
        **spread(rate_on(demanding), "nontrivial_success_rate", "nontrivial_"),
        "nontrivial_tasks": demanding.sum(),
        "episodes": runs.episodes[common].sum(),
        "run_sd": by_pass.std(ddof=1) if passes > 1 else None,
    }


def _pair(panel: Panel, first: Runs, second: Runs) -> Row:
    common = first.has & second.has
    row: Row = {"tasks": common.sum()}
    if not common.any():
        return row | {"reason": "no task in common"}
    trials = np.minimum(first.episodes, second.episodes)
    difference = paired_difference(first.rate[common], second.rate[common], trials.sum())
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
    for column, runs in (("ece", first), ("other_ece", second)):
        done, counts = people.against(runs.first(trials), trials)
        row[column] = ece_of(
            counts, level_of(reference.successes[done], reference.episodes[done]) if reference else None
        )
    counts_of = ((runs.successes, runs.episodes) for runs in (first, second))
    found = closeness(people.success, people.task, people.person, *counts_of)
    return row | spread(found.estimate(), "brier_difference", "brier_") | {"closeness_p_value_raw": found.p_value()}


def _mirrored(row: Row) -> Row:
    mirrored = row | {"ece": row.get("other_ece"), "other_ece": row.get("ece")}
    for name, prefix in (("difference", ""), ("brier_difference", "brier_")):
        ends = (row.get(column) for column in (name, f"{prefix}ci_high", f"{prefix}ci_low"))
        mirrored |= spread(Estimate(*(None if value is None else 0.0 - value for value in ends)), name, prefix)
    return mirrored
