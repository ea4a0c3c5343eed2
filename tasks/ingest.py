"""Ingest: files become episodes and participants in the store."""

from collections.abc import Sequence
from pathlib import Path

from simgap.episode.origins import Names
from simgap.ingest.inbox import ingest_inbox
from simgap.ingest.options import Options
from simgap.ingest.storing import Ingested, ingest_files
from simgap.study.workspace import Workspace
from tasks.stage import stage


@stage
def store_files(
    workspace: Workspace, paths: Sequence[Path], flags: Names, participants: Path | None, options: Options | None = None
) -> Ingested:
    return ingest_files(workspace, paths, flags, participants, options)


@stage
def read_inbox(workspace: Workspace) -> list[str]:
    return ingest_inbox(workspace)
