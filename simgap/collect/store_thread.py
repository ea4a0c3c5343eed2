"""The study app's way to the store."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from simgap.store.connection import Store

T = TypeVar("T")


class StoreThread:
    """One thread: waiting for the disk holds up no conversation, and no two changes interleave."""

    def __init__(self, db: Store) -> None:
        self._db, self._thread = db, ThreadPoolExecutor(1)
        self._locks = WeakValueDictionary[str, asyncio.Lock]()

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        """`work` takes the store first."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, self._db, *arguments)

    def lock(self, person: str) -> asyncio.Lock:
        """To be held from reading a person's visit until it is saved."""
        return self._locks.setdefault(person, asyncio.Lock())
