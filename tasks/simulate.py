"""Check the models that are new to the workspace, then play the episodes or next turns that are missing."""

from simgap.scoring.judge.runner import try_judge
from simgap.simulation import next_turn
from simgap.simulation.preflight import ModelCheck, check_new_models
from simgap.simulation.simulate import Simulated, simulate_batch
from simgap.study.cells import Part
from simgap.study.workspace import Workspace
from tasks.stage import network_stage, stage


@stage
def check_models(
    workspace: Workspace, batch: str, simulator: str | None = None, part: Part | None = None
) -> list[ModelCheck]:
    return check_new_models(workspace, try_judge, batch, simulator, part)


@network_stage
def simulate(
    workspace: Workspace,
    batch: str,
    simulator: str | None = None,
    failed_check: str | None = None,
    part: Part | None = None,
) -> Simulated:
    return simulate_batch(workspace, batch, simulator, failed_check, part)


@network_stage
def simulate_turns(workspace: Workspace, simulator: str | None, turns: int) -> Simulated:
    return next_turn.simulate_turns(workspace, lambda db: next_turn.pending_turns(workspace, db, simulator, turns))
