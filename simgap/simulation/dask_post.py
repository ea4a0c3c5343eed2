"""The post between machines: queues on the Dask scheduler. Needs the `dask` extra."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import distributed
import msgspec

from simgap.simulation.post import DISPATCHER, Order, Report

T = TypeVar("T")


class DaskPost:
    patience: float | None = 20.0

    def __init__(self, client: Any, run_id: str) -> None:
        self._client, self._run_id = client, run_id
        self._queues: dict[str, Any] = {}

    async def order(self, address: str, order: Order) -> None:
        await (await self._queue(address)).put(msgspec.json.encode(order))

    async def next_order(self, address: str, timeout: float) -> Order | None:
        return await self._take(address, timeout, Order)

    async def report(self, report: Report) -> None:
        await (await self._queue(DISPATCHER)).put(msgspec.json.encode(report))

    async def next_report(self, timeout: float) -> Report | None:
        return await self._take(DISPATCHER, timeout, Report)

    def release(self) -> None:
        for queue in self._queues.values():
            queue.close()

    async def _take(self, address: str, timeout: float, shape: type[T]) -> T | None:
        try:
            return msgspec.json.decode(await (await self._queue(address)).get(timeout=timeout), type=shape)
        except TimeoutError:
            return None

    async def _queue(self, address: str) -> Any:
        if address not in self._queues:
            self._queues[address] = await distributed.Queue(f"simgap-{self._run_id}-{address}", self._client)
        return self._queues[address]


@asynccontextmanager
async def dask_post(scheduler: str, run_id: str) -> AsyncIterator[DaskPost]:
    async with distributed.Client(scheduler, asynchronous=True, set_as_default=False) as client:
        post = DaskPost(client, run_id)
        try:
            yield post
        finally:
            post.release()
