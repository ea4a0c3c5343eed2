"""Simulate: play the cells that a batch lacks, and store each episode as it ends."""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import Struct

from simgap.episode import Episode
from simgap.simulation.budget import Budget
from simgap.simulation.cast import Cast
from simgap.simulation.dispatcher import Dispatcher, Tally
from simgap.simulation.post import LocalPost
from simgap.simulation.shard import play_shard
from tasks.planning import Plan, check_runnable, plan_batch
from tasks.progress import console, progress
from tasks.stage import stage
from tasks.store.connection import explained, open_store
from tasks.store.simulated import save_episode, save_plans
from tasks.workspace import Workspace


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
    with workspace.alone("run"):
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


def _play(plan: Plan, budget: Budget, save: Callable[[Episode], None]) -> Tally:
    study = plan.script.study
    if study.dask:
        from tasks.dask_shards import cluster

        with cluster(plan) as (shards, dispatch):
            dispatcher = Dispatcher(plan.missing, budget, save, study.concurrency, shards)
            with _stopping_on_signals(dispatcher):
                return asyncio.run(dispatch(dispatcher))
    dispatcher = Dispatcher(plan.missing, budget, save, study.concurrency)
    with _stopping_on_signals(dispatcher):
        return asyncio.run(_play_here(plan, dispatcher))


async def _play_here(plan: Plan, dispatcher: Dispatcher) -> Tally:
    post = LocalPost()
    async with asyncio.TaskGroup() as group:
        group.create_task(play_shard(Cast(plan.script, plan.open_series), post))
        return await dispatcher.run(post)


@contextmanager
def _stopping_on_signals(dispatcher: Dispatcher) -> Iterator[None]:
    def stop(*_: object) -> None:
        if not dispatcher.tally.interrupted:
            # From a thread: the signal may have come in the middle of another write to the terminal.
            notice = "Stopping. Conversations under way get a few seconds to end; Ctrl-C again drops them."
            threading.Thread(target=console.print, args=[notice]).start()
        dispatcher.interrupt()

    handled = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, stop) for number in handled}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
