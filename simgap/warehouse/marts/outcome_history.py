"""`outcome_history`: each outcome from batch to batch."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from simgap.episode.frames import SERIES, Row, each, is_human, is_outdated, one_for_each_cell
from simgap.stats.outcome_difference import is_rate, paired, scale_of
from simgap.stats.outcome_groups import Sample, means
from simgap.stats.shift import BASELINE, MEMORY
from simgap.study.cells import night_named
from simgap.study.settings import Study
from simgap.warehouse.keys import PerSimulator
from simgap.warehouse.marts.common import spread
from simgap.warehouse.marts.history import NIGHTS_A_YEAR
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import column, count, high, low, number, rate

_CELL = (*SERIES, "batch", "task_id", "trial", "origin", "stored_at", "earlier_version")


class OutcomeHistory(PerSimulator, name="marts.outcome_history", grain=[*SERIES, "outcome", "batch"]):
    """One row per benchmark, agent, simulator, outcome and batch that has it. People's days are in `marts.outcomes`."""

    outcome: str = column("The outcome's name.")
    batch: str = column("The batch's name.")
    sequence: int = count("Its place in time, as in `marts.history`.")
    is_rate: bool = column("It is yes or no, so `mean` is a share.")
    episodes: int = count("Episodes that have the outcome.")
    missing: int = count("Episodes that lack it, errors included.")
    mean: float = number("Over `episodes`.")
    ci_low: float = low("mean", number)
    ci_high: float = high("mean", number)
    shift: float = number("This batch minus the last 7 at most, on the task versions that both have.")
    p_value_raw: float = rate("For the hypothesis that it differs only as batches usually do.")
    shift_flag: bool = column(
        "The shift is at least `min_shift` on its scale, and beyond the study's false-alarm rate."
    )


@mart(OutcomeHistory)
def rows(episodes: pl.DataFrame, outcome_values: pl.DataFrame, batches: pl.DataFrame, study: Study) -> Iterator[Row]:
    if outcome_values.is_empty():
        return
    kept = batches.filter(~pl.col("scratch")).select(*SERIES, "batch", "sequence")
    simulated = episodes.filter(~is_human, ~pl.col("task_differs") | is_outdated)
    simulated = one_for_each_cell(simulated.select(*_CELL, "episode_id", "is_synthetic")).join(
        kept, on=[*SERIES, "batch"]
    )
    version = pl.concat_str("task_id", "earlier_version", separator="\n", ignore_nulls=True)
    task = pl.when(pl.col("task_id") == "").then("episode_id").otherwise(version)
    simulated = simulated.with_columns(task=task.rank("dense").cast(pl.Int64)).sort("episode_id")
    watched = simulated.join(outcome_values, on="episode_id").select(*SERIES, "name").n_unique()
    # Outcomes have an allowance of false alarms of their own, as large as that of success.
    alpha = study.alerts.false_alarms_per_year / (NIGHTS_A_YEAR * max(watched, 1))
    for named, values in each(outcome_values.select("episode_id", "name", "value"), "name"):
        for series, own in each(simulated.join(values, on="episode_id", how="left", maintain_order="left"), *SERIES):
            if own["value"].count():
                yield from (series | {"outcome": named["name"]} | row for row in _by_batch(own, study, alpha))


def _by_batch(episodes: pl.DataFrame, study: Study, alpha: float) -> Iterator[Row]:
    every = episodes["value"].drop_nulls().to_numpy()
    scale, as_rate, slots = scale_of(every), is_rate(every), int(episodes["task"].to_numpy().max()) + 1
    has_nights = any(map(night_named, episodes["batch"].unique()))
    earlier, shifts = list[np.ndarray](), list[float]()
    for batch, part in each(episodes, "sequence", "batch"):
        if (having := part.drop_nulls("value")).is_empty():
            continue
        values, task, same = having["value"].to_numpy(), having["task"].to_numpy(), np.zeros(having.height, int)
        ((estimate, _),) = means(Sample(values, task, same, is_rate=as_rate), same)
        row = batch | spread(estimate, "mean") | {"episodes": having.height, "missing": part.height - having.height}
        row |= {"is_rate": as_rate, "shift_flag": False, "is_synthetic": part["is_synthetic"].any()}
        now = np.stack([np.bincount(task, values, slots), np.bincount(task, minlength=slots)])
        before = sum(earlier[-BASELINE:], np.zeros_like(now))
        shared = np.flatnonzero(now[1] * before[1])
        differences = now[0, shared] / now[1, shared] - before[0, shared] / before[1, shared]
        # Nights differ by more than their episodes explain. The median is not moved by one real shift.
        drift = (1.4826 * np.median(np.abs(shifts[-MEMORY:]))) ** 2 if len(shifts) >= 3 else 0.0
        own_noise = differences.var() / len(shared) if len(shared) else 0.0
        if found := paired(differences, shared, None, scale, max(0.0, float(drift - own_noise))):
            is_flagged = found.p_value < alpha and abs(found.value) >= study.alerts.min_shift * scale - 1e-9
            row |= {"shift": found.value, "p_value_raw": found.p_value, "shift_flag": is_flagged}
        if night_named(batch["batch"]) or not has_nights:
            earlier = [*earlier[-BASELINE:], now]
            shifts += [found.value] if found else []
        yield row
