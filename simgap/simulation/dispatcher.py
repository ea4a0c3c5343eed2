"""Hands cells to shards in order, stores what comes back, and decides when the run is over."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec import field as struct_field

from simgap.episode import INTERRUPTED, SCORED, Episode
from simgap.errors import SimgapError
from simgap.figures import dollars
from simgap.simulation.budget import Budget
from simgap.simulation.post import Order, Post, Report
from simgap.simulation.shard import HEARTBEAT
from simgap.study.cells import Cell, Series

# Seconds that conversations under way get to finish, once the run is stopping.
GRACE_AFTER_SIGNAL = 10.0
GRACE_AFTER_FAILURE = 2.0
# Seconds to wait for a first shard, or for one to come back.
SHARD_WAIT = 300.0


class Tally(Struct):
    scored: int = 0
    errors: Counter[str] = struct_field(default_factory=Counter)
    first_error: str | None = None
    cost: float = 0.0
    unpriced_calls: int = 0
    interrupted: bool = False
    # The run could not go on, and the user must act.
    failure: str | None = None
    # Why some cells were not tried.
    notes: list[str] = struct_field(default_factory=list)


@dataclass
class _Shard:
    address: str
    heard: float
    told: float = 0.0
    cells: dict[str, Cell] = field(default_factory=dict)


class Dispatcher:
    def __init__(
        self,
        cells: Iterable[Cell],
        budget: Budget[Series],
        save: Callable[[Episode], None],
        concurrency: int,
        shards: int = 1,
    ) -> None:
        self.tally = Tally()
        self._pending, self._budget, self._save = deque(cells), budget, save
        self._places = [concurrency // shards + (shard < concurrency % shards) for shard in range(shards)]
        self._shards: dict[int, _Shard] = {}
        self._retired: set[str] = set()
        self._deadline: float | None = None

    def interrupt(self) -> None:
        """Start nothing more. Called again, do not wait for what is under way either."""
        self._stop_within(0 if self.tally.interrupted else GRACE_AFTER_SIGNAL)
        self.tally.interrupted = True

    def fail(self, cause: str) -> None:
        self.tally.failure = self.tally.failure or cause
        self._stop_within(GRACE_AFTER_FAILURE)

    async def run(self, post: Post, watch: Callable[[], None] = lambda: None) -> Tally:
        last_word = time.monotonic()
        while self._has_work():
            await self._hand_out(post)
            if report := await post.next_report(0.2):
                last_word = time.monotonic()
                await self._take(report, post)
            elif time.monotonic() - last_word > SHARD_WAIT and post.patience:
                self.fail(f"no Dask worker has answered for {SHARD_WAIT:.0f} s. Check the cluster.")
            await self._retire_silent_shards(post)
            watch()
        await self._end(post)
        if self._pending and self._budget.is_spent:
            spent = (
                f"The budget of {dollars(self._budget.limit)} for this batch is spent ({dollars(self._budget.spent)})."
            )
            self.tally.notes.append(f"{spent} Raise `budget` in study.toml to go on.")
        return self.tally

    def _has_work(self) -> bool:
        if self._deadline is not None:
            return bool(self._in_flight()) and time.monotonic() < self._deadline
        return bool(self._in_flight() or (self._pending and not self._budget.is_spent))

    def _in_flight(self) -> list[Cell]:
        return [cell for shard in self._shards.values() for cell in shard.cells.values()]

    def _stop_within(self, seconds: float) -> None:
        self._deadline = min(time.monotonic() + seconds, self._deadline or float("inf"))

    async def _hand_out(self, post: Post) -> None:
        for number, shard in self._shards.items():
            cells = []
            while (
                self._deadline is None
                and self._pending
                and len(shard.cells) < self._places[number]
                and self._budget.allows(self._pending[0].series, [cell.series for cell in self._in_flight()])
            ):
                cells.append(cell := self._pending.popleft())
                shard.cells[cell.episode_id] = cell
            if cells or time.monotonic() - shard.told > HEARTBEAT:
                shard.told = time.monotonic()
                await post.order(shard.address, Order(tuple(cells)))

    async def _take(self, report: Report, post: Post) -> None:
        shard = self._shards.get(report.shard)
        if report.address not in self._retired:
            if shard is None or shard.address != report.address:
                await self._retire(report.shard, post)
                shard = self._shards[report.shard] = _Shard(report.address, 0)
            shard.heard = time.monotonic()
            if report.episode:
                shard.cells.pop(report.episode.episode_id, None)
        if report.unusable:
            self.fail(report.unusable)
        if episode := report.episode:
            series = Series(episode.benchmark, episode.agent, episode.simulator or "")
            await self._record(series, episode)
            if report.outage:
                self._give_up_on(series, report.outage)

    async def _record(self, series: Series, episode: Episode) -> None:
        self._budget.charge(series, episode.known_cost, episode.status in SCORED)
        self.tally.cost += episode.known_cost
        self.tally.unpriced_calls += episode.unpriced_calls
        if episode.unpriced_calls and self._budget.limit is not None:
            unknown = f"calls of {series.agent} with {series.simulator} came back without token counts or a cost"
            self.fail(f"the budget cannot hold: {unknown}. Have them reported, or remove `budget`.")
        try:
            # In a thread: waiting for the disk must not hold up conversations in this process.
            await asyncio.to_thread(self._save, episode)
        except SimgapError as error:
            self.fail(str(error))
            self._stop_within(0)
            return
        if episode.status in SCORED:
            self.tally.scored += 1
        elif episode.reason != INTERRUPTED:
            self.tally.errors[episode.reason] += 1
            self.tally.first_error = self.tally.first_error or episode.detail

    def _give_up_on(self, series: Series, model: str) -> None:
        self._pending = deque(cell for cell in self._pending if cell.series != series)
        note = f"The provider of {model} has stopped answering, so its other cells were left for the next run."
        if note not in self.tally.notes:
            self.tally.notes.append(note)

    async def _retire_silent_shards(self, post: Post) -> None:
        for number, shard in list(self._shards.items()):
            if post.patience and time.monotonic() - shard.heard > post.patience:
                await self._retire(number, post)

    async def _retire(self, number: int, post: Post) -> None:
        if shard := self._shards.pop(number, None):
            self._retired.add(shard.address)
            self._pending.extendleft(reversed(shard.cells.values()))
            await post.order(shard.address, Order(end=True))

    async def _end(self, post: Post) -> None:
        """Tell every shard to stop, and store what each had spent on the conversations it cuts short."""
        told: set[str] = set()
        while True:
            for shard in self._shards.values():
                if shard.address not in told:
                    told.add(shard.address)
                    await post.order(shard.address, Order(end=True))
            report = await post.next_report(HEARTBEAT if self._in_flight() else 0.05)
            if report is None:
                return
            await self._take(report, post)
