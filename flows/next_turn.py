from prefect import flow

from flows.outcome import Outcome
from flows.run import conclude
from simgap.simulation.next_turn import TURNS
from simgap.study.workspace import Workspace
from tasks.simulate import simulate_turns


@flow(name="simgap-next-turn", flow_run_name="{workspace.name} next turns", persist_result=False)
def next_turn(workspace: Workspace, simulator: str | None = None, turns: int = TURNS) -> Outcome:
    """Ask each simulator, or one, for its next turn at sampled points of people's chats; then update the results."""
    return conclude(workspace, Outcome(simulate_turns(workspace, simulator, turns)))
