"""Whether the order of agents survives a change of user."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from simgap.episode.frames import Row
from simgap.episode.participants import MIN_GROUP
from simgap.stats.intervals import MIN_TASKS, Array
from simgap.stats.robustness import between_people, compare_rankings
from simgap.warehouse.keys import Explained, PerBenchmark, WithTrustFlag
from simgap.warehouse.marts.panel import Panel, People, merged
from simgap.warehouse.marts.robustness import on_common_tasks
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import column, count, label, signed

VERDICTS = HOLDS, CHANGES, UNDECIDED = "holds", "changes", "undecided"


class _Rates(NamedTuple):
    rate: Array
    has: Array
    marks: Row
    people: People | None = None
    drift: float = 0.0


class Rankings(
    PerBenchmark,
    WithTrustFlag,
    Explained,
    name="marts.rankings",
    grain=["benchmark", "simulator", "other_kind", "other_simulator"],
):
    """One row per benchmark, simulator and other user that share two agents or more: whether they put the agents in
    the same order, on tasks like those that all of them have."""

    simulator: str = column("The simulator's name.")
    other_kind: str = column("The other user: `human` or `simulated`.", isin=["human", "simulated"])
    other_simulator: str = label("The other simulator. Null for people.")
    agents: int = count("Agents compared.")
    tasks: int = count("Tasks that both users did with each.")
    ranking: list[str] = label("The agents by success with this simulator, best first.")
    other_ranking: list[str] = label("The same with the other user.")
    kendall_tau: float = signed("Kendall's τ-b between the two, as observed.")
    pairs: int = count("Pairs of agents.", null=True)
    agreed_beyond_noise: int = count("Pairs that both users order alike, each by more than noise.", null=True)
    reversed: int = count("Pairs that they order differently.", null=True)
    reversed_beyond_noise: int = count("Those where each user's order is beyond noise.", null=True)
    reversals: list[str] = label("Those pairs, as this simulator orders them.")
    verdict: str = label("`holds` if every pair agrees beyond noise; `changes` if any is reversed beyond it.", VERDICTS)


@mart(Rankings, from_outcomes=True)
def rows(panels: list[Panel]) -> Iterator[Row]:
    for benchmark, grouped in groupby(panels, lambda panel: panel.key["benchmark"]):
        of_benchmark = list(grouped)
        ways = (0, -1) if any(len(panel.readings) > 1 for panel in of_benchmark) else (0,)
        # With errors left out, and with them as failures.
        users, *_ = readings = [_by_user([panel.readings[way] for panel in of_benchmark]) for way in ways]
        for simulator in sorted(user for user in users if user is not None):
            ours = readings
            if simulator in of_benchmark[0].tuned:
                ours = [_by_user([p.readings[way].with_only(p.is_unseen) for p in of_benchmark]) for way in ways]
            for other, theirs in ours[0].items():
                if other != simulator and len(users[simulator].keys() & theirs.keys()) > 1:
                    key = {"benchmark": benchmark, "simulator": simulator, "other_simulator": other}
                    key["other_kind"] = "human" if other is None else "simulated"
                    yield key | _in_both(*(_compared(one[simulator], one[other]) for one in ours))


def _by_user(panels: list[Panel]) -> dict[str | None, dict[str, _Rates]]:
    users: dict[str | None, dict[str, _Rates]] = {}
    for panel in panels:
        for user, rates in _users(panel):
            users.setdefault(user, {})[panel.key["agent"]] = rates
    return users


def _in_both(row: Row, other: Row | None = None) -> Row:
    if other is None or "verdict" not in row or "verdict" not in other:
        return row
    reversals = [pair for pair in row["reversals"] if pair in other["reversals"]]
    holds = row["verdict"] == other["verdict"] == HOLDS and row["ranking"] == other["ranking"]
    verdict = CHANGES if reversals else HOLDS if holds else UNDECIDED
    return row | {
        "agreed_beyond_noise": min(row["agreed_beyond_noise"], other["agreed_beyond_noise"]),
        "reversed_beyond_noise": len(reversals),
        "reversals": reversals,
        "verdict": verdict,
        "reason": None if verdict == row["verdict"] else "the verdict would change if errors count as failures",
    }


def _users(panel: Panel) -> Iterator[tuple[str | None, _Rates]]:
    for _, people, marks, *_ in (group for group in panel.groups[:1] if group.people.size >= MIN_GROUP):
        size = np.bincount(people.task, minlength=len(panel.task_ids))
        yield (
            None,
            _Rates(np.bincount(people.task, people.success, len(size)) / np.maximum(size, 1), size > 0, marks, people),
        )
    yield from (
        (name, _Rates(runs.rate, runs.has, runs.source, None, runs.drift)) for name, runs in panel.simulators.items()
    )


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
    drifts = np.array([[side[name].drift for name in agents] for side in (first, second)])
    found, pairs = compare_rankings(rates[0], rates[1], samples, drifts), len(agents) * (len(agents) - 1) // 2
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
