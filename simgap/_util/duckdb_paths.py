"""Giving DuckDB a path. It takes some legal names for something else.

A relative one may be read as an extension (`md:study`) or the home folder (`~`). A backslash is read as a slash. For
a file that it writes, all from the first `?` on is read as a URL's query, even when reached through a link.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from simgap.errors import bad_file

# With `$`, which Great Expectations takes for a variable.
_MISREAD = re.compile(r"[?$\\]" if os.sep == "/" else r"[?$]")
# How a draft's folder is named when it cannot be in its workspace, and is in the system's temporary folder.
DRAFT_ELSEWHERE = "simgap-draft-"


def absolute(path: Path) -> str:
    name = str(path.resolve())
    try:
        name.encode()
    except UnicodeEncodeError:
        raise bad_file(name, None, "DuckDB cannot use a path that is not UTF-8. Rename the folder or file.") from None
    return name


def is_misread(path: Path) -> bool:
    """A database that is meant for this place must be written elsewhere, and copied."""
    return _MISREAD.search(absolute(path)) is not None


@contextmanager
def to_attach(path: Path) -> Iterator[str]:
    """A name under which DuckDB can open the file for reading. It stays open after the name has gone."""
    if os.sep != "/" or "\\" not in absolute(path):
        yield absolute(path)
        return
    with TemporaryDirectory() as folder:
        (link := Path(folder, "warehouse.duckdb")).symlink_to(absolute(path))
        yield str(link)


def delete_draft(folder: Path) -> None:
    """With the temporary folder that it may be a link to."""
    real = folder.resolve()
    if real.is_dir() and (not folder.is_symlink() or real.name.startswith(DRAFT_ELSEWHERE)):
        shutil.rmtree(real)
    folder.unlink(missing_ok=True)
