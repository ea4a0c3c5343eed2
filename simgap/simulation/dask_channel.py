"""The channel between machines: queues on the Dask scheduler. Needs the `dask` extra."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import distributed
import msgspec

from simgap.simulation.channel import Assignment, T, Update


class DaskChannel:
    silence_limit: float | None = 20.0

    def __init__(self, client: Any, run_id: str) -> None:
        self._client, self._run_id = client, run_id
        self.queues: dict[str, Any] = {}

    async def send(self, address: str, message: Assignment | Update) -> None:
        await (await self._queue(address)).put(msgspec.json.encode(message))

    async def receive(self, address: str, kind: type[T], timeout: float) -> T | None:
        try:
            return msgspec.json.decode(await (await self._queue(address)).get(timeout=timeout), type=kind)
        except TimeoutError:
            return None

    async def waiting(self, address: str, kind: type[T]) -> list[T]:
        return [msgspec.json.decode(one, type=kind) for one in await (await self._queue(address)).get(batch=True)]

    async def _queue(self, address: str) -> Any:
        if address not in self.queues:
            self.queues[address] = await distributed.Queue(f"simgap-{self._run_id}-{address}", self._client)
        return self.queues[address]


@asynccontextmanager
async def dask_channel(scheduler: str, run_id: str) -> AsyncIterator[DaskChannel]:
    async with distributed.Client(scheduler, asynchronous=True, set_as_default=False) as client:
        channel = DaskChannel(client, run_id)
        try:
            yield channel
        finally:
            for queue in channel.queues.values():
                queue.close()
