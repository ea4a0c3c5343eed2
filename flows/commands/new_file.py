"""Writing a file that the user named."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from simgap.errors import InputError


@contextmanager
def new_file(target: Path) -> Iterator[Path]:
    """A file or folder, written aside and moved in, so that one which is cut short cannot pass for a whole one."""
    if target.exists():
        raise InputError(f"{target} is already there. Give a new name.")
    if not target.parent.is_dir():
        raise InputError(f"there is no folder {target.parent}")
    partial = target.with_name(f"{target.name}.part")
    try:
        yield partial
        partial.replace(target)
    finally:
        shutil.rmtree(partial) if partial.is_dir() else partial.unlink(missing_ok=True)
