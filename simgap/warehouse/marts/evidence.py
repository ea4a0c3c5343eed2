"""What a simulator's verdict may rest on: which of its batches, which people, and which tasks they stand for."""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from simgap.episode.frames import SERIES, each, is_scored
from simgap.episode.participants import MIN_GROUP
from simgap.stats.calibration import LEVELS, level_of
from simgap.stats.intervals import Array
from simgap.stats.trials import Outcomes
from simgap.stats.waves import Turn, turn_in
from simgap.study.cells import night_named
from simgap.study.settings import AnalysisSettings, Study
from simgap.study.task_selection import TaskSelection
from simgap.warehouse.marts.panel import Panel, Runs
from simgap.warehouse.marts.sides import OUTCOME, SET_UP, outcomes_of, unchanged_batches, was_tried
from simgap.warehouse.marts.step import shared

# People's tasks are taken to be the plan's when this share of their episodes is.
ON_PLAN = 0.9
OTHER_AGENT = "people met another version of the agent than this simulator did, or came before its last change"
EARLIER_AGENT = "this is for the earlier version of the agent that people met, and the simulator's batches with that"


class Evidence(NamedTuple):
    batches: list[str]
    outcomes: Outcomes
    # By person: they met the agent as these batches did, as far as is known.
    met_it: Array
    # More batches will be added to these, and the verdict read again each time.
    is_watched: bool
    # `OTHER_AGENT`, `EARLIER_AGENT` or None.
    doubt: str | None = None


# From some batches' rows of `SET_UP`, by person: they met that agent.
Met = Callable[[pl.DataFrame], Array]
# By benchmark, agent and simulator.
Evidences = dict[tuple[str, ...], Evidence]


@shared
def evidence(panels: list[Panel], episodes: pl.DataFrame, batches: pl.DataFrame, study: Study) -> Evidences:
    found: Evidences = {}
    for panel in (panel for panel in panels if panel.groups):
        ours = batches.filter(**panel.key)
        # Naming the batches says which agent people met.
        is_changing = ours["batch"].n_unique() > 1 and not study.batches
        met = partial(_met, panel, _changes(panel, episodes) if is_changing else {})
        for runs in panel.simulators.values():
            met_it, names = met(runs.set_ups), runs.source["batch"].split(", ")
            found[*panel.key.values(), runs.name] = Evidence(names, runs.tried, met_it, _is_watched(names))
        several = ours.filter(pl.len().over(SERIES) > 1)
        if several.height and not study.batches:
            found |= dict(_pooled(panel, met, episodes, several))
    return {series: _with_people(one) for series, one in found.items()}


def _pooled(
    panel: Panel, met: Met, episodes: pl.DataFrame, batches: pl.DataFrame
) -> Iterator[tuple[tuple[str, ...], Evidence]]:
    numbers = pl.DataFrame({"task_id": panel.task_ids}).with_row_index("task").cast({"task": pl.Int64})
    ours = episodes.lazy().filter(was_tried, pl.col("simulator").is_in(batches["simulator"].implode()), **panel.key)
    tried = ours.select("simulator", "task_id", *OUTCOME, *SET_UP, person=-1).collect().join(numbers, on="task_id")
    for key, theirs in each(tried, "simulator"):
        if (runs := panel.simulators.get(key["simulator"])) is None:
            continue
        own, anchor, doubt = batches.filter(**key), runs.source["batch"], None
        if met(runs.set_ups).sum() < MIN_GROUP and (earlier := _as_people_met(met, runs, theirs, own)):
            anchor, doubt = earlier, EARLIER_AGENT
        names = unchanged_batches(theirs, own, anchor, on_trust=True)
        pool = theirs.filter(pl.col("batch").is_in(names))
        met_it = met(pool.filter(is_scored).select(SET_UP).unique())
        pooled = Evidence(names, outcomes_of(pool, names), met_it, len(names) > 1 or _is_watched(names), doubt)
        yield (*panel.key.values(), runs.name), pooled


def _as_people_met(met: Met, runs: Runs, episodes: pl.DataFrame, batches: pl.DataFrame) -> str | None:
    """The newest batch in which today's simulator met an agent that enough people met."""
    set_ups = episodes.filter(is_scored).select("batch", *SET_UP).unique()
    alike = set_ups.join(runs.set_ups, on=["user_version", "user_settings"], how="semi", nulls_equal=True)
    of_batch = alike.partition_by("batch", as_dict=True)
    names = batches.filter(~pl.col("scratch")).sort("sequence", descending=True)["batch"]
    return next((n for n in names if (n,) in of_batch and met(of_batch[n,]).sum() >= MIN_GROUP), None)


def _changes(panel: Panel, episodes: pl.DataFrame) -> dict[str, datetime]:
    """When each version of the agent was first seen, but for the first."""
    known = episodes.lazy().filter(**panel.key).drop_nulls("agent_version")
    first_seen = known.group_by("agent_version").agg(pl.col("stored_at").min()).sort("stored_at", "agent_version")
    return dict(first_seen.collect().rows()[1:])


def _met(panel: Panel, changes: dict[str, datetime], set_ups: pl.DataFrame) -> Array:
    met_it, versions = np.ones(panel.arrivals.height, bool), set(set_ups["agent_version"].drop_nulls())
    if versions and versions <= changes.keys():
        # A file seldom says which version its people met, but it was not one that came after them.
        is_in_time = pl.col("stored_at") >= min(changes[version] for version in versions)
        met_it &= panel.arrivals.select(is_in_time | pl.col("agent_version").is_not_null()).to_series().to_numpy()
    for name in ("agent_version", "agent_settings"):
        if (known := set_ups[name].drop_nulls()).len():
            met_it &= panel.arrivals[name].is_in(known.implode()).fill_null(True).to_numpy()
    return met_it


def _with_people(found: Evidence) -> Evidence:
    """Where nobody met its agent, the figures are of everyone, and give no verdict."""
    return found if found.met_it.any() else found._replace(met_it=~found.met_it, doubt=OTHER_AGENT)


def _is_watched(batches: list[str]) -> bool:
    return len(batches) == 1 and night_named(batches[0]) is not None


def turn_of(panel: Panel) -> Turn | None:
    """People came in waves where their files, batches, cohorts or days differ, and otherwise one by one."""
    stored, (success, task, person, _) = pl.col("stored_at"), panel.groups[0].people
    apart = stored.min().over("batch", "cohort", "source_file", "agent_settings", stored.dt.date())
    waves = panel.arrivals.select(pl.when(apart.n_unique() > 1).then(apart).otherwise(stored).rank("dense"))
    attributes = []
    for groups in panel.attributes().values():
        attributes.append(codes := np.zeros(panel.arrivals.height, int))
        for code, group in enumerate(groups.values(), 1):
            codes[group.people.person] = code
    return turn_in(success, task, person, waves.to_series().cast(pl.Int64).to_numpy(), attributes)


class Draw(NamedTuple):
    """How people's tasks were chosen."""

    # By task: it could have been drawn. None are, where no draw is on record.
    frame: Array
    # The tasks that could have been drawn and are not in the panel, because nobody did them.
    unseen: int = 0
    # By task: the level that it was drawn within, or -1.
    strata: Array | None = None


def draw_of(panel: Panel, runs: Runs, plan: TaskSelection | None, analysis: AnalysisSettings) -> Draw:
    people, everything = panel.groups[0].people, np.ones(len(panel.task_ids), bool)
    if plan and plan.benchmark == panel.key["benchmark"]:
        frame = np.isin(panel.task_ids, list(plan.levels))
        unseen = len(plan.levels) - int(frame.sum())
        is_on_plan = np.isin(panel.task_ids, plan.tasks)[people.task].mean() >= ON_PLAN
        if is_on_plan and plan.design == "levels" and analysis.weight_by_level is not False:
            levels = [round(plan.levels.get(task_id, -1) * (LEVELS - 1)) for task_id in panel.task_ids]
            return Draw(frame, unseen, np.array(levels))
        # This plan lists every task, so only `simgap collect` shows that people were dealt theirs by it.
        is_dealt = (panel.arrivals["origin"] == "collected").to_numpy()[people.person].mean() >= ON_PLAN
        if is_on_plan and plan.design == "spread" and is_dealt and not analysis.weight_by_level:
            return Draw(frame, unseen)
    unseen = panel.all_tasks - len(panel.task_ids)
    if analysis.weight_by_level:
        reference = panel.reference or runs
        levels_now = level_of(reference.successes, np.maximum(reference.episodes, 1))
        return Draw(everything, unseen, np.where(reference.has, levels_now, -1))
    return Draw(everything, unseen) if analysis.random_tasks else Draw(~everything)
