"""How a conversation reports each call and its end, wherever it is played."""

import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from simgap.episode import Answer, Episode, Usage
from simgap.study.cells import Cell

# Seconds. A free call that is quicker than this costs less to make again than to store.
QUICK = 0.02


class Report(Struct):
    """A try at a cell, after one of its calls or at its end."""

    episode: Episode
    # The same from its first call to its end.
    key: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)
    is_under_way: bool = False
    # Why no call of one of its models can work, and the model whose provider has stopped answering.
    unusable: str | None = None
    outage: str | None = None
    # Why its backend could not be closed.
    not_closed: str | None = None
    # The earlier run's try that it goes on from and takes the place of, and what that had cost.
    resumes: int | None = None
    paid_before: Usage = msgspec.field(default_factory=Usage)
    # An earlier run left it under way, but it could not go on from there.
    is_restarted: bool = False


class Books(Protocol):
    """Where tries and their costs are kept."""

    @property
    def is_spent(self) -> bool: ...

    async def record(self, report: Report) -> None:
        """Returns once it is stored."""


Play = Callable[[Cell], Awaitable[None]]


@dataclass
class EpisodeMeter:
    """Keeps a conversation on record as an interrupted try, which is what it will be if the process is killed."""

    books: Books
    has_budget: bool
    # Its `episode` has the players.
    begun: Report
    # The conversation as it stands, with the reply that has just come. None where it is never resumed.
    so_far: Callable[[Answer | None], Episode] | None = None

    def is_spent(self) -> bool:
        return self.books.is_spent

    async def record(self, call: Usage, answer: Answer | None) -> None:
        is_billed = call.cost or (call.unpriced_calls and (call.input_tokens or self.has_budget))
        is_worth_keeping = self.so_far and (call.input_tokens or call.seconds > QUICK)
        if is_billed or (is_worth_keeping and not self.begun.episode.synthetic):
            episode = self.so_far(answer) if self.so_far else self.begun.episode
            players = {side: replace(one, usage=replace(one.usage)) for side, one in episode.players.items()}
            await self.books.record(replace(self.begun, episode=replace(episode, players=players), is_under_way=True))
