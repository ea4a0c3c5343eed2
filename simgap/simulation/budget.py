"""What a batch has spent, and whether one more piece of work fits: an episode of a series, or a kind of ruling."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Generic, TypeVar

Kind = TypeVar("Kind", bound=Hashable)


class Budget(Generic[Kind]):
    def __init__(
        self, limit: float | None, spent: float, estimates: Mapping[Kind, float], is_shared: bool = False
    ) -> None:
        """`is_shared` where it is for a range of nights, and not for one batch."""
        self.limit, self.spent, self.is_shared = limit, spent, is_shared
        self._estimates = dict(estimates)
        self._whole: dict[Kind, int] = {}

    @property
    def is_spent(self) -> bool:
        return self.limit is not None and self.spent >= self.limit

    def allows(self, kind: Kind, in_flight: Sequence[Kind]) -> bool:
        """Work under way is counted at its expected cost, so the last few pieces run one by one."""
        if self.limit is None:
            return True
        if not in_flight:
            return not self.is_spent
        # An estimate can be far too low. One piece shows the real cost before many are started.
        if not self._whole.get(kind) and kind in in_flight:
            return False
        return self.spent + sum(self._estimates.get(one, 0.0) for one in (*in_flight, kind)) <= self.limit

    def charge(self, kind: Kind, cost: float, whole: bool) -> None:
        """Add what was spent. Only work that was completed counts towards the expected cost of the rest."""
        self.spent += cost
        count = self._whole[kind] = self._whole.get(kind, 0) + whole
        if whole:
            mean = self._estimates.get(kind, 0.0)
            self._estimates[kind] = mean + (cost - mean) / count
