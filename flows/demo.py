from prefect import flow

from flows.ingest import ingest
from flows.outcome import Outcome
from flows.run import run
from simgap.study.workspace import Workspace
from tasks.demo import label_demo, write_demo


@flow(name="simgap-demo", persist_result=False)
def demo(workspace: Workspace) -> Outcome:
    """The whole pipeline, offline, on the built-in synthetic study."""
    logs, participants = write_demo(workspace)
    # With the study that has just been written.
    workspace = Workspace(workspace.root)
    ingest(workspace, [logs], participants=participants, then_build=False)
    label_demo(workspace)
    return run(workspace)
