from collections.abc import Iterator

import polars as pl

from simgap.episode.frames import SERIES, Row, each, is_human
from simgap.stats.pass_hat_k import pass_hat_k
from simgap.warehouse.keys import FromBatches, PerSimulator
from simgap.warehouse.marts.common import WHO, provenance, spread, task_counts
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import count, high, low, rate

MAX_K = 16


class PassHatK(PerSimulator, FromBatches, name="marts.pass_hat_k", grain=[*SERIES, "k"]):
    """One row per benchmark, agent, simulator and k, up to 16."""

    k: int = count("Tries at a task.")
    tasks: int = count("Tasks with at least k scored episodes.")
    tasks_left_out: int = count("Tasks with fewer. Where this is above 0, rows cover different tasks.")
    pass_hat_k: float = rate("The chance that k tries at a task like these all succeed.")
    ci_low: float = low("pass_hat_k")
    ci_high: float = high("pass_hat_k")


@mart(PassHatK, from_outcomes=True)
def rows(current: pl.DataFrame) -> Iterator[Row]:
    for series, episodes in each(current.select(*WHO, "task_id", "success").filter(~is_human), *SERIES):
        counts, key = task_counts(episodes), series | provenance(episodes)
        successes, trials = counts["successes"].to_numpy(), counts["episodes"].to_numpy()
        for k in range(1, min(MAX_K, trials.max(initial=0)) + 1):
            yield {
                **key,
                **spread(pass_hat_k(successes, trials, k), "pass_hat_k"),
                "k": k,
                "tasks": int((trials >= k).sum()),
                "tasks_left_out": int((trials < k).sum()),
            }
