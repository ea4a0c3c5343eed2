"""Run a function over many pieces of work, in order, on one `Executor`: this machine's cores, or a Dask cluster's."""

import gc
import multiprocessing
import os
import pickle
import signal
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from typing import Any, Generic, TypeVar

from threadpoolctl import threadpool_limits

from simgap._util.code_version import code_version
from simgap._util.progress import warn_once
from simgap.errors import SimgapError

State = TypeVar("State")
Piece = TypeVar("Piece")
Result = TypeVar("Result")

# With more, they would wait for the one process that writes.
MOST_WORKERS = 4
CONNECT_SECONDS = 15
# How long any work waits for a cluster that has no worker.
WORKER_SECONDS = 120
# Otherwise glibc frees each piece's memory and maps it again for the next, which takes a sixth of the time.
_MALLOC = {"MALLOC_TRIM_THRESHOLD_": str(128 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}
# On a worker: what `setup` gave. It may hold a database connection, which threads cannot share.
_prepared = threading.local()


class Workers(Generic[State]):
    """Each worker calls `setup` once, and passes the result to all its work. Processes start on first use.

    Pieces and results travel by value, so a cluster needs no file of the study. Dask repeats a lost worker's pieces.
    """

    def __init__(self, setup: Callable[[], State], cluster: Any = None) -> None:
        self._key, self._cluster, self._setup = uuid.uuid4().hex, cluster, setup
        self._count: int = sum(cluster.nthreads().values()) if cluster else min(MOST_WORKERS, os.cpu_count() or 1)
        self._executor: Executor | None = None
        self._sent: Any = None

    @classmethod
    def on_cluster(cls, setup: Callable[[], State], scheduler: str) -> "Workers[State] | None":
        """None, with a warning, if that cluster cannot be used: this machine can do the work too, only more slowly."""
        try:
            # Only here, because Dask is an extra.
            from distributed import Client

            client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
            if client.nthreads():
                return cls(setup, client)
            client.close()
            cause = f"the Dask scheduler at {scheduler} has no worker"
        except ImportError:
            cause = "study.toml has [dask], but simgap's dask extra is not installed"
        except (OSError, ValueError):
            cause = f"no Dask scheduler answers at {scheduler}"
        warn_once(f"{cause}. Working on this machine.")
        return None

    @property
    def is_local(self) -> bool:
        """They can open this machine's files."""
        return not self._cluster

    def each(self, work: Callable[[State, Piece], Result], pieces: Iterable[Piece]) -> Iterator[Callable[[], Result]]:
        """For each piece, a function that returns its result or raises its error."""
        pending = deque[Future[bytes]]()
        for piece in pieces:
            executor = self._executor or self._start()
            # Pickled here, because Dask would look through every list and record for other tasks.
            job = pickle.dumps((work, piece))
            with self._explained():
                pending.append(executor.submit(_work_on, self._key, code_version(), self._sent, job))
            # `Executor.map` would take every piece at once, and memory would grow with the work.
            if len(pending) > 2 * self._count:
                yield partial(self._result, pending.popleft())
        while pending:
            yield partial(self._result, pending.popleft())

    def close(self) -> None:
        if self._cluster:
            self._cluster.close()
        elif self._executor:
            self._executor.shutdown(cancel_futures=True)

    def _start(self) -> Executor:
        setup = pickle.dumps(self._setup)
        if self._cluster:
            # As a task, which the scheduler keeps, so that it outlasts the worker that first held it.
            self._sent = self._cluster.submit(bytes, setup, pure=False)
            executor: Executor = self._cluster.get_executor(pure=False)
        else:
            os.environ.update(_MALLOC | os.environ)
            executor = ProcessPoolExecutor(
                self._count, multiprocessing.get_context("spawn"), _begin, (self._key, setup)
            )
        self._executor = executor
        return executor

    def _result(self, future: Future[bytes]) -> Any:
        with self._explained():
            while not wait([future], WORKER_SECONDS).done:
                if self._cluster and not self._cluster.nthreads():
                    raise TimeoutError("it has no worker")
            result = pickle.loads(future.result())
        if isinstance(result, Exception):
            raise result
        return result

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._cluster:
                raise SimgapError(
                    "a worker process ended, perhaps for lack of memory. Run the command again."
                ) from None
            way_out = "What was stored is safe. Mend the cluster, or remove [dask] from study.toml, then try again."
            raise SimgapError(f"the Dask cluster failed. {way_out} {type(error).__name__}: {error}") from None


def _begin(key: str, setup: bytes) -> None:
    """In a process of our own. `setup` comes pickled, so that its imports load after the environment is set."""
    # Ctrl-C is the parent's to handle, and a worker must not outlive it however it ends.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # The workers fill the cores between them, so more threads only contend.
    os.environ["POLARS_MAX_THREADS"] = "1"
    _prepared.state, _prepared.key = pickle.loads(setup)(), key
    gc.freeze()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work_on(key: str, version: str, setup: bytes, job: bytes) -> bytes:
    # An error is returned, because Dask would write a raised one to its log with the transcripts that it was given.
    try:
        if getattr(_prepared, "key", None) != key:
            if version != code_version():
                raise SimgapError("a Dask worker has another version of simgap, whose results could differ.")
            _prepared.state, _prepared.key = pickle.loads(setup)(), key
        with uncollected():
            work, piece = pickle.loads(job)
            return pickle.dumps(work(_prepared.state, piece))
    except Exception as error:
        return pickle.dumps(error)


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


@contextmanager
def seldom_collected() -> Iterator[None]:
    """For long work that keeps millions of objects, which the collector would keep walking, and may make cycles."""
    usual = gc.get_threshold()
    gc.set_threshold(50_000, 20, 100)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def one_thread() -> Iterator[None]:
    """For linear algebra. Our systems are many and small, and on a busy machine their threads wait for each other."""
    with threadpool_limits(1, "blas"):
        yield


@contextmanager
def loading() -> Iterator[None]:
    """Our dependencies load a million objects that all stay. Spare the collector from walking them, now and later."""
    with uncollected():
        yield
        gc.freeze()
