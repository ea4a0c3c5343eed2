"""The messages between the one dispatcher and its shards, and a post for them within one process.

The dispatcher owns the store, the order of work and the budget. A shard only plays the cells it is
sent. That is why shards can live on other machines, and why losing one loses only its conversations.
"""

import asyncio
from collections import defaultdict
from typing import Protocol

from msgspec import Struct

from simgap.episode import Episode
from simgap.study.cells import Cell

DISPATCHER = "dispatcher"


class Order(Struct):
    """With no cells and no end, it only says that the dispatcher is alive."""

    cells: tuple[Cell, ...] = ()
    end: bool = False


class Report(Struct):
    """With nothing else set, it only says that the shard is alive."""

    shard: int
    # Differs when a shard is started again, after its worker died.
    address: str
    episode: Episode | None = None
    unusable: str | None = None
    outage: str | None = None


class Post(Protocol):
    # Seconds without a word after which the other end is taken for dead. None where it cannot die alone.
    patience: float | None

    async def order(self, address: str, order: Order) -> None: ...

    async def next_order(self, address: str, timeout: float) -> Order | None: ...

    async def report(self, report: Report) -> None: ...

    async def next_report(self, timeout: float) -> Report | None: ...


class LocalPost:
    patience: float | None = None

    def __init__(self) -> None:
        self._orders: dict[str, asyncio.Queue[Order]] = defaultdict(asyncio.Queue)
        self._reports: asyncio.Queue[Report] = asyncio.Queue()

    async def order(self, address: str, order: Order) -> None:
        self._orders[address].put_nowait(order)

    async def next_order(self, address: str, timeout: float) -> Order | None:
        try:
            async with asyncio.timeout(timeout):
                return await self._orders[address].get()
        except TimeoutError:
            return None

    async def report(self, report: Report) -> None:
        self._reports.put_nowait(report)

    async def next_report(self, timeout: float) -> Report | None:
        try:
            async with asyncio.timeout(timeout):
                return await self._reports.get()
        except TimeoutError:
            return None
