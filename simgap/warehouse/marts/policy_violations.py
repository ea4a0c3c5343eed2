from collections.abc import Iterator

import polars as pl

from simgap.episode.frames import USER, Row, each
from simgap.warehouse.keys import FromBatches, PerUser
from simgap.warehouse.marts.common import WHO, provenance, rate_of, spread
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import column, count, high, low, rate


class PolicyViolations(PerUser, FromBatches, name="marts.policy_violations", grain=[*USER, "rule"]):
    """One row per benchmark, agent, user and rule of the policy that the agent broke. A rule finds only what a
    transcript shows, so these are lower bounds. `core.policy_violations` has each breach."""

    rule: str = column("The rule's name.")
    clause: str = column("What the policy asks, in the rule's words.")
    episodes: int = count("Episodes in which the agent broke it.")
    in_successes: int = count("Those of them that passed all the same.")
    replayed: int = count("Replayed episodes of this agent and user.")
    rate: float = rate("Episodes ÷ replayed. Estimates it on tasks, and with people, like these.")
    ci_low: float = low("rate")
    ci_high: float = high("rate")
    example_episode_id: str = column("One to look at with `simgap show`: a success, if there is one.")


@mart(PolicyViolations)
def rows(current: pl.DataFrame, violations: pl.DataFrame) -> Iterator[Row]:
    replayed = current.drop_nulls("state_match").select("episode_id", "success", *WHO)
    for user, episodes in each(replayed, *USER):
        theirs = violations.join(episodes, on="episode_id", how="semi")
        for rule, found in each(theirs, "rule"):
            broke = episodes["episode_id"].is_in(found["episode_id"].implode())
            ranked = episodes.filter(broke).sort(pl.col("success").fill_null(False).not_(), "episode_id")
            yield {
                **user,
                **rule,
                **provenance(episodes),
                **spread(rate_of(episodes, broke), "rate"),
                "clause": found["clause"].min(),
                "episodes": ranked.height,
                "in_successes": ranked["success"].sum(),
                "replayed": episodes.height,
                "example_episode_id": ranked["episode_id"][0],
            }
