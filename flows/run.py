from prefect import flow

from flows.build import build
from simgap.episode import MAIN_BATCH
from simgap.errors import SimgapError
from tasks.alert import alert
from tasks.outcome import Incomplete, Outcome, announce
from tasks.simulate import simulate
from tasks.workspace import Workspace


@flow(name="simgap-run", flow_run_name="{batch}", persist_result=False)
def run(workspace: Workspace, batch: str = MAIN_BATCH, simulator: str | None = None) -> Outcome:
    """Simulate what a batch lacks, for every simulator or for one; then build, and raise any flags."""
    outcome = Outcome(simulate(workspace, batch, simulator))
    if not outcome.simulated.tally.interrupted:
        try:
            outcome.summary = build(workspace)
            outcome.alerts = alert(workspace, batch)
        except SimgapError as error:
            # What the simulation did, and cost, must still be told.
            outcome.build_failure = str(error)
    announce(outcome)
    if outcome.problems():
        raise Incomplete(outcome)
    return outcome
