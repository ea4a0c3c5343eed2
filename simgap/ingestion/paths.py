"""From the files, folders and globs that a user names, to the files to read."""

import glob
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from simgap.errors import InputError
from simgap.formats.tau2_results import HEADER_FILES, SIMULATIONS

# What editors, browsers and copy tools call a file that they are still writing.
_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", "~")


class Found(NamedTuple):
    path: Path
    # Named itself, and not just met in a folder or by a glob.
    named: bool


def find_files(paths: Iterable[Path]) -> list[Found]:
    found: dict[Path, Found] = {}
    for path in paths:
        matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        if not matches:
            raise InputError(f"{path}: cannot be read: no such file or folder")
        for match in matches:
            for one in _files(match, named=match is path):
                found.setdefault(one.path.resolve(), one)
    return list(found.values())


def files_in(folder: Path) -> list[Path]:
    def hidden(path: Path) -> bool:
        return any(part.startswith((".", "~", "__MACOSX")) for part in path.relative_to(folder).parts)

    return sorted(p for p in folder.rglob("*") if p.is_file() and not hidden(p) and not p.name.endswith(_UNFINISHED))


def is_run_header(path: Path) -> bool:
    """A τ² run's results.json, whose simulations lie in a folder beside it."""
    return path.name in HEADER_FILES and (path.parent / SIMULATIONS).is_dir()


def _files(path: Path, named: bool) -> Iterator[Found]:
    if path.is_dir():
        yield from (Found(file, False) for file in files_in(path))
    elif not path.is_file():
        raise InputError(f"{path}: is a pipe or a device, which cannot be read twice. Save it to a file.")
    elif is_run_header(path):
        yield from (Found(file, False) for file in (path, *files_in(path.parent / SIMULATIONS)))
    else:
        yield Found(path, named)
