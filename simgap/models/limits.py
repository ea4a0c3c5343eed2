"""Keep within a provider's limits on calls at once and calls a minute."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext


class Limiter:
    def __init__(self, concurrency: int | None, requests_per_minute: float | None) -> None:
        self._slots = asyncio.Semaphore(concurrency) if concurrency else nullcontext()
        self._spacing = 60 / requests_per_minute if requests_per_minute else 0.0
        self._turn = asyncio.Lock()
        self._next_start = 0.0

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        async with self._slots:
            if self._spacing:
                # Evenly spaced, because providers enforce a minute's limit over much shorter windows.
                async with self._turn:
                    await asyncio.sleep(max(0.0, self._next_start - time.monotonic()))
                    self._next_start = time.monotonic() + self._spacing
            yield
