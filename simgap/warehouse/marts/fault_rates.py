from collections.abc import Iterator

import polars as pl

from simgap.episode import SCORED
from simgap.episode.faults import FAULTS
from simgap.episode.frames import AGENT, USER, Row, each, is_human
from simgap.stats.intervals import clustered_rate
from simgap.warehouse.keys import FromBatches, PerUser
from simgap.warehouse.marts.common import WHO, provenance, spread
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import column, count, high, label, low, rate

ANY = "any"


class FaultRates(PerUser, FromBatches, name="marts.fault_rates", grain=[*USER, "fault"]):
    """One row per benchmark, agent, user and fault that the rules look for. They find only what a turn's words show, so
    these are lower bounds. `core.simulator_faults` has each one, and `marts.fidelity` the judge's rates."""

    fault: str = column("A rule's name, or `any`.", isin=[*FAULTS, ANY])
    episodes: int = count("Episodes that ran to an end, and that the rule can be put to.")
    with_fault: int = count("Those that have it.")
    in_successes: int = count("Those of them that passed all the same.")
    people_rate: float = rate("In a simulator's row: `rate` for this agent's people, who also repeat and leave.")
    rate: float = rate("`with_fault` ÷ `episodes`. Estimates it on tasks, and with people, like these.")
    ci_low: float = low("rate")
    ci_high: float = high("rate")
    example_episode_id: str = label("In a simulator's row: one to look at with `simgap show`.")


@mart(FaultRates)
def rows(current: pl.DataFrame, faults: pl.DataFrame) -> Iterator[Row]:
    ended = current.filter(pl.col("status").is_in(SCORED)).select(
        "episode_id", "success", "task_id", "task_version", *WHO
    )
    by_rules = faults.filter(found_by="rules")
    having = {name: by_rules.filter(fault=name)["episode_id"] for name in FAULTS} | {ANY: by_rules["episode_id"]}
    ended = ended.with_columns(pl.col("episode_id").is_in(ids.implode()).alias(name) for name, ids in having.items())
    for _, of_agent in each(ended, *AGENT):
        people = of_agent.filter(is_human)
        peoples_rates = {name: _asked(people, name)[name].mean() for name in having}
        for user, episodes in each(of_agent, *USER):
            key, is_simulator = user | provenance(episodes), user["simulator"] is not None
            for name in having:
                own = _asked(episodes, name)
                has_it = own[name]
                # A chat with no task stands alone, but for its person.
                tasks = own["person" if "" in own["task_id"] else "task"].to_numpy()
                estimate = clustered_rate(has_it.to_numpy(), tasks, None if is_simulator else own["person"].to_numpy())
                row = {"fault": name, "episodes": own.height, "with_fault": has_it.sum()}
                row |= {"in_successes": own["success"].filter(has_it).sum()} | spread(estimate, "rate")
                if is_simulator:
                    example = own["episode_id"].filter(has_it).min()
                    row |= {"people_rate": peoples_rates[name], "example_episode_id": example}
                yield key | row


def _asked(episodes: pl.DataFrame, fault: str) -> pl.DataFrame:
    """Without an instruction, an identifier may well be the user's own."""
    return episodes.drop_nulls("task_version") if fault == "invents_identifier" else episodes
