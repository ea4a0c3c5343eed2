"""Judge: get the rulings that are missing."""

from simgap.scoring.judge.runner import Judged, get_rulings
from simgap.study.cells import SharedBudget
from simgap.study.workspace import Workspace
from tasks.stage import stage


@stage
def judge(
    workspace: Workspace, retry_void: bool = False, simulator: str | None = None, shared: SharedBudget | None = None
) -> Judged:
    return get_rulings(workspace, retry_void, simulator, shared)
