"""The messages between the one dispatcher and its workers, and a channel for them within one process.

The dispatcher owns the store, the order of work and the budget. A worker only plays the cells that it is
sent. That is why workers can be on other machines, and why losing one loses only its conversations.
"""

import asyncio
from collections import defaultdict
from typing import Any, Protocol, TypeVar

from msgspec import Struct

from simgap.episode import Episode
from simgap.study.cells import Cell

DISPATCHER = "dispatcher"


class Assignment(Struct):
    """Work for a worker. An empty one is a heartbeat."""

    cells: tuple[Cell, ...] = ()
    end: bool = False
    # The episodes whose last call is on record, and which may go on; and whether the budget allows no further call.
    recorded: tuple[str, ...] = ()
    is_spent: bool = False


class Update(Struct):
    """News from a worker. One with no episode is a heartbeat."""

    worker: int
    # Differs when a worker is started again, after its process died.
    address: str
    episode: Episode | None = None
    unusable: str | None = None
    outage: str | None = None
    # The conversation goes on, and `episode` has only what it has cost so far.
    is_under_way: bool = False


T = TypeVar("T", Assignment, Update)


class Channel(Protocol):
    # Seconds of silence after which the other end is taken for dead. None where it cannot die alone.
    silence_limit: float | None

    async def send(self, address: str, message: Assignment | Update) -> None: ...

    async def receive(self, address: str, kind: type[T], timeout: float) -> T | None: ...

    async def waiting(self, address: str, kind: type[T]) -> list[T]:
        """All that has come already."""


class LocalChannel:
    silence_limit: float | None = None

    def __init__(self) -> None:
        self._queues: dict[str, asyncio.Queue[Any]] = defaultdict(asyncio.Queue)

    async def send(self, address: str, message: Assignment | Update) -> None:
        self._queues[address].put_nowait(message)

    async def receive(self, address: str, kind: type[T], timeout: float) -> T | None:
        try:
            async with asyncio.timeout(timeout):
                message: T = await self._queues[address].get()
                return message
        except TimeoutError:
            return None

    async def waiting(self, address: str, kind: type[T]) -> list[T]:
        queue = self._queues[address]
        return [queue.get_nowait() for _ in range(queue.qsize())]
