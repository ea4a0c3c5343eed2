from prefect import flow

from flows.outcome import Outcome
from flows.run import conclude, judged_if_asked
from simgap.simulation.fork import TRIALS, pending_forks
from simgap.store.connection import open_store
from simgap.store.simulated import save_scratch
from simgap.study.workspace import Workspace
from tasks.simulate import simulate


@flow(name="simgap-fork", flow_run_name="{workspace.name} fork {episode} at {at}", persist_result=False)
def fork(
    workspace: Workspace,
    episode: str,
    at: int,
    agent: str | None = None,
    simulator: str | None = None,
    trials: int = TRIALS,
) -> Outcome:
    """Play on from the messages before a position of an episode; judge; then update the results."""
    pending, part = pending_forks(workspace, episode, at, agent, simulator, trials)
    with open_store(workspace) as db:
        save_scratch(db, pending.batch)
    simulator = pending.planned[0].series.simulator
    outcome = Outcome(simulate(workspace, pending.batch, simulator, None, part))
    if part.fork and part.fork.task.assertions:
        outcome.judged = judged_if_asked(workspace, outcome, simulator)
    return conclude(workspace, outcome)
