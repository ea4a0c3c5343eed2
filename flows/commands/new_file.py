"""Writing a file that the user named."""

from contextlib import AbstractContextManager
from pathlib import Path

from simgap.errors import InputError
from simgap.files.atomic import replacing


def new_file(target: Path) -> AbstractContextManager[Path]:
    if target.exists():
        raise InputError(f"{target} is already there. Give a new name.")
    if not target.parent.is_dir():
        raise InputError(f"there is no folder {target.parent}")
    return replacing(target)
