"""Tune: search for a simulator's settings, and score the test."""

from simgap.simulation.simulate import in_this_process
from simgap.store.tunings import Tuning
from simgap.tuning import steps
from simgap.workspace import Workspace
from tasks.stage import stage


@stage
def search(workspace: Workspace, asked: steps.Request) -> Tuning:
    if workspace.study().dask is None:
        return steps.choose(workspace, asked, in_this_process)
    # Only here, because Dask is an extra.
    from tasks.dask_workers import on_dask

    return steps.choose(workspace, asked, on_dask)


@stage
def score_test(workspace: Workspace, tuning: Tuning) -> Tuning:
    return steps.score_test(workspace, tuning)
