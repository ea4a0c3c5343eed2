"""Conversations as tasks on a Dask cluster, which notices a lost worker and plays its conversations elsewhere.

The machine that runs the command keeps the store and the budget. A conversation reports each call's cost to it, and
waits to hear that this is stored. So workers need no disk, and stop spending when nobody answers.
"""

import asyncio
import pickle
import threading
import uuid
from collections import Counter
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import msgspec

from simgap._util.workers import CONNECT_SECONDS, WORKER_SECONDS
from simgap.errors import InputError, SimgapError, Unreachable
from simgap.models.failures import describe
from simgap.models.limits import strictest
from simgap.simulation.batch import PendingBatch
from simgap.simulation.books import Books, Play, Report
from simgap.simulation.runner import EpisodeRunner
from simgap.study.cells import Cell

try:
    import distributed
except ImportError:
    raise InputError('study.toml has [dask], which needs the dask extra: pip install ".[dask]"') from None

# How long a conversation waits to hear that its call is stored. The store may be busy with a large ingest.
ANSWER_SECONDS = 900
_starting = threading.Lock()


@asynccontextmanager
async def on_dask(pending: PendingBatch, books: Books) -> AsyncIterator[Play]:
    settings = pending.config.study.dask
    assert settings is not None
    try:
        client = distributed.Client(
            settings.scheduler, timeout=CONNECT_SECONDS, set_as_default=False, asynchronous=True
        )
        await (await client).wait_for_workers(1, timeout=WORKER_SECONDS)
    except (OSError, ValueError) as error:
        cause = f"no Dask scheduler with a worker answers at {settings.scheduler}"
        raise Unreachable(f"{cause}. Start one, or remove [dask] from study.toml. {describe(error)}") from None
    async with client:
        shards = _shard_count(pending, settings.shards or len(await client.nthreads()))
        cluster = _Cluster(client, pending, shards)
        listening = asyncio.create_task(cluster.listen(books))
        try:
            yield cluster.play
        finally:
            listening.cancel()


def _shard_count(pending: PendingBatch, wanted: int) -> int:
    """No more workers than the lowest limit on calls at once, since each needs a share of it."""
    study = pending.config.study
    limits = [strictest(study, study.settings_of(*side))[0] for series in pending.open_series for side in series.sides]
    return min(wanted, study.concurrency, len(pending.missing), *(limit for limit in limits if limit))


class _Cluster:
    def __init__(self, client: Any, pending: PendingBatch, shards: int) -> None:
        self._client, self._shards, self._run = client, shards, f"simgap-{uuid.uuid4().hex}"
        # As a task, which the scheduler keeps. Pickled, because Dask would walk every record of the packs.
        self._setup = client.submit(bytes, pickle.dumps((pending.config, pending.open_series, shards)), pure=False)
        self._playing, self._ended = Counter[str](), dict[str, asyncio.Event]()

    async def play(self, cell: Cell) -> None:
        # Left to itself, Dask would send every conversation to one worker, since none of them keeps it busy.
        worker = min(sorted(await self._workers())[: self._shards], key=self._playing.__getitem__)
        ended = self._ended[cell.episode_id] = asyncio.Event()
        given = self._run, self._setup, pickle.dumps(cell)
        future = self._client.submit(_play, *given, workers=[worker], allow_other_workers=True, pure=False)
        outcomes = asyncio.ensure_future(ended.wait()), asyncio.ensure_future(future.exception())
        self._playing[worker] += 1
        try:
            while not (await asyncio.wait(outcomes, timeout=WORKER_SECONDS, return_when=asyncio.FIRST_COMPLETED))[0]:
                await self._workers()
            if not ended.is_set():
                cause = describe(outcomes[1].exception() or outcomes[1].result())
                raise SimgapError(f"simulation failed on a Dask worker: {cause}")
        finally:
            self._playing[worker] -= 1
            # At once, or Dask would play a stored episode again if its worker were lost now.
            future.release()
            for outcome in outcomes:
                outcome.cancel()

    async def listen(self, books: Books) -> None:
        async def answer(address: str, report: Report) -> None:
            await books.record(report)
            if not report.is_under_way:
                self._ended[report.episode.episode_id].set()
            await distributed.Variable(address, self._client).set(books.is_spent)

        reports = await distributed.Queue(self._run, self._client)
        async with asyncio.TaskGroup() as group:
            while True:
                group.create_task(answer(*msgspec.json.decode(await reports.get(), type=tuple[str, Report])))

    async def _workers(self) -> list[str]:
        try:
            await self._client.wait_for_workers(1, timeout=WORKER_SECONDS)
            return list(await self._client.nthreads())
        except OSError as error:
            raise SimgapError(f"the Dask cluster has no worker that answers. {describe(error)}") from None


def _play(run: str, setup: bytes, cell: bytes) -> None:
    # It mostly waits for models, so it gives up its place among the worker's threads.
    distributed.secede()
    with _starting:
        shard, loop = _Shard(run, setup), _loop()
    asyncio.run_coroutine_threadsafe(shard.runner.play(pickle.loads(cell), shard), loop).result()


@lru_cache(maxsize=4)
class _Shard:
    """What a run's conversations on one worker share: the models with their limits, and the way home."""

    def __init__(self, run: str, setup: bytes) -> None:
        config, series, shards = pickle.loads(setup)
        self.runner = EpisodeRunner(
            config if config.folder.is_dir() else replace(config, folder=Path()), series, shards
        )
        self.is_spent = False
        self._client, self._threads = distributed.get_client(), ThreadPoolExecutor(config.study.concurrency)
        self._reports = distributed.Queue(run, self._client)

    async def record(self, report: Report) -> None:
        is_spent = await asyncio.get_running_loop().run_in_executor(self._threads, self._ask, report)
        self.is_spent |= is_spent

    def _ask(self, report: Report) -> bool:
        answer = distributed.Variable(client=self._client)
        self._reports.put(msgspec.json.encode([answer.name, report]))
        try:
            return bool(answer.get(timeout=ANSWER_SECONDS))
        finally:
            answer.delete()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """Not the worker's own, whose heartbeat must not wait for a team's code or for LiteLLM to load."""
    threading.Thread(target=(loop := asyncio.new_event_loop()).run_forever, daemon=True).start()
    return loop
