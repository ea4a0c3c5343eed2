"""The time in which one side works out a message, and may run its tools itself, from any thread."""

import threading
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple, Self

from simgap.environment.domain import Result
from simgap.episode import EpisodeOver

# A model in the side's own loop usually replies once it is told to, and so reports what it cost.
CALLS_AFTER_THE_END = 3


class ConversationOver(BaseException):
    """Stops a loop that keeps calling tools after the end. No `except Exception` catches it."""


class ReportedCall(NamedTuple):
    name: str
    arguments: str
    result: str


class Live(NamedTuple):
    """What an agent has of a live pack."""

    backend: Any
    record: Callable[[Sequence[ReportedCall]], Awaitable[None]]


class Turn:
    OVER = Result("Error: the conversation is over. Call no more tools, and reply.", failed=True)

    def __init__(self, run_call: Callable[[str, str], tuple[Result, EpisodeOver | None]]) -> None:
        self.calls, self._run_call, self._lock = 0, run_call, threading.Lock()
        self.live: Live | None = None
        self._ending: EpisodeOver | None = None
        self._is_open, self._late_calls = True, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """If a call ended the episode, that stands, whatever the side did next."""
        self.close()
        if self._ending and isinstance(error, Exception | None):
            raise self._ending from None

    def close(self) -> None:
        with self._lock:
            self._is_open = False

    def run(self, name: str, arguments: str) -> Result:
        with self._lock:
            if self._is_open and not self._ending:
                self.calls += 1
                result, self._ending = self._run_call(name, arguments)
                return result
            self._late_calls += 1
            if self._late_calls > CALLS_AFTER_THE_END:
                raise ConversationOver
            return self.OVER
