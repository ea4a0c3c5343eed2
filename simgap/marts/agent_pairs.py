"""Two agents with the same user: which is better."""

from collections.abc import Iterator
from itertools import combinations

import polars as pl

from simgap.marts.common import marks, spread
from simgap.marts.step import mart
from simgap.stats.agent_difference import AgentDifference, Outcomes, agent_difference
from simgap.warehouse.frames import USER, Row, each
from simgap.warehouse.keys import Explained, PerUser, WithTrustFlag
from simgap.warehouse.table import column, count, high, low, rate, signed

# A task counts as fixed or broken when its success rate moves by this much.
MOVED = 0.5


class AgentPairs(PerUser, WithTrustFlag, Explained, name="marts.agent_pairs", grain=[*USER, "other_agent"]):
    """One row per benchmark, ordered pair of agents, and user that both met: how their success differs on the tasks
    that both have. `simgap compare` gives the same figures."""

    other_agent: str = column("The agent that it is compared with.")
    tasks: int = count("Tasks that both have a scored episode of.", null=True)
    success_rate: float = rate("The agent's success on those tasks, each counted once.")
    other_success_rate: float = rate("The other's.")
    difference: float = signed("`success_rate` − `other_success_rate`. Estimates it on tasks, and people, like these.")
    ci_low: float = low("difference", signed)
    ci_high: float = high("difference", signed)
    p_value: float = rate("For the hypothesis that `difference` is 0. Not adjusted across rows.")
    tasks_better: int = count("Tasks on which its success is higher by 50 points or more.", null=True)
    tasks_worse: int = count("Tasks on which it is lower by as much.", null=True)


@mart(AgentPairs, from_outcomes=True)
def rows(comparable: pl.DataFrame) -> Iterator[Row]:
    columns = (*USER, "success", "task", "person", "is_synthetic", "reward_trusted")
    for user, episodes in each(comparable.select(columns), "benchmark", "user_kind", "simulator"):
        agents = [(key["agent"], outcomes_of(part), marks(part)) for key, part in each(episodes, "agent")]
        for (first, ours, our_marks), (second, theirs, their_marks) in combinations(agents, 2):
            key = user | {name: value or their_marks[name] for name, value in our_marks.items()}
            found = agent_difference(ours, theirs)
            yield key | {"agent": first, "other_agent": second} | figures(found)
            yield key | {"agent": second, "other_agent": first} | figures(found and _mirrored(found))


def outcomes_of(episodes: pl.DataFrame) -> Outcomes:
    """Of one agent with one user."""
    person = episodes["person"].to_numpy() if episodes["user_kind"].first() == "human" else None
    return Outcomes(episodes["success"].cast(pl.Float64).to_numpy(), episodes["task"].to_numpy(), person)


def figures(found: AgentDifference | None) -> Row:
    if found is None:
        return {"reason": "needs 2 tasks that both agents have, and with people, 2 people"}
    moved = (found.rates - found.other_rates).round(9)
    return spread(found.difference.estimate(), "difference") | {
        "tasks": len(found.tasks),
        "success_rate": float(found.rates.mean()),
        "other_success_rate": float(found.other_rates.mean()),
        "p_value": found.difference.p_value(),
        "tasks_better": int((moved >= MOVED).sum()),
        "tasks_worse": int((moved <= -MOVED).sum()),
    }


def _mirrored(found: AgentDifference) -> AgentDifference:
    difference = found.difference._replace(value=0.0 - found.difference.value)
    return AgentDifference(difference, found.tasks, found.other_rates, found.rates)
