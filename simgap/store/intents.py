"""The record of an erasure that has begun: empty files beside the store, which stay until their step is done.

They are files, and not rows, so that one can be written while another program has the store locked, and so that
every command can look for them without opening it.
"""

import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Literal

from simgap.study.workspace import Workspace

# What is still to be erased: a person's rows, all that was built from the store, or the store's free pages and log.
Step = Literal["person", "published", "pages"]


def record_intent(workspace: Workspace, step: Step, name: str | None = None) -> None:
    """For a person, `name` is the hash of their id."""
    workspace.erasing.mkdir(parents=True, exist_ok=True)
    (workspace.erasing / f"{name or uuid.uuid4().hex}.{step}").touch()
    sync_folders(workspace.erasing, workspace.erasing.parent)


def intents(workspace: Workspace, step: Step) -> list[Path]:
    return sorted(workspace.erasing.glob(f"*.{step}"))


def sync_folders(*folders: Path) -> None:
    """Make new and deleted names outlast a power cut, where the system can."""
    for folder in folders:
        with suppress(OSError):
            handle = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(handle)
            finally:
                os.close(handle)
