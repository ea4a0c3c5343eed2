from prefect import flow

from flows.build import build
from flows.outcome import Incomplete, Outcome, announce
from simgap.episode import MAIN_BATCH
from simgap.errors import SimgapError
from simgap.judge.runner import Judged
from simgap.preflight import failure_of
from simgap.workspace import Workspace
from tasks.alert import alert
from tasks.judge import judge
from tasks.simulate import check_models, simulate


@flow(name="simgap-run", flow_run_name="{workspace.name} {batch}", persist_result=False)
def run(workspace: Workspace, batch: str = MAIN_BATCH, simulator: str | None = None) -> Outcome:
    """Run the episodes that are still missing, for every simulator or for one; judge; then update the results."""
    checks = check_models(workspace, batch, simulator)
    outcome = Outcome(simulate(workspace, batch, simulator, failed_check := failure_of(checks)), checks)
    if not failed_check:
        outcome.judged = judged_if_asked(workspace, outcome, simulator)
    return conclude(workspace, outcome)


def judged_if_asked(workspace: Workspace, outcome: Outcome, simulator: str | None) -> Judged | None:
    if outcome.interrupted or not workspace.study().judge:
        return None
    try:
        return judge(workspace, simulator=simulator)
    except SimgapError as error:
        return Judged(failure=str(error))


def conclude(workspace: Workspace, outcome: Outcome) -> Outcome:
    if not outcome.interrupted:
        try:
            outcome.summary = build(workspace)
            outcome.alerts = alert(workspace, outcome.summary, outcome.simulated.batch) if outcome.simulated else None
        except SimgapError as error:
            # What was done, and what it cost, must still be told.
            outcome.build_failure = str(error)
    announce(outcome)
    if outcome.problems():
        raise Incomplete(outcome)
    return outcome
