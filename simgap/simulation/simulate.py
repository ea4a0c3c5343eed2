"""Play the cells that a batch lacks, and store each episode as it ends."""

import asyncio
import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from simgap._util.progress import progress
from simgap._util.signals import stopping_on_signals
from simgap.environment.live import BackendFailed
from simgap.environment.suites import keep_version
from simgap.simulation.batch import PendingBatch, check_runnable, pending_batch
from simgap.simulation.budget import Budget
from simgap.simulation.dispatcher import Backends, Dispatcher, Tally
from simgap.simulation.runner import EpisodeRunner
from simgap.simulation.users.examples import load_examples
from simgap.store.connection import explained, open_store
from simgap.store.people import erasure_check
from simgap.store.simulated import Ledger, Try, save_plans
from simgap.study.cells import Part, Series
from simgap.study.workspace import Workspace


class Simulated(Struct):
    batch: str
    planned: int
    done_before: int
    tally: Tally
    unit: Literal["episodes", "turns"] = "episodes"

    @property
    def missing(self) -> int:
        return self.planned - self.done_before - self.tally.scored


def play(
    workspace: Workspace, pending: PendingBatch, budget: Budget[Series], save: Callable[[list[Try]], None]
) -> Tally:
    """Play the missing episodes, until they are done, the budget is spent, or a signal comes."""
    benchmarks = {series.benchmark for series in pending.open_series}
    for name in benchmarks:
        keep_version(pending.config.packs[name])
    examples = load_examples(workspace, pending.config.study, {series.simulator for series in pending.open_series})
    try:
        config = dataclasses.replace(pending.config.with_truths(benchmarks), examples=examples)
    except BackendFailed as failure:
        return Tally(failure=str(failure))
    pending, study = replace(pending, config=config), config.study
    backends = Backends(frozenset(pending.config.truths), study.backend.concurrency)
    dispatcher = Dispatcher(pending.missing, budget, save, study.concurrency, backends)

    async def run() -> Tally:
        if pending.config.study.dask is None:
            return await dispatcher.run(
                partial(EpisodeRunner(pending.config, pending.open_series).play, books=dispatcher)
            )
        # Only here, because Dask is an extra.
        from simgap.simulation.on_dask import on_dask

        async with on_dask(pending, dispatcher) as play_there:
            return await dispatcher.run(play_there)

    with stopping_on_signals(dispatcher.interrupt):
        return asyncio.run(run())


def simulate_batch(
    workspace: Workspace,
    batch: str,
    simulator: str | None = None,
    failed_check: str | None = None,
    part: Part | None = None,
) -> Simulated:
    """After a `failed_check` nothing is played, but the plan is stored, so that the batch shows as incomplete."""
    # What is missing is worked out under the lock, so two runs never pay for the same cell.
    with workspace.lock("run"):
        pending, tally = pending_batch(workspace, batch, simulator, part), Tally(failure=failed_check)
        study = pending.config.study
        budget = Budget(study.budget, pending.spent, check_runnable(workspace, pending), bool(part and part.budget))
        with open_store(workspace, create=True) as db, progress("Simulating", len(pending.missing)) as advance:
            save_plans(db, pending.planned)
            ledger, stop_if_erased = Ledger(db, pending.other_ids), erasure_check(db)

            def save(tries: list[Try]) -> None:
                with explained(workspace.store_file):
                    ledger.save(tries)
                advance(sum(not one.is_under_way for one in tries))
                if any(one.episode.examples_from for one in tries):
                    stop_if_erased()

            if pending.missing and not failed_check:
                tally = play(workspace, pending, budget, save)
    return Simulated(batch, pending.size, pending.size - len(pending.missing), tally)
