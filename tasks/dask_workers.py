"""Simulation workers as Prefect tasks on a Dask cluster. Episodes come back as they end, so workers need no disk."""

import asyncio
import pickle
import socket
import uuid
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from prefect.settings import get_current_settings

from simgap.errors import InputError, SimgapError
from simgap.models.failures import describe
from simgap.models.limits import strictest
from simgap.simulation.batch import PendingBatch
from simgap.simulation.dispatcher import Dispatcher, Tally
from simgap.simulation.runner import EpisodeRunner
from simgap.simulation.worker import Worker
from tasks.stage import stage

try:
    import distributed
    from prefect_dask.task_runners import DaskTaskRunner

    from simgap.dask_pool import CONNECT_SECONDS, WORKER_SECONDS
    from simgap.simulation.dask_channel import dask_channel
except ImportError:
    raise InputError('study.toml has [dask], which needs the dask extra: pip install ".[dask]"') from None

# Seconds for the tasks to tell Prefect that they have ended.
WIND_DOWN_SECONDS = 5

Dispatch = Callable[[Dispatcher], Coroutine[Any, Any, Tally]]


@stage
def simulation_worker(pickled: bytes, run_id: str, shard: int, shards: int) -> None:
    """Its study comes pickled, because Prefect would otherwise walk every record of the packs."""
    config, series = pickle.loads(pickled)
    if not config.folder.is_dir():
        config = replace(config, folder=Path())
    scheduler = distributed.get_worker().scheduler.address

    async def play() -> None:
        runner = EpisodeRunner(config, series, shards)
        async with dask_channel(scheduler, run_id) as channel:
            await Worker(runner, channel, shard).work()

    asyncio.run(play())


@contextmanager
def on_dask(pending: PendingBatch) -> Iterator[tuple[int, Dispatch]]:
    """Start the workers' tasks. Yields their number, and how to run a dispatcher against them."""
    settings = pending.config.study.dask
    assert settings is not None
    run_id = uuid.uuid4().hex
    with ExitStack() as stack:
        try:
            runner = DaskTaskRunner(address=settings.scheduler, client_kwargs={"timeout": CONNECT_SECONDS})
            client = stack.enter_context(runner).client
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except (OSError, ValueError) as error:
            cause = f"no Dask scheduler with a worker answers at {settings.scheduler}"
            raise SimgapError(f"{cause}. Start one, or remove [dask] from study.toml. {describe(error)}") from None
        workers = list(client.nthreads())
        _require_reachable_prefect(workers)
        shards = _shard_count(pending, settings.shards or len(workers))
        pickled = pickle.dumps((pending.config, pending.open_series))
        futures = [
            runner.submit(simulation_worker, {"pickled": pickled, "run_id": run_id, "shard": shard, "shards": shards})
            for shard in range(shards)
        ]

        async def dispatch(dispatcher: Dispatcher) -> Tally:
            running = list(futures)

            def watch() -> None:
                for future in [future for future in running if future.wrapped_future.done()]:
                    running.remove(future)
                    try:
                        future.result()
                    except Exception as error:
                        dispatcher.fail(f"simulation failed on a Dask worker: {describe(error)}")

            async with dask_channel(settings.scheduler, run_id) as channel:
                return await dispatcher.run(channel, watch)

        try:
            yield shards, dispatch
        finally:
            for future in futures:
                future.wait(WIND_DOWN_SECONDS / shards)
                future.wrapped_future.cancel()


def _shard_count(pending: PendingBatch, wanted: int) -> int:
    """No more workers than the lowest limit on calls at once, since each needs a share of it."""
    study = pending.config.study
    limits = [strictest(study, study.settings_of(*side))[0] for series in pending.open_series for side in series.sides]
    return min(wanted, study.concurrency, len(pending.missing), *(limit for limit in limits if limit))


def _require_reachable_prefect(workers: list[str]) -> None:
    def is_here(address: str) -> bool:
        # Only an address of this machine can be bound. Nothing is sent.
        with socket.socket(socket.AF_INET6 if "[" in address else socket.AF_INET) as probe:
            try:
                probe.bind((urlsplit(address).hostname or "", 0))
            except OSError:
                return False
        return True

    host = urlsplit(get_current_settings().api.url or "").hostname or "localhost"
    if host in ("localhost", "127.0.0.1", "::1") and not all(map(is_here, workers)):
        raise InputError(
            "Dask workers on other machines cannot reach a Prefect server on loopback. "
            "Set PREFECT_API_URL to one that they can."
        )
