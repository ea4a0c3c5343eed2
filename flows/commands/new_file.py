"""Writing a file that the user named."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from simgap.errors import InputError


@contextmanager
def new_file(target: Path) -> Iterator[Path]:
    """A file or folder, written aside and moved in, so that one which is cut short cannot pass for a whole one."""
    if target.exists():
        raise InputError(f"{target} is already there. Give a new name.")
    if not target.parent.is_dir():
        raise InputError(f"there is no folder {target.parent}")
    with TemporaryDirectory(prefix=".simgap-", dir=target.parent) as aside:
        yield (partial := Path(aside, target.name))
        partial.replace(target)
