from prefect import flow

from flows.build import build
from flows.outcome import Incomplete, Outcome, announce
from simgap.episode import MAIN_BATCH
from simgap.errors import SimgapError
from simgap.report.findings.history import standing_of
from simgap.scoring.judge.runner import Judged
from simgap.simulation.preflight import failure_of
from simgap.store.connection import open_store
from simgap.store.simulated import save_scratch
from simgap.study.cells import SharedBudget
from simgap.study.workspace import Workspace
from tasks.alert import alert
from tasks.judge import judge
from tasks.simulate import check_models, simulate


@flow(name="simgap-run", flow_run_name="{workspace.name} {batch}", persist_result=False)
def run(workspace: Workspace, batch: str = MAIN_BATCH, simulator: str | None = None, scratch: bool = False) -> Outcome:
    """Run the episodes that are still missing, for every simulator or for one; judge; then update the results."""
    if scratch:
        with open_store(workspace, create=True) as db:
            save_scratch(db, batch)
    checks = check_models(workspace, batch, simulator)
    outcome = Outcome(simulate(workspace, batch, simulator, failed_check := failure_of(checks)), checks)
    if not failed_check:
        outcome.judged = judged_if_asked(workspace, outcome, simulator)
    return conclude(workspace, outcome)


def judged_if_asked(
    workspace: Workspace, outcome: Outcome, simulator: str | None, shared: SharedBudget | None = None
) -> Judged | None:
    if outcome.interrupted or not workspace.study.judge:
        return None
    try:
        return judge(workspace, simulator=simulator, shared=shared)
    except SimgapError as error:
        return Judged(failure=str(error))


def conclude(workspace: Workspace, outcome: Outcome) -> Outcome:
    if not outcome.interrupted:
        try:
            outcome.summary = build(workspace)
            if outcome.simulated and outcome.simulated.unit == "episodes":
                outcome.unused_by, outcome.is_scratch = standing_of(workspace.warehouse, outcome.simulated.batch)
                outcome.alerts = alert(workspace, outcome.summary, outcome.simulated.batch)
        except SimgapError as error:
            # What was done, and what it cost, must still be told.
            outcome.build_failure = str(error)
    announce(outcome)
    if outcome.problems():
        raise Incomplete(outcome)
    return outcome
