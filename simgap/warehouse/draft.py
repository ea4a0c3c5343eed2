"""The next warehouse as a draft file, and putting that in the place of the published one."""

import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from simgap._util.duckdb_paths import DRAFT_ELSEWHERE, delete_draft, is_misread
from simgap._util.files.atomic import UNFINISHED
from simgap.errors import SimgapError
from simgap.warehouse.connection import FRUGAL, OFFLINE, STORAGE
from simgap.warehouse.writing import Writer

DraftOf = Callable[[bool], Path]


@contextmanager
def draft_file(folder: Path, last: Path) -> Iterator[DraftOf]:
    """Yields a function that gives the draft's path: with True, of a copy of the `last` warehouse.

    The copy begins at once, while the caller works out whether it is wanted. `folder` is deleted however this ends.
    """
    delete_draft(folder)
    if is_misread(folder):
        # Through a link, so that the next build or erasure finds it if this one is killed.
        folder.symlink_to(tempfile.mkdtemp(prefix=DRAFT_ELSEWHERE), target_is_directory=True)
    else:
        folder.mkdir()
    draft = folder.resolve() / "warehouse.duckdb"
    try:
        with ThreadPoolExecutor(1) as background:
            copied = background.submit(shutil.copyfile, last, draft)

            def path(as_copy: bool) -> Path:
                error = copied.exception()
                if not as_copy:
                    draft.unlink(missing_ok=True)
                elif error:
                    raise _unwritten(getattr(error, "strerror", error))
                return draft

            yield path
    except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as error:
        raise _unwritten(error) from None
    finally:
        with suppress(OSError):
            delete_draft(folder)


@contextmanager
def writing(draft: Path) -> Iterator[Writer]:
    """One transaction, because every commit would write the last rows of each table over again."""
    config = OFFLINE | FRUGAL | {"storage_compatibility_version": STORAGE}
    with duckdb.connect(draft, config=config) as db, ThreadPoolExecutor(1) as background:
        # A copy of a large warehouse takes seconds to reach the disk, which the commit would otherwise wait for.
        synced = background.submit(_sync, draft)
        yield Writer(db.begin())
        synced.result()
        # Closing would also checkpoint, but would not say if that failed on a full disk.
        db.commit().execute("CHECKPOINT")


def swap(draft: Path, warehouse: Path) -> None:
    if not draft.parent.name.startswith(DRAFT_ELSEWHERE):
        _replace(draft, warehouse)
        return
    # It may be on another file system, and a swap is atomic only within one.
    with tempfile.TemporaryDirectory(prefix=UNFINISHED, dir=warehouse.parent) as beside:
        try:
            copy = shutil.copyfile(draft, Path(beside, warehouse.name))
        except OSError as error:
            raise _unwritten(error.strerror) from None
        _replace(copy, warehouse)


def _replace(draft: Path, warehouse: Path) -> None:
    _sync(draft)
    # An analyst's writes to the old file would otherwise be replayed onto the new one.
    warehouse.with_name(f"{warehouse.name}.wal").unlink(missing_ok=True)
    try:
        with _freed_in_background(warehouse):
            draft.replace(warehouse)
    except PermissionError as error:
        raise SimgapError(f"{warehouse} cannot be replaced: {error.strerror}. Close it, then `simgap build`.") from None


@contextmanager
def _freed_in_background(path: Path) -> Iterator[None]:
    """Whoever closes a large deleted file last waits for its blocks to be freed. Windows cannot replace an open one."""
    held = os.open(path, os.O_RDONLY) if os.name == "posix" and os.access(path, os.R_OK) else None
    try:
        yield
    finally:
        if held is not None:
            threading.Thread(target=os.close, args=[held]).start()


def _sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _unwritten(cause: object) -> SimgapError:
    way_out = "The store and the old warehouse are as they were. Check the disk, then `simgap build`."
    return SimgapError(f"the new warehouse cannot be written. {way_out} The cause: {cause}")
