"""Export: the episodes that the warehouse holds, as chat logs that ingest again with the same verdicts."""

from typing import IO

import msgspec

from simgap.formats import chat_logs
from tasks.store.connection import open_store
from tasks.store.counted import left_out
from tasks.store.rows import from_row
from tasks.workspace import Workspace


def export_chat_logs(workspace: Workspace, file: IO[bytes]) -> int:
    synthetic = {name for name, pack in workspace.packs().items() if pack.manifest.synthetic}
    written = 0
    with open_store(workspace) as db:
        db.execute("BEGIN")
        skipped = left_out(db).copies
        for row in db.execute("SELECT * FROM episodes WHERE NOT retracted"):
            if row["episode_id"] not in skipped:
                mark = {"synthetic": True} if row["benchmark"] in synthetic else {}
                file.write(msgspec.json.encode(chat_logs.write(from_row(row).episode) | mark) + b"\n")
                written += 1
    return written
