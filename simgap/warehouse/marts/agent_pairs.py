"""Two agents with the same user: which is better."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import polars as pl

from simgap.episode.frames import SERIES, USER, Row, each, is_scored
from simgap.stats.agent_difference import AgentDifference, agent_difference, moved_tasks
from simgap.stats.drift import Drift
from simgap.stats.trials import Outcomes
from simgap.study.settings import Study
from simgap.warehouse.keys import Explained, PerUser, WithTrustFlag
from simgap.warehouse.marts.common import adjust, marks, spread
from simgap.warehouse.marts.panel import merged
from simgap.warehouse.marts.sides import (
    OUTCOME,
    are_other_simulators,
    looks_of,
    outcomes_of,
    unreached,
    user_versions,
    was_tried,
)
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import column, count, high, label, low, rate, signed

OTHER_SIMULATOR: Row = {
    "reason": "the simulator changed between the two agents' batches",
    "verdict": "undecided",
    **dict.fromkeys(("p_value_raw", "p_value", "like_these_p_value_raw", "like_these_p_value")),
}


class AgentPairs(PerUser, WithTrustFlag, Explained, name="marts.agent_pairs", grain=[*USER, "other_agent"]):
    """One row per benchmark, ordered pair of agents, and user that both met: how their success differs on the tasks
    that both have, in the batches that the marts use. Intervals and p hold whether errors are left out or count as
    failures, and allow for a run that stopped early. `simgap compare` works them out in the same way."""

    other_agent: str = column("The agent that it is compared with.")
    tasks: int = count("Tasks that both have a scored episode of.", null=True)
    errors: int = count("The agent's episodes that erred, on this try or an earlier one, or that a person left.")
    other_errors: int = count("The other's.")
    success_rate: float = rate("The agent's success on those tasks, each counted once, with errors left out.")
    other_success_rate: float = rate("The other's.")
    difference: float = signed("`success_rate` − `other_success_rate`. Estimates it on this benchmark's own tasks.")
    difference_with_errors: float = signed("The same with both sides' errors counted as failures.")
    ci_low: float = low("difference", signed)
    ci_high: float = high("difference", signed)
    p_value_raw: float = rate("For the hypothesis that `difference` is 0.")
    p_value: float = rate("`p_value_raw` after Holm's correction over the users that these two agents both met.")
    verdict: str = label(
        "What the agent is, beside the other. `same` is shown to be within the study's `margin`.",
        ["better", "worse", "same", "undecided"],
    )
    like_these_ci_low: float = signed("Lower end of the 95% interval for `difference` on other tasks like these.")
    like_these_ci_high: float = signed("Its upper end.")
    like_these_p_value_raw: float = rate("`p_value_raw` for other tasks like these.")
    like_these_p_value: float = rate("The same, corrected as `p_value` is.")
    tasks_better: int = count("Tasks on which its success is higher by 50 points or more.", null=True)
    tasks_worse: int = count("Tasks on which it is lower by as much, or that it can no longer finish.", null=True)


@mart(AgentPairs, from_outcomes=True)
def rows(
    current: pl.DataFrame, batches: pl.DataFrame, drifts: dict[tuple[str, ...], Drift], study: Study
) -> Iterator[Row]:
    columns = dict.fromkeys((*USER, *OUTCOME, "task", "person", "user_version", "is_synthetic", "reward_trusted"))
    tried = current.filter(was_tried).select(*columns).filter(is_scored.any().over(USER))
    used = batches.filter("in_marts", pl.col("looks").is_not_null()).partition_by(SERIES, as_dict=True)
    families = defaultdict[tuple[str, ...], list[tuple[Row, AgentDifference | None]]](list)
    for user, episodes in each(tried, "benchmark", "user_kind", "simulator"):
        agents = {key["agent"]: part for key, part in each(episodes, "agent")}
        if len(agents) < 2:
            continue
        facts = {name: (outcomes_of(part), user_versions(part), marks(part)) for name, part in agents.items()}
        for first, second in combinations(agents, 2):
            (ours, our_versions, our_marks), (theirs, their_versions, their_marks) = facts[first], facts[second]
            key = user | merged(our_marks, their_marks)
            series = [(user["benchmark"], agent, user["simulator"]) for agent in (first, second)]
            played = [used[one] for one in series if one in used]
            drift = max((drifts[one] for one in series if one in drifts), key=lambda one: one.variance, default=None)
            found = agent_difference(ours, theirs, looks_of(*played), len(unreached(*played)), drift)
            doubt = OTHER_SIMULATOR if found and are_other_simulators(our_versions, their_versions) else {}
            for pair, sides, difference in (
                ((first, second), (ours, theirs), found),
                ((second, first), (theirs, ours), found and found.mirrored()),
            ):
                names = dict(zip(("agent", "other_agent"), pair, strict=True))
                row = key | names | _figures(difference, *sides) | doubt
                families[user["benchmark"], *pair].append((row, None if doubt else difference))
    for family in families.values():
        for name in ("p_value", "like_these_p_value"):
            adjust([row for row, _ in family], f"{name}_raw", name)
        for row, tested in family:
            yield row | ({"verdict": tested.verdict(study.analysis.margin, row["p_value"])} if tested else {})


def _figures(found: AgentDifference | None, ours: Outcomes, theirs: Outcomes) -> Row:
    row: Row = {"errors": np.count_nonzero(ours.erred), "other_errors": np.count_nonzero(theirs.erred)}
    if found is None:
        return row | {"reason": "needs 2 tasks that both agents have, and with people, 2 people"}
    like_these, (fixed, broken) = found.on_tasks_like_these(), moved_tasks(ours, theirs)
    _, lowest, highest = like_these.estimate()
    return row | {
        **spread(found.estimate(), "difference"),
        "tasks": len(found.scored.tasks),
        "success_rate": float(found.scored.ours.rate.mean()),
        "other_success_rate": float(found.scored.theirs.rate.mean()),
        "difference_with_errors": found.with_errors_failed.on_these.value,
        "p_value_raw": found.p_value,
        "like_these_ci_low": lowest,
        "like_these_ci_high": highest,
        "like_these_p_value_raw": like_these.p_value,
        "tasks_better": len(fixed),
        "tasks_worse": len(broken),
    }
