"""What a batch has spent, and whether one more piece of work fits: an episode of a series, or a kind of ruling."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Generic, NamedTuple, TypeVar

from simgap._util.figures import dollars

Kind = TypeVar("Kind", bound=Hashable)

# After one piece of work, the next may cost this many times as much. The allowance falls with the count squared.
SURPRISE = 20
# Earlier runs count as no more pieces than this, so that a new price soon shows.
MOST_REMEMBERED = 32
_ROUNDING = 1e-9


class Expected(NamedTuple):
    dollars: float = 0.0
    # The completed pieces that it is the mean of.
    measured: int = 0


class Budget(Generic[Kind]):
    def __init__(
        self,
        limit: float | None,
        spent: float,
        expected: Mapping[Kind, Expected],
        is_shared: bool = False,
        piece: str = "an episode",
    ) -> None:
        """`is_shared` where it is for a range of nights, and not for one batch."""
        self.limit, self.spent, self.is_shared, self._piece = limit, spent, is_shared, piece
        self._expected = {kind: Expected(cost, min(count, MOST_REMEMBERED)) for kind, (cost, count) in expected.items()}

    @property
    def is_spent(self) -> bool:
        return self.limit is not None and self.spent >= self.limit - _ROUNDING

    def expected(self, kind: Kind) -> Expected:
        return self._expected.get(kind, Expected())

    def covers(self, kind: Kind) -> bool:
        """One more piece alone. A conversation that the budget cuts short is paid for and gives nothing."""
        cost, measured = self.expected(kind)
        is_too_dear = self.limit is not None and measured and self.spent + cost > self.limit + _ROUNDING
        return not (self.is_spent or is_too_dear)

    def allows(self, kind: Kind, in_flight: Iterable[tuple[Kind, float]]) -> bool:
        """`in_flight` has each piece under way with its cost so far. The last few pieces run one by one."""
        if self.limit is None:
            return True
        if not (under_way := list(in_flight)):
            return self.covers(kind)
        # An estimate can be far too low. One piece shows the real cost before many are started.
        if not self.expected(kind).measured and any(one == kind for one, _ in under_way):
            return False
        to_come = sum(max(0.0, self._cautious(one) - so_far) for one, so_far in (*under_way, (kind, 0.0)))
        return not self.is_spent and self.spent + to_come <= self.limit

    def why_spent(self, kind: Kind) -> str:
        """For work that it does not cover."""
        spent = dollars(self.spent)
        if not self.is_spent:
            spent += f", and {self._piece} costs about {dollars(self.expected(kind).dollars)}"
        what, how = (
            ("these nights", "Give a larger --budget")
            if self.is_shared
            else ("this batch", "Raise `budget` in study.toml")
        )
        return f"The budget of {dollars(self.limit)} for {what} is spent ({spent}). {how} to go on."

    def learn(self, kind: Kind, cost: float) -> None:
        """From a piece that was completed."""
        mean, measured = self.expected(kind)
        self._expected[kind] = Expected(mean + (cost - mean) / (measured + 1), measured + 1)

    def _cautious(self, kind: Kind) -> float:
        cost, measured = self.expected(kind)
        return cost * (1 + SURPRISE / measured**2) if measured else cost
