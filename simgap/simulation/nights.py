"""What a simulator lacks in a range of nightly batches, with each night's own agents, tasks and trials."""

from collections import defaultdict
from datetime import date, timedelta
from typing import NamedTuple

from simgap._util.figures import listed
from simgap.errors import InputError
from simgap.simulation.batch import load_config
from simgap.simulation.config import RunConfig, changes_since, stored_settings
from simgap.store.connection import Store, open_store
from simgap.store.simulated import is_retracted, latest_scored, stored_plans
from simgap.study.cells import Part, Planned, SharedBudget, night_named
from simgap.study.workspace import Workspace

MOST_DAYS = 3660


class Nights(NamedTuple):
    # By batch, the newest first: if the budget runs out, the nights that the marts use are done.
    parts: dict[str, Part]
    # A sentence for each cause, naming the nights and agents that it keeps from being run.
    left_out: list[str]
    days_without_batch: int
    budget: SharedBudget


def plan_nights(workspace: Workspace, simulator: str, first: date, last: date, budget: float | None = None) -> Nights:
    """`budget` is for the whole range. Without one, the study's is."""
    if not 0 <= (last - first).days < MOST_DAYS:
        raise InputError(f"--to must be on or after --from, and within {MOST_DAYS:,} days of it: {first} to {last}.")
    days = [str(last - timedelta(back)) for back in range((last - first).days + 1)]
    config, of_night = load_config(workspace, simulator), defaultdict[str, list[Planned]](list)
    planned, causes = defaultdict[str, list[Planned]](list), defaultdict[str, list[str]](list)
    with open_store(workspace) as db:
        for plan in stored_plans(db):
            of_night[plan.batch].append(plan)
        if not (batches := tuple(day for day in days if day in of_night)):
            there = f" There are: {listed(sorted(of_night))}." if of_night else ""
            raise InputError(f"no batch is named for a date from {first} to {last}.{there}")
        for batch in batches:
            for plans in _by_agent(of_night[batch]):
                # Where a night's simulators had different plans, the largest.
                largest = max(plans, key=lambda plan: len(plan.task_ids) * plan.trials)
                if cause := _why_not(db, config, largest, plans):
                    causes[f"{largest.series.agent} on {largest.series.benchmark}: {cause}"].append(batch)
                else:
                    planned[batch].append(largest._replace(series=largest.series._replace(simulator=simulator)))
    shared = SharedBudget(config.study.budget if budget is None else budget, simulator, batches)
    agents, benchmarks = frozenset(config.study.agents), frozenset(config.packs)
    return Nights(
        {batch: Part(agents, benchmarks, planned=tuple(plans), budget=shared) for batch, plans in planned.items()},
        [f"Not filled: {listed(sorted(nights), 31)}, for {cause}." for cause, nights in causes.items()],
        len(days) - len(batches),
        shared,
    )


def newest_night(workspace: Workspace) -> date:
    with open_store(workspace) as db:
        return max(filter(None, (night_named(plan.batch) for plan in stored_plans(db))), default=date.min)


def _by_agent(plans: list[Planned]) -> list[list[Planned]]:
    found = defaultdict[tuple[str, str], list[Planned]](list)
    for plan in plans:
        found[plan.series.benchmark, plan.series.agent].append(plan)
    return list(found.values())


def _why_not(db: Store, config: RunConfig, largest: Planned, plans: list[Planned]) -> str | None:
    """Why the agent cannot be run as it was that night, if it cannot."""
    benchmark, agent, _ = largest.series
    if is_retracted(db, largest.batch):
        return "the batch is retracted"
    if agent not in config.study.agents:
        return "study.toml no longer runs that agent"
    if (pack := config.packs.get(benchmark)) is None:
        return "study.toml no longer runs that benchmark"
    if gone := sorted(set(largest.task_ids) - pack.tasks.keys()):
        return f"the pack no longer has task {listed(gone)}"
    now = stored_settings(config.study, pack, "agent", agent)
    for episode in (one for plan in plans for one in latest_scored(db, plan.series, 1, plan.batch)):
        if changed := changes_since(episode.players["agent"], now, config.study.agents[agent], config.folder):
            return f"the agent has changed since ({', '.join(changed)}), so its episodes would not be that night's"
    return None
