from pathlib import Path

from prefect import flow

from flows.launcher import runnable
from simgap._util.workers import loading
from simgap.episode.origins import Names
from simgap.ingest.options import Options
from simgap.ingest.storing import Ingested
from simgap.report.findings.finding import Finding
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
) -> tuple[Ingested, list[Finding] | None]:
    """Store recorded episodes and participants, then build."""
    ingested = store_files(workspace, paths, flags or Names(), participants, options)
    if not then_build:
        return ingested, None
    # Only now, so that a file which is refused or only stored does not wait seconds for Great Expectations.
    with loading():
        from flows.build import build
    return ingested, runnable(build)(workspace)
