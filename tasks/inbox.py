"""Ingest whatever is new in the study's inbox folder. One bad file never costs the night."""

from msgspec import Struct

from simgap.errors import InputError
from simgap.files.text import checksum, starts_like_json
from simgap.formats.recorded import Names
from simgap.ingest.paths import files_in, heads_a_folder
from simgap.store.connection import open_store
from simgap.store.ingested import has_file
from simgap.workspace import Workspace
from tasks.ingest import store_files
from tasks.stage import stage


class Inbox(Struct):
    ingested: list[str]
    refused: list[str]


@stage
def read_inbox(workspace: Workspace) -> Inbox:
    folder = workspace.root / workspace.study().schedule.inbox
    inbox = Inbox([], [])
    # Oldest first, so that a corrected table wins over the one that it corrects.
    for path in sorted(files_in(folder), key=lambda path: path.stat().st_mtime):
        try:
            with open_store(workspace) as db:
                if heads_a_folder(path) or has_file(db, checksum(path)):
                    continue
            episodes = starts_like_json(path)
            ingested = store_files.fn(workspace, [path] if episodes else [], Names(), None if episodes else path)
            inbox.ingested.append(path.name)
            inbox.refused += ingested.set_aside()[:10]
        except InputError as error:
            inbox.refused.append(f"{error} (Fix it, ingest it with `simgap ingest`, or take it out of the inbox.)")
    return inbox
