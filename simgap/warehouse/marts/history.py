from collections import Counter
from collections.abc import Iterator

import numpy as np
import polars as pl

from simgap.episode.frames import SERIES, Row, each, is_human, is_outdated, is_scored, one_for_each_cell
from simgap.stats.intervals import clustered_rate
from simgap.stats.shift import Shift, shifts
from simgap.study.cells import night_named
from simgap.study.settings import Study
from simgap.warehouse.keys import PerBatch, WithTrustFlag
from simgap.warehouse.marts.common import spread
from simgap.warehouse.marts.sides import OUTCOME, outcomes_of, was_tried
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import column, count, high, low, rate, signed

NIGHTS_A_YEAR = 365
_COLUMNS = ("task_id", "task_differs", "ungraded", "is_synthetic", "reward_trusted", "earlier_version", "suite_version")


class History(PerBatch, WithTrustFlag, name="marts.history", grain=[*SERIES, "batch"]):
    """One row per benchmark, agent, simulator and batch, for every batch but the scratch ones."""

    episodes: int = count("Scored episodes.")
    errors: int = count("Episodes with status `error` or `abandoned`.")
    unjudged: int = count("Episodes of tasks whose assertions lack a verdict.")
    success_rate: float = rate("Successes ÷ episodes. Estimates success on tasks like these.")
    ci_low: float = low("success_rate")
    ci_high: float = high("success_rate")
    baseline_batches: int = count(
        "Earlier batches in the baseline: the last 7 at most, and only nights if there are any."
    )
    baseline_rate: float = rate("Their success on this batch's tasks.")
    shift: float = signed("This batch's success − `baseline_rate`, on the task versions that both have, once each.")
    p_value_raw: float = rate(
        "For the hypothesis that it differs only as batches usually do, with errors left out or as failures."
    )
    shift_flag: bool = column("The shift is at least `min_shift`, and beyond the study's false-alarm rate.")
    low_coverage_flag: bool = column("`coverage` is under `min_coverage`.")
    model_changed_flag: bool = column("A provider returned a model version that the batch before did not have.")
    settings_changed: bool = column("The agent's or simulator's settings differ from the batch before.")
    suite_changed: bool = column("The pack's tasks, policy or data differ from the batch before.")
    agent_versions: str = column("The model names that the agent's provider returned.", null=True)
    simulator_versions: str = column("The model names that the simulator's provider returned.", null=True)


@mart(History)
def rows(episodes: pl.DataFrame, batches: pl.DataFrame, players: pl.DataFrame, study: Study) -> Iterator[Row]:
    alerts, batches = study.alerts, batches.filter(~pl.col("scratch")).sort("sequence")
    simulated = one_for_each_cell(episodes).select(*SERIES, *OUTCOME, *_COLUMNS).filter(~is_human)
    # Each version of a task counts as a task of its own, so that no edit of the suite looks like a shift.
    version = pl.concat_str("task_id", "earlier_version", separator="\n", ignore_nulls=True)
    simulated = simulated.with_columns(version, pl.col("task_differs") & ~is_outdated).sort("task_id", "episode_id")
    of_series, watched = simulated.partition_by(SERIES, as_dict=True), Counter(batches["batch"])
    models = _models(players)
    for series, own in each(batches, *SERIES):
        names = own["batch"].to_list()
        theirs = of_series[*series.values()].filter(pl.col("batch").is_in(names))
        theirs = theirs.with_columns(task=pl.col("task_id").rank("dense").cast(pl.Int64) - 1, person=-1)
        # Where there are nights, a batch that someone ran by day is compared with them, and is no part of their past.
        is_night = [night_named(name) is not None for name in names]
        joins = is_night if any(is_night) else [True] * len(names)
        moves = shifts(outcomes_of(theirs.filter(was_tried), names), theirs["task"].n_unique(), joins)
        parts, last = {part["batch"]: part for part in _by_batch(theirs)}, Row()
        suites: set[str] = set()
        for batch, moved, is_past in zip(own.iter_rows(named=True), moves, joins, strict=True):
            part = parts[batch["batch"]]
            task, success = np.array(part["task"], int), np.array(part["success"], float)
            # Every series is tested every night, so the year's false alarms are shared out among them.
            alpha = alerts.false_alarms_per_year / (NIGHTS_A_YEAR * watched[batch["batch"]])
            now, declared = (
                models.get((*series.values(), batch["batch"]), {}),
                study.simulators.get(series["simulator"]),
            )
            # A blend has several models from its first batch on.
            roles = ("agent",) if declared and declared.mix and not last else ("agent", "user")
            yield {
                **{name: value for name, value in batch.items() if name in History.types()},
                **spread(clustered_rate(success, task, None), "success_rate"),
                **dict(zip((*Shift._fields[:-1], "p_value_raw"), moved, strict=True)),
                "episodes": len(task),
                "errors": part["stored"] - batch["scored"],
                "unjudged": batch["scored"] - len(task) - part["ungraded"],
                **{name: part[name] for name in ("is_synthetic", "reward_trusted")},
                "agent_versions": ", ".join(now.get("agent", ())) or None,
                "simulator_versions": ", ".join(now.get("user", ())) or None,
                "shift_flag": moved.is_flagged(alerts.min_shift, alpha),
                "low_coverage_flag": batch["coverage"] is not None and batch["coverage"] < alerts.min_coverage,
                "model_changed_flag": any(_changed(last.get(role), now.get(role)) for role in roles),
                "settings_changed": bool(now and last and now["settings"] != last["settings"]),
                "suite_changed": bool(set(part["suite_version"]) - suites)
                if suites
                else len(part["suite_version"]) > 1,
            }
            suites = set(part["suite_version"]) if is_past else suites
            last = now if now and is_past else last


def _by_batch(episodes: pl.DataFrame) -> Iterator[Row]:
    """With lists of the scored episodes' tasks and outcomes. In one query, since a year has 365 batches."""
    return (
        episodes.group_by("batch")
        .agg(
            pl.col("task", "success").filter(is_scored),
            pl.col("is_synthetic", "reward_trusted").any(),
            pl.col("ungraded").sum(),
            pl.col("suite_version").drop_nulls().unique(),
            stored=pl.len(),
        )
        .iter_rows(named=True)
    )


def _changed(before: list[str] | None, now: list[str] | None) -> bool:
    """Whether a model version is new since the batch before, or changed within the first batch."""
    return bool(set(now or ()) - set(before)) if before else len(now or ()) > 1


def _models(players: pl.DataFrame) -> dict[tuple[str, ...], Row]:
    found: dict[tuple[str, ...], Row] = {}
    versions = pl.col("model_versions").explode().drop_nulls().unique().sort()
    summary = players.filter("scored").group_by(*SERIES, "batch", "role").agg(versions, pl.col("settings").unique())
    for *key, role, model_versions, settings in summary.iter_rows():
        row = found.setdefault(tuple(key), {"settings": set()})
        row[role] = model_versions
        row["settings"].update(settings)
    return found
