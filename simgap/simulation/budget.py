"""What a batch has spent, and whether one more episode fits."""

from collections.abc import Mapping, Sequence

from simgap.episode import SCORED, Episode
from simgap.simulation.cells import Cell, Series


class Budget:
    def __init__(self, limit: float | None, spent: float, estimates: Mapping[Series, float]) -> None:
        self.limit, self.spent = limit, spent
        self._estimates = dict(estimates)
        self._scored: dict[Series, int] = {}

    @property
    def is_spent(self) -> bool:
        return self.limit is not None and self.spent >= self.limit

    def allows(self, cell: Cell, in_flight: Sequence[Cell]) -> bool:
        """Conversations under way are counted at their expected cost, so the last few run one by one."""
        if self.limit is None:
            return True
        if not in_flight:
            return not self.is_spent
        # An estimate can be far too low. One episode shows the real cost before many are started.
        if cell.series not in self._scored and any(other.series == cell.series for other in in_flight):
            return False
        return self.spent + sum(self._estimates.get(one.series, 0.0) for one in (*in_flight, cell)) <= self.limit

    def charge(self, series: Series, episode: Episode) -> None:
        self.spent += episode.known_cost
        count = self._scored[series] = self._scored.get(series, 0) + (episode.status in SCORED)
        if episode.status in SCORED:
            mean = self._estimates.get(series, 0.0)
            self._estimates[series] = mean + (episode.known_cost - mean) / count
