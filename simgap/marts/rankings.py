"""Whether the order of agents survives a change of user."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from simgap.marts.facts import MIN_GROUP, Facts, Row
from simgap.marts.panel import Panel, People, merged, panels
from simgap.marts.robustness import on_common_tasks
from simgap.stats.intervals import MIN_TASKS, Array
from simgap.stats.robustness import between_people, compare_rankings

VERDICTS = HOLDS, CHANGES, UNDECIDED = "holds", "changes", "undecided"


class _Rates(NamedTuple):
    rate: Array
    has: Array
    marks: Row
    people: People | None = None


def rows(facts: Facts) -> Iterator[Row]:
    for benchmark, of_benchmark in groupby(facts.once(panels), lambda panel: panel.key["benchmark"]):
        users: dict[str | None, dict[str, _Rates]] = {}
        for panel in of_benchmark:
            for user, rates in _users(panel):
                users.setdefault(user, {})[panel.key["agent"]] = rates
        for simulator in sorted(user for user in users if user is not None):
            for other, theirs in users.items():
                if other != simulator and len(users[simulator].keys() & theirs.keys()) > 1:
                    key = {"benchmark": benchmark, "simulator": simulator, "other_simulator": other}
                    key["other_kind"] = "human" if other is None else "simulated"
                    yield key | _compared(users[simulator], theirs)


def _users(panel: Panel) -> Iterator[tuple[str | None, _Rates]]:
    for _, people, marks in (group for group in panel.groups[:1] if group.people.size >= MIN_GROUP):
        size = np.bincount(people.task, minlength=len(panel.task_ids))
        yield (
            None,
            _Rates(np.bincount(people.task, people.success, len(size)) / np.maximum(size, 1), size > 0, marks, people),
        )
    yield from ((name, _Rates(runs.rate, runs.has, runs.source)) for name, runs in panel.simulators.items())


def _compared(first: dict[str, _Rates], second: dict[str, _Rates]) -> Row:
    agents, common = on_common_tasks(
        {name: first[name].has & second[name].has for name in first.keys() & second.keys()}
    )
    row = {"agents": len(agents), "tasks": common.sum()}
    row |= merged(*(side[name].marks for side in (first, second) for name in agents))
    if len(agents) < 2 or common.sum() < MIN_TASKS:
        return row | {"reason": f"needs 2 agents on {MIN_TASKS} tasks that both users did with each"}
    rates = [np.array([side[name].rate[common] for name in agents]) for side in (first, second)]
    samples = [between_people(*p.where(common[p.task])[:3]) for name in agents if (p := second[name].people)]
    found, pairs = compare_rankings(rates[0], rates[1], samples), len(agents) * (len(agents) - 1) // 2
    orders = ([agents[at] for at in np.argsort(-side.mean(axis=1).round(12), kind="stable")] for side in rates)
    settled = found.agreed_beyond_noise == pairs
    return row | {
        **dict(zip(("ranking", "other_ranking"), orders, strict=True)),
        "kendall_tau": found.kendall_tau,
        "pairs": pairs,
        "agreed_beyond_noise": found.agreed_beyond_noise,
        "reversed": len(found.reversed),
        "reversed_beyond_noise": len(found.reversed_beyond_noise),
        "reversals": [f"{agents[a]} > {agents[b]}" for a, b in found.reversed_beyond_noise],
        "verdict": CHANGES if found.reversed_beyond_noise else HOLDS if settled else UNDECIDED,
    }
