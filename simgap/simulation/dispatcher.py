"""Hands cells to workers in order, stores what comes back, and decides when the run is over."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec import field as struct_field

from simgap.episode import DOMAIN_ERROR, INTERRUPTED, SCORED, Episode, Usage
from simgap.errors import SimgapError
from simgap.figures import dollars
from simgap.models.failures import SET_UP_FAULTS
from simgap.simulation.budget import Budget
from simgap.simulation.channel import DISPATCHER, Assignment, Channel, Update
from simgap.simulation.worker import HEARTBEAT
from simgap.store.simulated import Try
from simgap.study.cells import Cell, Series

# Seconds that conversations under way get to finish, once the run is stopping.
GRACE_AFTER_SIGNAL = 10.0
GRACE_AFTER_FAILURE = 2.0
# Seconds to wait for a first worker, or for one to come back.
WORKER_WAIT = 300.0
# A model's errors of one of these kinds stop a run once they outnumber its scored episodes by this many, or by the
# conversations at once if that is more: errors end sooner, so the first episodes to come back are no fair sample.
STOP_AFTER_ERRORS = 10
_REPEATING = (*SET_UP_FAULTS, "request_refused", "crashed")
_MEND_DOMAIN = "Mend the code, or have it raise simgap.Refusal, and add the pack again."


class Tally(Struct):
    """What a run has done so far."""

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
class _Worker:
    address: str
    last_received: float
    last_sent: float = 0.0
    cells: dict[str, Cell] = field(default_factory=dict)
    # What it has yet to be told: the episodes whose calls are on record, and that the budget is spent.
    recorded: list[str] = field(default_factory=list)
    knows_spent: bool = False


class Dispatcher:
    def __init__(
        self,
        cells: Iterable[Cell],
        budget: Budget[Series],
        save: Callable[[list[Try]], None],
        concurrency: int,
        workers: int = 1,
    ) -> None:
        self.tally = Tally()
        self._pending, self._budget, self._save = deque(cells), budget, save
        self._places = [concurrency // workers + (worker < concurrency % workers) for worker in range(workers)]
        self._workers: dict[int, _Worker] = {}
        self._retired: set[str] = set()
        # By the key of each try that is under way.
        self._so_far: dict[str, Usage] = {}
        self._deadline: float | None = None
        self._excess_errors, self._most_errors = Counter[tuple[str, str]](), max(STOP_AFTER_ERRORS, concurrency)

    def interrupt(self) -> None:
        """Start nothing more. Called again, do not wait for what is under way either."""
        self._stop_within(0 if self.tally.interrupted else GRACE_AFTER_SIGNAL)
        self.tally.interrupted = True

    def fail(self, cause: str) -> None:
        self.tally.failure = self.tally.failure or cause
        self._stop_within(GRACE_AFTER_FAILURE)

    async def run(self, channel: Channel, watch: Callable[[], None] = lambda: None) -> Tally:
        last_update = time.monotonic()
        while self._has_work():
            await self._hand_out(channel)
            if update := await channel.receive(DISPATCHER, Update, 0.2):
                last_update = time.monotonic()
                await self._handle([update, *await channel.waiting(DISPATCHER, Update)], channel)
            elif time.monotonic() - last_update > WORKER_WAIT and channel.silence_limit:
                self.fail(f"no Dask worker has answered for {WORKER_WAIT:.0f} s. Check the cluster.")
            await self._retire_silent_workers(channel)
            watch()
        await self._end(channel)
        if self._pending and not self._budget.covers(series := self._pending[0].series):
            limit, spent = dollars(self._budget.limit), dollars(self._budget.spent)
            if not self._budget.is_spent:
                spent += f", and an episode costs about {dollars(self._budget.expected(series).dollars)}"
            what, how = (
                ("these nights", "Give a larger --budget")
                if self._budget.is_shared
                else ("this batch", "Raise `budget` in study.toml")
            )
            self.tally.notes.append(f"The budget of {limit} for {what} is spent ({spent}). {how} to go on.")
        return self.tally

    def _has_work(self) -> bool:
        if self._deadline is not None:
            return bool(self._in_flight()) and time.monotonic() < self._deadline
        return bool(self._in_flight() or (self._pending and self._budget.covers(self._pending[0].series)))

    def _in_flight(self) -> list[Cell]:
        return [cell for worker in self._workers.values() for cell in worker.cells.values()]

    def _costs_in_flight(self) -> Iterator[tuple[Series, float]]:
        for worker in self._workers.values():
            for episode_id, cell in worker.cells.items():
                yield cell.series, self._so_far.get(worker.address + episode_id, Usage()).cost

    def _stop_within(self, seconds: float) -> None:
        self._deadline = min(time.monotonic() + seconds, self._deadline or float("inf"))

    async def _hand_out(self, channel: Channel) -> None:
        for number, worker in self._workers.items():
            cells = []
            while (
                self._deadline is None
                and self._pending
                and len(worker.cells) < self._places[number]
                and self._budget.allows(self._pending[0].series, self._costs_in_flight())
            ):
                cells.append(cell := self._pending.popleft())
                worker.cells[cell.episode_id] = cell
            news = Assignment(tuple(cells), recorded=tuple(worker.recorded), is_spent=self._budget.is_spent)
            if news != Assignment(is_spent=worker.knows_spent) or time.monotonic() - worker.last_sent > HEARTBEAT:
                worker.last_sent, worker.recorded, worker.knows_spent = time.monotonic(), [], news.is_spent
                await channel.send(worker.address, news)

    async def _handle(self, updates: list[Update], channel: Channel) -> None:
        """All that came together is stored together, so that the disk is waited for once."""
        for update in updates:
            await self._hear(update, channel)
        tries = [
            Try(one.address + one.episode.episode_id, one.episode, one.is_under_way) for one in updates if one.episode
        ]
        for one in tries:
            self._charge(one)
        try:
            if tries:
                # In a thread: waiting for the disk must not hold up conversations in this process.
                await asyncio.to_thread(self._save, tries)
        except SimgapError as error:
            self.fail(str(error))
            self._stop_within(0)
            return
        for update in updates:
            if (episode := update.episode) and not update.is_under_way:
                self._count(_series_of(episode), episode)
                if update.outage:
                    self._give_up_on(_series_of(episode), update.outage)

    async def _hear(self, update: Update, channel: Channel) -> None:
        worker = self._workers.get(update.worker)
        if update.address not in self._retired:
            if worker is None or worker.address != update.address:
                await self._retire(update.worker, channel)
                worker = self._workers[update.worker] = _Worker(update.address, 0)
            worker.last_received = time.monotonic()
            if (episode := update.episode) and update.is_under_way:
                worker.recorded.append(episode.episode_id)
            elif episode and (cell := worker.cells.pop(episode.episode_id, None)) and self._was_cut_short(episode):
                self._pending.appendleft(cell)
        if update.unusable:
            self.fail(update.unusable)

    def _was_cut_short(self, episode: Episode) -> bool:
        return episode.reason == INTERRUPTED and self._budget.is_spent

    def _charge(self, one: Try) -> None:
        episode, series = one.episode, _series_of(one.episode)
        total = Usage(cost=episode.known_cost, unpriced_calls=episode.unpriced_calls)
        new = total.since(self._so_far.pop(one.key, Usage()))
        self._budget.spent += new.cost
        self.tally.cost += new.cost
        self.tally.unpriced_calls += new.unpriced_calls
        if one.is_under_way:
            self._so_far[one.key] = total
        elif episode.status in SCORED:
            self._budget.learn(series, total.cost)
        if new.unpriced_calls and self._budget.limit is not None:
            unknown = f"calls of {series.agent} with {series.simulator} came back without token counts or a cost"
            self.fail(f"the budget cannot be kept: {unknown}. Have them reported, or remove `budget`.")

    def _count(self, series: Series, episode: Episode) -> None:
        if episode.status in SCORED:
            self.tally.scored += 1
        elif episode.reason != INTERRUPTED:
            self.tally.errors[episode.reason] += 1
            if episode.reason == DOMAIN_ERROR and self.tally.errors[DOMAIN_ERROR] == 1:
                where = f"In task {episode.task_id} of {episode.benchmark}"
                self.tally.notes.append(f"{where}, {episode.detail}\nThat is not the agent's fault. {_MEND_DOMAIN}")
            elif episode.reason != DOMAIN_ERROR:
                self.tally.first_error = self.tally.first_error or episode.detail
        self._stop_if_mostly_errors(series, episode)

    def _stop_if_mostly_errors(self, series: Series, episode: Episode) -> None:
        at_fault, _, what = episode.reason.partition("_")
        for part in (*series.sides, ("domain", series.benchmark)):
            if episode.status in SCORED:
                self._excess_errors[part] = max(0, self._excess_errors[part] - 1)
            elif part[0] == at_fault and (what in _REPEATING or episode.reason == DOMAIN_ERROR):
                self._excess_errors[part] += 1
                if self._excess_errors[part] >= self._most_errors:
                    detail = "" if episode.reason == DOMAIN_ERROR else f" {episode.detail}"
                    self.fail(f"most episodes of {part[1]} end in {episode.reason}, so the run stopped.{detail}")

    def _give_up_on(self, series: Series, model: str) -> None:
        self._pending = deque(cell for cell in self._pending if cell.series != series)
        note = f"The provider of {model} has stopped answering, so its other episodes were left for the next run."
        if note not in self.tally.notes:
            self.tally.notes.append(note)

    async def _retire_silent_workers(self, channel: Channel) -> None:
        for number, worker in list(self._workers.items()):
            if channel.silence_limit and time.monotonic() - worker.last_received > channel.silence_limit:
                await self._retire(number, channel)

    async def _retire(self, number: int, channel: Channel) -> None:
        if worker := self._workers.pop(number, None):
            self._retired.add(worker.address)
            self._pending.extendleft(reversed(worker.cells.values()))
            await channel.send(worker.address, Assignment(end=True))

    async def _end(self, channel: Channel) -> None:
        """Tell every worker to stop, and store what each had spent on the conversations it cuts short."""
        told: set[str] = set()
        while True:
            for worker in self._workers.values():
                if worker.address not in told:
                    told.add(worker.address)
                    await channel.send(worker.address, Assignment(end=True))
            update = await channel.receive(DISPATCHER, Update, HEARTBEAT if self._in_flight() else 0.05)
            if update is None:
                return
            await self._handle([update, *await channel.waiting(DISPATCHER, Update)], channel)


def _series_of(episode: Episode) -> Series:
    return Series(episode.benchmark, episode.agent, episode.simulator or "")
