"""Judge: get the rulings that are missing, and store each as it comes. With `simulate`, the only stage that spends."""

import asyncio

from simgap.judge.pending import Caseload, check_judge
from simgap.judge.prompts import Kind
from simgap.judge.runner import Heard, Hearing, Judged
from simgap.progress import progress
from simgap.signals import stopping_on_signals
from simgap.simulation.budget import Budget
from simgap.simulation.cast import lone_model
from simgap.store.connection import explained, open_store
from simgap.store.judged import save_heard
from simgap.store.simulated import spent_on
from simgap.workspace import Workspace
from tasks.stage import stage


@stage
def judge(workspace: Workspace, retry_void: bool = False, simulator: str | None = None) -> Judged:
    """For every user, or for one simulator alone."""
    with workspace.alone("run"), open_store(workspace, create=True) as db:
        settings, study = check_judge(workspace), workspace.study()
        cases = Caseload(workspace, study, settings, db, retry_void, simulator)
        batches = [row[0] for row in db.execute("SELECT DISTINCT batch FROM episodes")]
        budgets = {
            batch: Budget[Kind](study.budget, spent_on(db, batch) if study.budget else 0, {}) for batch in batches
        }
        with progress("Judging") as advance:

            def save(heard: Heard) -> None:
                with explained(workspace.store_file):
                    save_heard(db, heard)
                advance(1)

            hearing = Hearing(
                lone_model("judge", "", settings, study, workspace.root), budgets, save, study.concurrency
            )

            async def hear() -> None:
                # Assertions decide which episodes failed, and criteria must exist before they are ruled on.
                await hearing.hear(cases.first_round())
                cases.write_criteria()
                await hearing.hear(cases.second_round())

            with stopping_on_signals(hearing.interrupt):
                asyncio.run(hear())
    return hearing.judged
