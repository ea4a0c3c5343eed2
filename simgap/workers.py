"""Run a function over many pieces of work, in order, on every core.

This is the standard library's pool, with a bound on unread results. `Executor.map` and joblib have none (with its
reader paused, joblib 1.6 ran all of 1,000 pieces), and loky's workers live on when their parent is killed.
"""

import gc
import multiprocessing
import os
import pickle
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from simgap.errors import SimgapError
from simgap.progress import warn_once

State = TypeVar("State")
_Given = TypeVar("_Given", covariant=True)
Piece = TypeVar("Piece")
Result = TypeVar("Result")

# With more, they would wait for the one process that writes.
MOST_WORKERS = 4
# Otherwise glibc frees each piece's memory and maps it again for the next, which takes a sixth of the time.
_MALLOC = {"MALLOC_TRIM_THRESHOLD_": str(128 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}

_state: Any


class Pool(Protocol[_Given]):
    """Workers on this machine, or on a Dask cluster."""

    def each(self, work: Callable[[_Given, Piece], Result], pieces: Iterable[Piece]) -> Iterator[Callable[[], Result]]:
        """For each piece, a function that returns its result or raises its error."""

    def close(self) -> None: ...


def cluster_pool(setup: Callable[[], State], scheduler: str) -> Pool[State] | None:
    """None, with a warning, if that cluster cannot be used: this machine can do the work too, only more slowly."""
    try:
        # Only here, because Dask is an extra.
        from simgap.dask_pool import DaskPool, NoCluster
    except ImportError:
        warn_once("study.toml has [dask], but simgap's dask extra is not installed. Working on this machine.")
        return None
    try:
        return DaskPool(setup, scheduler)
    except NoCluster as error:
        warn_once(f"{error}. Working on this machine.")
        return None


class Workers(Generic[State]):
    """Worker processes, started on first use. Each calls `setup` once, and passes the result to all its work."""

    def __init__(self, setup: Callable[[], State]) -> None:
        self._count = min(MOST_WORKERS, os.cpu_count() or 1)
        self._setup = setup
        self._pool: ProcessPoolExecutor | None = None

    @property
    def has_started(self) -> bool:
        return self._pool is not None

    def each(self, work: Callable[[State, Piece], Result], pieces: Iterable[Piece]) -> Iterator[Callable[[], Result]]:
        if self._pool is None:
            os.environ.update(_MALLOC | os.environ)
            self._pool = ProcessPoolExecutor(
                self._count, multiprocessing.get_context("spawn"), _start, (pickle.dumps(self._setup),)
            )
        pending = deque[Callable[[], Result]]()
        for piece in pieces:
            pending.append(_explained(self._pool.submit, _work_on, work, piece).result)
            # No more than keeps them busy, so that memory does not grow with the work.
            if len(pending) > 2 * self._count:
                yield partial(_explained, pending.popleft())
        while pending:
            yield partial(_explained, pending.popleft())

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
        self._pool = None


def _explained(call: Callable[..., Result], *arguments: object) -> Result:
    try:
        return call(*arguments)
    except BrokenProcessPool:
        raise SimgapError("a worker process ended, perhaps for lack of memory. Run the command again.") from None


def _start(setup: bytes) -> None:
    """`setup` comes pickled, so that what it imports is loaded after the environment is set."""
    global _state
    # Ctrl-C is the parent's to handle, and a worker must not outlive it however it ends.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # The workers fill the cores between them, so more threads only contend.
    os.environ["POLARS_MAX_THREADS"] = "1"
    _state = pickle.loads(setup)()
    gc.freeze()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work_on(work: Callable[[Any, Piece], Result], piece: Piece) -> Result:
    with uncollected():
        return work(_state, piece)


@contextmanager
def uncollected() -> Iterator[None]:
    """Pause the garbage collector, which takes a third of the time of work that makes many objects and no cycles."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
