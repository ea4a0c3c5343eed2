"""Writing that is never seen half done."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yields a path to write a file or folder at, which then takes the target's place in one step."""
    # Atomic-write libraries hand out an open file. SQLite, DuckDB and exports of folders need a path.
    with TemporaryDirectory(prefix=".simgap-", dir=target.parent) as aside:
        yield (new := Path(aside, target.name))
        new.replace(target)
