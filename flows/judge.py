from prefect import flow

from flows.outcome import Outcome
from flows.run import conclude
from simgap.study.workspace import Workspace
from tasks.judge import judge as get_rulings


@flow(name="simgap-judge", flow_run_name="{workspace.name} judge", persist_result=False)
def judge(workspace: Workspace, retry_void: bool = False) -> Outcome:
    """Get the judge's missing rulings, then build."""
    return conclude(workspace, Outcome(judged=get_rulings(workspace, retry_void)))
