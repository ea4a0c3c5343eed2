"""Run a function over many pieces of work, in order, on a Dask cluster. Dask repeats the pieces of a lost worker."""

import pickle
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Generic, TypeVar

import distributed

from simgap.code_version import code_version
from simgap.errors import SimgapError

State = TypeVar("State")
Piece = TypeVar("Piece")
Result = TypeVar("Result")

CONNECT_SECONDS = 15
# How long any work waits for a cluster that has no worker.
WORKER_SECONDS = 120
_ASK_EVERY = 2

# On a worker: what `setup` gave, by pool and thread. It may hold a database connection, which threads cannot share.
_states: dict[tuple[str, int], Any] = {}


class NoCluster(SimgapError):
    pass


class DaskPool(Generic[State]):
    """As `simgap.workers.Workers`. Pieces and results travel by value, so the workers need no file of the study."""

    def __init__(self, setup: Callable[[], State], scheduler: str) -> None:
        self._scheduler, self._id = scheduler, uuid.uuid4().hex
        try:
            self._client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError):
            raise NoCluster(f"no Dask scheduler answers at {scheduler}") from None
        self._threads = sum(self._client.nthreads().values())
        if not self._threads:
            self._client.close()
            raise NoCluster(f"the Dask scheduler at {scheduler} has no worker")
        # As a task, which the scheduler keeps, so that it outlasts the worker that first held it.
        self._setup = self._client.submit(bytes, pickle.dumps(setup), pure=False)

    def each(self, work: Callable[[State, Piece], Result], pieces: Iterable[Piece]) -> Iterator[Callable[[], Result]]:
        pending = deque[distributed.Future[bytes]]()
        for piece in pieces:
            # Pickled here, because Dask would look through every list and record for other tasks.
            arguments = self._id, code_version(), self._setup, pickle.dumps((work, piece))
            with self._explained():
                pending.append(self._client.submit(_work_on, *arguments, pure=False))
            if len(pending) > 2 * self._threads:
                yield partial(self._result, pending.popleft())
        while pending:
            yield partial(self._result, pending.popleft())

    def close(self) -> None:
        with suppress(OSError, CancelledError, RuntimeError):
            self._client.run(_release, self._id, on_error="ignore")
        self._client.close()

    def _result(self, future: "distributed.Future[bytes]") -> Any:
        last_seen = time.monotonic()
        with self._explained():
            while True:
                with suppress(TimeoutError):
                    result = pickle.loads(future.result(_ASK_EVERY))
                    break
                if self._client.nthreads():
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > WORKER_SECONDS:
                    raise TimeoutError(f"it has had no worker for {WORKER_SECONDS} seconds")
        if isinstance(result, Exception):
            raise result
        return result

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            way_out = "What was stored is safe. Mend the cluster, or remove [dask] from study.toml, then try again."
            cause = f"{type(error).__name__}: {error}"
            raise SimgapError(f"the Dask cluster at {self._scheduler} failed. {way_out} {cause}") from None


def _work_on(pool: str, version: str, setup: bytes, job: bytes) -> bytes:
    if version != code_version():
        raise SimgapError("a worker has another version of simgap, whose results could differ")
    # An error is returned, because Dask would write a raised one to its log with the transcripts that it was given.
    try:
        if (key := (pool, threading.get_ident())) not in _states:
            _states[key] = pickle.loads(setup)()
        work, piece = pickle.loads(job)
        return pickle.dumps(work(_states[key], piece))
    except Exception as error:
        return pickle.dumps(error)


def _release(pool: str) -> None:
    for key in [key for key in list(_states) if key[0] == pool]:
        del _states[key]
