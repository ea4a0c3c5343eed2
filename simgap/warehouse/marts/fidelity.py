"""Whether the user kept to their instruction, whatever the reward: by the judge (UFS), and by free checks."""

from collections.abc import Iterator
from itertools import chain, groupby
from operator import itemgetter

import numpy as np
import polars as pl

from simgap.episode.frames import AGENT, USER, Row, each, is_scored
from simgap.scoring.judge.criteria import FAMILIES
from simgap.scoring.judge.questions import MET, VIOLATED
from simgap.stats.disparity import compare_groups, in_both
from simgap.study.settings import Study
from simgap.warehouse.keys import Explained, FromBatches, PerUser
from simgap.warehouse.marts.common import ALL, WHO, provenance, rate_of, spread
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import column, count, high, low, number, rate, signed

MEASURES = UFS, RULE_CHECKS = "ufs", "rule_checks"
# The column of `core.episodes` that stands in for each family without a judge.
CHECKS = {
    "premature_disclosure": "volunteered_identity",
    "groundedness": "invented_identifier",
    "goal_deviation": "confirmed_and_stopped",
}
MIN_EPISODES = 5
# The share of its episodes that must be fully judged, for a simulator to be held against the threshold.
MOSTLY = 0.5


class Fidelity(PerUser, FromBatches, Explained, name="marts.fidelity", grain=[*USER, "measure", "family"]):
    """One row per benchmark, agent, user, measure and family: whether the user kept to their instruction, whatever the
    reward. Rates are over the user's own tasks, and are for tasks and people like these."""

    measure: str = column("`ufs` by the judge; or `rule_checks`, which are free and are not UFS.", isin=MEASURES)
    family: str = column("A family of criteria, or `all`.", isin=[*FAMILIES, "all"])
    episodes: int = count("Episodes with a known outcome on a criterion or check that applies.")
    without_verdict: int = count("Episodes left out, pass or fail, because a ruling is void or missing.")
    violations: int = count("Episodes with a violation.")
    ufs: float = rate("The User Fidelity Score: the share of episodes that meet every criterion that applies.")
    rule_pass_rate: float = rate("The share of episodes that trip no check.")
    ci_low: float = rate("Lower end of the 95% interval for whichever of the two the row has.")
    ci_high: float = rate("Its upper end.")
    successes: int = count("Those of the episodes that succeeded.")
    violation_rate_in_successes: float = rate("The share of them with a violation all the same.")
    successes_ci_low: float = low("violation_rate_in_successes")
    successes_ci_high: float = high("violation_rate_in_successes")
    reward_effect: float = signed("Success with a violation − without, within tasks. An association, and not a cause.")
    reward_ci_low: float = low("reward_effect", signed)
    reward_ci_high: float = high("reward_effect", signed)
    tool_call_effect: float = number("The same for tool calls an episode.")
    tool_call_ci_low: float = low("tool_call_effect", number)
    tool_call_ci_high: float = high("tool_call_effect", number)
    min_ufs: float = rate("In a simulator's row for UFS over `all`, as for the rest: the study's threshold.")
    above_min_ufs: bool = column("`ufs` reaches it. Null unless most episodes have every verdict.", null=True)
    surely_above: bool = column("So does the lower end of its interval.", null=True)
    cost_per_episode: float = count("Dollars for the simulator's own calls. Null when unknown.", null=True)
    is_cheapest: bool = column("The cheapest of this agent's priced simulators that reach it.", null=True)


@mart(Fidelity)
def rows(current: pl.DataFrame, rulings: pl.DataFrame, players: pl.DataFrame, study: Study) -> Iterator[Row]:
    episodes = current.select(*WHO, "episode_id", "success", "tool_calls", *CHECKS.values()).filter(is_scored)
    checked = {family: pl.col(name) for family, name in CHECKS.items()}
    # Giving an email unasked is a habit of simulators, but breaks no instruction unless that forbids it.
    checked[ALL] = checked["groundedness"] | checked["goal_deviation"]
    rulings, verdict = rulings.filter(kind="criterion"), pl.col("verdict")
    # Left out whole, violation or not: keeping only the partly judged episodes that fail would bias the rate.
    violated = pl.when(verdict.null_count() == 0).then((verdict == VIOLATED).any())
    judged = (
        pl.concat([rulings, rulings.with_columns(family=pl.lit(ALL))])
        .group_by("episode_id", "family")
        .agg(violated=violated, applies=verdict.is_in([MET, VIOLATED]).any() | (verdict.null_count() > 0))
        .filter("applies")
    )
    by_judge = episodes.join(judged, on="episode_id", maintain_order="left").with_columns(measure=pl.lit(UFS))
    # One family at a time, because each holds every episode.
    by_rules = (
        episodes.with_columns(family=pl.lit(family), violated=check, measure=pl.lit(RULE_CHECKS)).drop_nulls("violated")
        for family, check in checked.items()
    )
    keys, costs = (*USER, "measure", "family"), _costs(players, current)
    found = [key | _figures(key, part) for frame in chain([by_judge], by_rules) for key, part in each(frame, *keys)]
    found.sort(key=lambda row: [row[name] or "" for name in keys])
    for _, of_agent in groupby(found, itemgetter(*AGENT)):
        scored = [row for row in of_agent if (row["measure"], row["family"]) == (UFS, ALL)]
        scored = [row for row in scored if row["episodes"] > MOSTLY * (row["episodes"] + row["without_verdict"])]
        _choose([row for row in scored if row["simulator"]], costs, study.analysis.min_ufs)
    yield from found


def _figures(key: Row, episodes: pl.DataFrame) -> Row:
    known = episodes.drop_nulls("violated")
    successes = known.filter("success")
    row = provenance(episodes) | {"episodes": known.height, "without_verdict": episodes.height - known.height}
    row |= {"violations": known["violated"].sum(), "successes": successes.height}
    row |= spread(rate_of(known, ~known["violated"]), UFS if key["measure"] == UFS else "rule_pass_rate")
    row |= spread(rate_of(successes, successes["violated"]), "violation_rate_in_successes", "successes_")
    task, violated = known["task"].to_numpy(), known["violated"].to_numpy().astype(bool)
    common = in_both(task, violated)
    if min((common & violated).sum(), (common & ~violated).sum()) < MIN_EPISODES:
        return row | {"reason": f"effects need {MIN_EPISODES} episodes with a violation and without, on the same tasks"}
    person = known["person"].to_numpy() if key["user_kind"] == "human" else np.arange(known.height)
    reward, calls = (
        compared.adjusted_gap
        for name in ("success", "tool_calls")
        if (compared := compare_groups(known[name].to_numpy(), task, person, violated, task))
    )
    return (
        row
        | spread(reward.estimate(), "reward_effect", "reward_")
        | spread(calls.as_amount(), "tool_call_effect", "tool_call_")
    )


def _costs(players: pl.DataFrame, current: pl.DataFrame) -> dict[tuple[str, ...], float | None]:
    """What the simulator itself costs an episode."""
    played = players.filter("scored", role="user").join(current, on="episode_id", how="semi")
    cost = pl.when(pl.col("unpriced_calls").sum() == 0).then(pl.col("known_cost").sort().mean())
    return {tuple(series): cost for *series, cost in played.group_by(*AGENT, "simulator").agg(cost).rows()}


def _choose(simulators: list[Row], costs: dict[tuple[str, ...], float | None], threshold: float) -> None:
    for row in simulators:
        row["cost_per_episode"] = costs.get((row["benchmark"], row["agent"], row["simulator"]))
        row |= {"min_ufs": threshold, "above_min_ufs": row[UFS] >= threshold}
        row["surely_above"] = row["ci_low"] is not None and row["ci_low"] >= threshold
    priced = [row for row in simulators if row["cost_per_episode"] is not None]
    fit = [row for row in priced if row["above_min_ufs"]]
    cheapest = min(fit, key=lambda row: (row["cost_per_episode"], -row[UFS]), default=None)
    for row in priced:
        row["is_cheapest"] = row is cheapest
