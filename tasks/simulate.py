"""Check the models that are new to the workspace, then play the episodes that a batch lacks."""

from simgap.scoring.judge.runner import try_judge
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
