"""Ingest whatever is new in the study's inbox folder. A bad file is reported, and the rest go on."""

from pathlib import Path

from simgap._util.files.text import checksum, starts_like_json
from simgap.episode.origins import Names
from simgap.errors import InputError
from simgap.ingest.formats.episodes import format_of
from simgap.ingest.paths import files_in, is_run_header
from simgap.ingest.storing import ingest_files
from simgap.store.connection import open_store
from simgap.store.files import is_up_to_date
from simgap.study.workspace import Workspace


def ingest_inbox(workspace: Workspace) -> list[str]:
    """Returns what was wrong with the files and records that were not stored."""
    folder = workspace.root / workspace.study.schedule.inbox
    refused = []
    # Oldest first, so that a corrected table wins over the one that it corrects.
    for path in sorted(files_in(folder), key=lambda path: path.stat().st_mtime):
        try:
            with open_store(workspace) as db:
                if is_run_header(path) or is_up_to_date(db, checksum(path)):
                    continue
            episodes = starts_like_json(path) or _holds_episodes(path)
            ingested = ingest_files(workspace, [path] if episodes else [], Names(), None if episodes else path)
            refused += ingested.set_aside()[:10]
        except InputError as error:
            refused.append(f"{error} (Fix it, ingest it with `simgap ingest`, or take it out of the inbox.)")
    return refused


def _holds_episodes(path: Path) -> bool:
    """Any other file is taken for a table of people."""
    try:
        return bool(format_of(path))
    except InputError:
        return False
