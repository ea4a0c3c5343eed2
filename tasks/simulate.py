"""Check the models that are new to the workspace, then play the episodes that a batch lacks."""

from contextlib import AbstractContextManager

from simgap.preflight import ModelCheck, check_new_models
from simgap.simulation.batch import PendingBatch
from simgap.simulation.simulate import Simulated, Started, in_this_process, simulate_batch
from simgap.study.cells import Part
from simgap.workspace import Workspace
from tasks.stage import stage


@stage
def check_models(
    workspace: Workspace, batch: str, simulator: str | None = None, part: Part | None = None
) -> list[ModelCheck]:
    return check_new_models(workspace, batch, simulator, part)


@stage
def simulate(
    workspace: Workspace,
    batch: str,
    simulator: str | None = None,
    failed_check: str | None = None,
    part: Part | None = None,
) -> Simulated:
    return simulate_batch(workspace, batch, simulator, workers_for, failed_check, part)


def workers_for(pending: PendingBatch) -> AbstractContextManager[Started]:
    if pending.config.study.dask is None:
        return in_this_process(pending)
    # Only here, because Dask is an extra.
    from tasks.dask_workers import on_dask

    return on_dask(pending)
