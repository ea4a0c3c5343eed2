"""Simulate: play the cells that a batch lacks, and store each episode as it ends."""

import asyncio
from collections.abc import Callable

from msgspec import Struct

from simgap.episode import Episode
from simgap.progress import progress
from simgap.signals import stopping_on_signals
from simgap.simulation.batch import Plan, check_runnable, plan_batch
from simgap.simulation.budget import Budget
from simgap.simulation.cast import Cast
from simgap.simulation.dispatcher import Dispatcher, Tally
from simgap.simulation.post import LocalPost
from simgap.simulation.shard import play_shard
from simgap.store.connection import explained, open_store
from simgap.store.simulated import save_episode, save_plans
from simgap.study.cells import Series
from simgap.workspace import Workspace
from tasks.stage import stage


class Simulated(Struct):
    batch: str
    planned: int
    done_before: int
    tally: Tally

    @property
    def missing(self) -> int:
        return self.planned - self.done_before - self.tally.scored


@stage
def simulate(workspace: Workspace, batch: str, simulator: str | None = None) -> Simulated:
    # What is missing is worked out under the lock, so two runs never pay for the same cell.
    with workspace.lock("run"):
        plan = plan_batch(workspace, batch, simulator)
        budget = Budget(plan.script.study.budget, plan.spent, check_runnable(workspace, plan))
        with open_store(workspace, create=True) as db, progress("Simulating", len(plan.missing)) as advance:
            save_plans(db, plan.planned)

            def save(episode: Episode) -> None:
                with explained(workspace.store_file):
                    save_episode(db, episode)
                advance(1)

            tally = _play(plan, budget, save) if plan.missing else Tally()
    return Simulated(batch, plan.size, plan.size - len(plan.missing), tally)


def _play(plan: Plan, budget: Budget[Series], save: Callable[[Episode], None]) -> Tally:
    study = plan.script.study
    if study.dask:
        from tasks.dask_shards import cluster

        with cluster(plan) as (shards, dispatch):
            dispatcher = Dispatcher(plan.missing, budget, save, study.concurrency, shards)
            with stopping_on_signals(dispatcher.interrupt):
                return asyncio.run(dispatch(dispatcher))
    dispatcher = Dispatcher(plan.missing, budget, save, study.concurrency)
    with stopping_on_signals(dispatcher.interrupt):
        return asyncio.run(_play_here(plan, dispatcher))


async def _play_here(plan: Plan, dispatcher: Dispatcher) -> Tally:
    post = LocalPost()
    async with asyncio.TaskGroup() as group:
        group.create_task(play_shard(Cast(plan.script, plan.open_series), post))
        return await dispatcher.run(post)
