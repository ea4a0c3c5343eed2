"""Writing that is never seen half done."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from simgap.errors import InputError

# How the folders are named in which files are written. One that is left over was a killed command's.
UNFINISHED = ".simgap-unfinished-"


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yields a path to write a file or folder at, which then takes the target's place in one step."""
    # Atomic-write libraries hand out an open file. SQLite, DuckDB and exports of folders need a path.
    with TemporaryDirectory(prefix=UNFINISHED, dir=target.parent) as aside:
        yield (new := Path(aside, target.name))
        new.replace(target)


def new_file(target: Path) -> AbstractContextManager[Path]:
    if target.exists():
        raise InputError(f"{target} is already there. Give a new name.")
    if not target.parent.is_dir():
        raise InputError(f"there is no folder {target.parent}")
    return replacing(target)


def write_json(path: Path, value: object) -> None:
    """For a file that people read and edit."""
    with replacing(path) as new:
        new.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
