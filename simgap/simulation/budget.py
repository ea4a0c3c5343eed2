"""What a batch has spent, and whether one more episode fits."""

from collections.abc import Iterable, Mapping

from simgap.episode import SCORED, Episode
from simgap.simulation.cells import Cell, Series


class Budget:
    def __init__(self, limit: float | None, spent: float, estimates: Mapping[Series, float]) -> None:
        self.limit, self.spent = limit, spent
        self._estimates = dict(estimates)
        self._seen: dict[Series, int] = {}

    @property
    def is_spent(self) -> bool:
        return self.limit is not None and self.spent >= self.limit

    def allows(self, cell: Cell, in_flight: Iterable[Cell]) -> bool:
        """Conversations under way are counted at their expected cost, so the last few run one by one."""
        if self.limit is None:
            return True
        promised = [self._estimates.get(other.series, 0.0) for other in in_flight]
        if not promised:
            return not self.is_spent
        return self.spent + sum(promised) + self._estimates.get(cell.series, 0.0) <= self.limit

    def charge(self, series: Series, episode: Episode) -> None:
        cost = episode.known_cost
        self.spent += cost
        if episode.status in SCORED:
            # A running mean in which the first estimate counts as one episode.
            seen = self._seen[series] = self._seen.get(series, 0) + 1
            estimate = self._estimates.get(series, cost)
            self._estimates[series] = estimate + (cost - estimate) / (seen + 1)
