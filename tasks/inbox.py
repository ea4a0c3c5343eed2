"""Ingest whatever is new in the study's inbox folder. One bad file never costs the night."""

from pathlib import Path

from msgspec import Struct

from simgap.episode import MAIN_BATCH
from simgap.errors import InputError
from simgap.formats.recorded import Names
from simgap.formats.text import checksum, open_text
from tasks.ingest import store_files
from tasks.stage import stage
from tasks.store.connection import open_store
from tasks.store.ingested import has_file
from tasks.workspace import Workspace

# What editors, browsers and copy tools call a file that they are still writing.
_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", "~")


class Inbox(Struct):
    ingested: list[str]
    refused: list[str]


@stage
def read_inbox(workspace: Workspace) -> Inbox:
    folder = workspace.root / workspace.study().schedule.inbox
    inbox = Inbox([], [])
    # Oldest first, so that a corrected table wins over the one that it corrects.
    for path in sorted(_files(folder), key=lambda path: (path.stat().st_mtime, path)):
        try:
            with open_store(workspace) as db:
                if has_file(db, checksum(path)):
                    continue
            episodes = _holds_json(path)
            store_files.fn(workspace, [path] if episodes else [], Names(), MAIN_BATCH, None if episodes else path)
            inbox.ingested.append(path.name)
        except InputError as error:
            inbox.refused.append(f"{error} (Fix it, ingest it with `simgap ingest`, or take it out of the inbox.)")
    return inbox


def _files(folder: Path) -> list[Path]:
    def hidden(path: Path) -> bool:
        return any(part.startswith((".", "~")) for part in path.relative_to(folder).parts)

    return [p for p in folder.rglob("*") if p.is_file() and not hidden(p) and not p.name.endswith(_UNFINISHED)]


def _holds_json(path: Path) -> bool:
    with open_text(path) as file:
        return file.read(4096).lstrip().startswith(("[", "{"))
