"""Whether the user kept to their instruction, whatever the reward: by the judge (UFS), and by free checks."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from simgap.judge.questions import MET, VIOLATED
from simgap.marts.facts import AGENT, ALL, USER, WHO, Facts, Row, each, is_scored, provenance, rate_of, spread
from simgap.stats.disparity import compare_groups, in_both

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


def rows(facts: Facts) -> Iterator[Row]:
    episodes = facts.current.filter(is_scored).select(*WHO, "episode_id", "success", "tool_calls", *CHECKS.values())
    checked = {family: pl.col(name) for family, name in CHECKS.items()}
    # Giving an email unasked is a habit of simulators, but breaks no instruction unless that forbids it.
    checked[ALL] = checked["groundedness"] | checked["goal_deviation"]
    rulings, verdict = facts.rulings.filter(kind="criterion"), pl.col("verdict")
    # Left out whole, violation or not: keeping only the partly judged episodes that fail would bias the rate.
    violated = pl.when(verdict.null_count() == 0).then((verdict == VIOLATED).any())
    judged = (
        pl.concat([rulings, rulings.with_columns(family=pl.lit(ALL))])
        .group_by("episode_id", "family")
        .agg(violated=violated, applies=verdict.is_in([MET, VIOLATED]).any() | (verdict.null_count() > 0))
        .filter("applies")
    )
    by_judge = episodes.join(judged, on="episode_id", maintain_order="left").with_columns(measure=pl.lit(UFS))
    by_rules = [
        episodes.with_columns(family=pl.lit(family), violated=check, measure=pl.lit(RULE_CHECKS)).drop_nulls("violated")
        for family, check in checked.items()
    ]
    costs = _costs(facts)
    for _, of_agent in each(pl.concat([by_judge, *by_rules], how="diagonal"), *AGENT):
        found = [key | _figures(key, part) for key, part in each(of_agent, *USER, "measure", "family")]
        scored = [row for row in found if (row["measure"], row["family"]) == (UFS, ALL)]
        scored = [row for row in scored if row["episodes"] > MOSTLY * (row["episodes"] + row["without_verdict"])]
        _choose([row for row in scored if row["simulator"]], costs, facts.study.analysis.min_ufs)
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


def _costs(facts: Facts) -> dict[tuple[str, ...], float | None]:
    """What the simulator itself costs an episode."""
    played = facts.players.filter("scored", role="user").join(facts.current, on="episode_id", how="semi")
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
