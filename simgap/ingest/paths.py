"""From the files, folders and globs that a user names, to the files to read."""

import glob
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from simgap.errors import InputError
from simgap.ingest.formats.tau2_results import HEADER_FILES, SIMULATIONS

# What editors, browsers and copy tools call a file that they are still writing.
_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", "~")


class Found(NamedTuple):
    path: Path
    # Named itself, and not just met in a folder or by a glob.
    named: bool


def find_files(paths: Iterable[Path], passed_over: dict[Path, str] | None = None) -> list[Found]:
    """Adds to `passed_over` what it meets in a folder and leaves, with why."""
    found: dict[Path, Found] = {}
    for path in paths:
        matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        if not matches:
            raise InputError(f"{path}: cannot be read: no such file or folder")
        for match in matches:
            for one in _files(match, match is path, {} if passed_over is None else passed_over):
                found.setdefault(one.path.resolve(), one)
    return list(found.values())


def files_in(folder: Path, passed_over: dict[Path, str] | None = None) -> list[Path]:
    passed_over, files = {} if passed_over is None else passed_over, list[Path]()
    try:
        entries = sorted(folder.iterdir()) if folder.is_dir() else []
    except PermissionError:
        entries, passed_over[folder] = [], "cannot be opened"
    for path in entries:
        if why := _why_left(path):
            passed_over[path] = why
        else:
            files += files_in(path, passed_over) if path.is_dir() else [path]
    return files


def _why_left(path: Path) -> str | None:
    if path.name.startswith((".", "~", "__MACOSX")):
        return "hidden"
    if path.is_dir():
        # It may lead back to a folder above it.
        return "a link to a folder" if path.is_symlink() else None
    if not path.is_file():
        return "a broken link, a pipe or a device"
    return "named like a download or an edit that is not finished" if path.name.endswith(_UNFINISHED) else None


def is_run_header(path: Path) -> bool:
    """A τ² run's results.json, whose simulations lie in a folder beside it."""
    return path.name in HEADER_FILES and (path.parent / SIMULATIONS).is_dir()


def _files(path: Path, named: bool, passed_over: dict[Path, str]) -> Iterator[Found]:
    if path.is_dir():
        yield from (Found(file, False) for file in files_in(path, passed_over))
    elif not path.is_file():
        raise InputError(f"{path}: is a pipe or a device, which cannot be read twice. Save it to a file.")
    elif is_run_header(path):
        yield from (Found(file, False) for file in (path, *files_in(path.parent / SIMULATIONS, passed_over)))
    else:
        yield Found(path, named)
