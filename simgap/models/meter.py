"""What stands between a model and the money: asked before each call, and told what each one cost."""

from typing import Protocol

from simgap.episode import INTERRUPTED, Answer, EpisodeOver, Usage
from simgap.errors import SimgapError


class BudgetSpent(EpisodeOver):
    """Like any interrupted try, it is kept for its cost and is nobody's error."""

    def __init__(self) -> None:
        super().__init__("error", INTERRUPTED, "the budget is spent")


class NotRecorded(SimgapError):
    """The call must not be made again: it was answered, and it is the store that failed."""


class Meter(Protocol):
    def is_spent(self) -> bool: ...

    async def record(self, call: Usage, answer: Answer | None) -> None:
        """Returns once the call's cost would outlast a crash. A side's call comes with its `answer`."""
