"""Run a function over the store's episodes, a shard at a time, and on every core when there are many."""

import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from typing import Any

from simgap.benchmark.pack import Pack
from simgap.errors import SimgapError
from simgap.study.settings import Study
from tasks.shards.context import Context, Frames
from tasks.store.connection import open_store
from tasks.store.rows import Stored, from_row
from tasks.workspace import Workspace

Work = Callable[[Context, list[Stored]], Frames]
Rows = list[dict[str, Any]]

SHARD = 500
# Below this, starting the workers takes longer than they save. Past MOST_WORKERS, writing is the limit.
WORTH_WORKERS, MOST_WORKERS = 6000, 4

_context: Context
_held = ExitStack()


def in_workers(work: Work, shards: Iterable[Rows], *setup: Any) -> Generator[Frames, None, None]:
    """`setup` is a context's workspace, study and packs. Results come in order."""
    count = min(MOST_WORKERS, os.cpu_count() or 1)
    pool, pending = (
        ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _start, setup),
        deque[Future[Frames]](),
    )
    try:
        for rows in shards:
            pending.append(pool.submit(_work_on, work, rows))
            # No more than keeps them busy, so that memory does not grow with the study.
            if len(pending) > count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenProcessPool:
        raise SimgapError("a worker process ended, perhaps for lack of memory. Try `simgap build` again.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start(workspace: Workspace, study: Study, packs: Mapping[str, Pack]) -> None:
    global _context
    # Ctrl-C is the parent's to handle, and a worker must not outlive it however it ends.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _context = Context(workspace, study, packs, _held.enter_context(open_store(workspace)))
    gc.freeze()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work_on(work: Work, rows: Rows) -> Frames:
    with uncollected():
        return work(_context, list(map(from_row, rows)))


@contextmanager
def uncollected() -> Iterator[None]:
    """Work that makes millions of objects and no cycles spends a third of its time in the collector otherwise."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
