from pathlib import Path

from prefect import flow

from flows.build import build
from flows.launcher import runnable
from simgap.episode.origins import Names
from simgap.ingest.options import Options
from simgap.ingest.storing import Ingested
from simgap.report.findings.summary import Summary
from simgap.study.workspace import Workspace
from tasks.ingest import store_files


@flow(name="simgap-ingest", flow_run_name="{workspace.name} ingest", persist_result=False)
def ingest(
    workspace: Workspace,
    paths: list[Path],
    flags: Names | None = None,
    participants: Path | None = None,
    then_build: bool = True,
    options: Options | None = None,
) -> tuple[Ingested, Summary | None]:
    """Store recorded episodes and participants, then build."""
    ingested = store_files(workspace, paths, flags or Names(), participants, options)
    return ingested, runnable(build)(workspace) if then_build else None
