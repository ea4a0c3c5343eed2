"""Lay out the demo's workspace."""

from pathlib import Path

from simgap.demo import BENCHMARK
from simgap.demo.files import study_text, write_inputs, write_pack
from simgap.demo.labels import label_failures
from simgap.study.workspace import Workspace
from tasks.stage import stage


@stage
def write_demo(workspace: Workspace) -> tuple[Path, Path]:
    """Returns the chat logs and participant table to ingest. A study that was edited is kept."""
    pack = write_pack(workspace.benchmarks / BENCHMARK)
    if not workspace.study_file.exists():
        workspace.study_file.write_text(study_text(), encoding="utf-8")
    workspace.mark_swept()
    return write_inputs(workspace.root / "inputs", pack)


@stage
def label_demo(workspace: Workspace) -> None:
    label_failures(workspace)
