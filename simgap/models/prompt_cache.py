"""A provider caches a prompt once it has answered it. Calls that start together would each pay for it in full."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from cachetools import TTLCache

from simgap._util.jsontext import Record

CHARACTERS_A_TOKEN = 4
# Providers cache no shorter prompt.
SHORTEST_CACHED = 1024
# Seconds: for which providers keep a prompt that is not used, and that a call waits for another to cache it.
KEPT_FOR, LONGEST_WAIT = 300, 30
MOST_PROMPTS = 10_000


class PromptCache:
    """Which prompts one model's provider holds by now."""

    def __init__(self) -> None:
        self._answered = TTLCache[int, asyncio.Event](MOST_PROMPTS, KEPT_FOR)

    @asynccontextmanager
    async def warmed(self, prompt: str, tools: list[Record] | None) -> AsyncIterator[None]:
        """Around a call. The first with this prompt goes alone, and the others follow once it has ended."""
        first = self._answered.get(key := hash(prompt))
        self._answered[key] = answered = first or asyncio.Event()
        if not first and len(prompt) + len(json.dumps(tools)) < SHORTEST_CACHED * CHARACTERS_A_TOKEN:
            answered.set()
        if first and not first.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(first.wait(), LONGEST_WAIT)
        try:
            yield
        finally:
            answered.set()
