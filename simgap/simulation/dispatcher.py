"""Starts cells in order, stores what comes back, and decides when the run is over."""

import asyncio
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct, field

from simgap.episode import BACKEND_ERROR, DOMAIN_ERROR, INTERRUPTED, SCORED, Episode, Usage
from simgap.errors import SimgapError
from simgap.models.failures import SET_UP_FAULTS
from simgap.simulation.books import Play, Report
from simgap.simulation.budget import Budget
from simgap.store.simulated import Try
from simgap.study.cells import Cell, Series

# Seconds that conversations under way get to finish, once the run is stopping.
GRACE_AFTER_SIGNAL = 10.0
GRACE_AFTER_FAILURE = 2.0
# A model's errors of one of these kinds stop a run once they outnumber its scored episodes by this many, or by the
# conversations at once if that is more: errors end sooner, so the first episodes to come back are no fair sample.
STOP_AFTER_ERRORS = 10
# Seconds. A commit costs as much CPU as storing three turns, so in a busy run turns wait this long for others.
BETWEEN_SAVES = 0.03
_REPEATING = (*SET_UP_FAULTS, "request_refused", "crashed")
_MEND_DOMAIN = "Mend the code, or have it raise simgap.Refusal, and add the pack again."


class Tally(Struct):
    """What a run has done so far."""

    scored: int = 0
    errors: Counter[str] = field(default_factory=Counter)
    first_error: str | None = None
    cost: float = 0.0
    unpriced_calls: int = 0
    # Conversations that an earlier run left under way: those that went on, and those that could not.
    resumed: int = 0
    restarted: int = 0
    interrupted: bool = False
    # The run could not go on, and the user must act.
    failure: str | None = None
    # Why some cells were not tried.
    notes: list[str] = field(default_factory=list)


class Backends(NamedTuple):
    """The live benchmarks, and how many of their backends may be open at once."""

    benchmarks: frozenset[str] = frozenset()
    most: int | None = None


class Dispatcher:
    """It owns the store, the order of work and the budget, wherever the conversations are played."""

    def __init__(
        self,
        cells: Iterable[Cell],
        budget: Budget[Series],
        save: Callable[[list[Try]], None],
        concurrency: int,
        backends: Backends | None = None,
    ) -> None:
        self.tally, self._backends = Tally(), backends or Backends()
        self._pending, self._budget, self._save, self._concurrency = deque(cells), budget, save, concurrency
        self._playing: dict[asyncio.Task[None], Cell] = {}
        # Of what is under way: by the key of each try, and by the id of each episode.
        self._so_far, self._cost_of = dict[str, Usage](), dict[str, float]()
        self._unsaved, self._saving = list[Report](), asyncio.Lock()
        self._next_save, self._all_came = 0.0, asyncio.Event()
        self._deadline: float | None = None
        self._excess_errors, self._most_errors = Counter[tuple[str, str]](), max(STOP_AFTER_ERRORS, concurrency)

    @property
    def is_spent(self) -> bool:
        return self._budget.is_spent

    def interrupt(self) -> None:
        """Start nothing more. Called again, do not wait for what is under way either."""
        self._stop_within(0 if self.tally.interrupted else GRACE_AFTER_SIGNAL)
        self.tally.interrupted = True

    async def run(self, play: Play) -> Tally:
        async with asyncio.TaskGroup() as group:
            while True:
                while self._may_start_another():
                    cell = self._pending.popleft()
                    self._playing[group.create_task(self._play(play, cell))] = cell
                if not self._playing or time.monotonic() >= (self._deadline or math.inf):
                    break
                for ended in (await asyncio.wait(self._playing, timeout=0.2, return_when=asyncio.FIRST_COMPLETED))[0]:
                    del self._playing[ended]
            for conversation in self._playing:
                conversation.cancel()
        await self._save_all()
        if self._pending and not self._budget.covers(series := self._pending[0].series):
            self.tally.notes.append(self._budget.why_spent(series))
        return self.tally

    async def record(self, report: Report) -> None:
        self._charge(report)
        self._unsaved.append(report)
        if len(self._unsaved) >= len(self._playing):
            self._all_came.set()
        # Others' reports may be stored with this one, whatever becomes of its conversation.
        await asyncio.shield(self._save_all())

    async def _play(self, play: Play, cell: Cell) -> None:
        try:
            await play(cell)
        except SimgapError as error:
            self._fail(str(error))

    def _may_start_another(self) -> bool:
        if self._deadline is not None or not self._pending or len(self._playing) >= self._concurrency:
            return False
        live, most = self._backends
        if (
            most
            and self._pending[0].benchmark in live
            and sum(one.benchmark in live for one in self._playing.values()) >= most
        ):
            return False
        in_flight = ((cell.series, self._cost_of.get(cell.episode_id, 0.0)) for cell in self._playing.values())
        return self._budget.allows(self._pending[0].series, in_flight)

    def _fail(self, cause: str, grace: float = GRACE_AFTER_FAILURE) -> None:
        self.tally.failure = self.tally.failure or cause
        self._stop_within(grace)

    def _stop_within(self, seconds: float) -> None:
        self._deadline = min(time.monotonic() + seconds, self._deadline or math.inf)

    async def _save_all(self) -> None:
        """All that came while the last were being stored are stored together, so that the disk is waited for once."""
        async with self._saving:
            if 0 < len(self._unsaved) < len(self._playing) and (early := self._next_save - time.monotonic()) > 0:
                self._all_came.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._all_came.wait(), early)
            reports, self._unsaved = self._unsaved, []
            try:
                if reports:
                    self._next_save = time.monotonic() + BETWEEN_SAVES
                    # In a thread: waiting for the disk must not hold up conversations in this process.
                    await asyncio.to_thread(
                        self._save, [Try(one.key, one.episode, one.is_under_way, one.resumes) for one in reports]
                    )
            except SimgapError as error:
                self._fail(str(error), grace=0)
                return
        for report in reports:
            if report.unusable:
                self._fail(report.unusable)
            if report.not_closed and self._backends.most:
                self._fail(
                    f"{report.not_closed}\nThe next conversation might have met what it left, so the run stopped."
                )
            elif report.not_closed and not any(note.startswith("Once or more") for note in self.tally.notes):
                self.tally.notes.append(f"Once or more, {report.not_closed}")
            if not report.is_under_way:
                self.tally.resumed += report.resumes is not None
                self.tally.restarted += report.is_restarted
                self._count(cell := Cell.of(report.episode), report.episode)
                if report.outage:
                    self._give_up_on(cell.series, report.outage)

    def _charge(self, report: Report) -> None:
        episode, series = report.episode, Cell.of(report.episode).series
        total = Usage(cost=episode.known_cost, unpriced_calls=episode.unpriced_calls)
        new = total.since(self._so_far.pop(report.key, report.paid_before))
        self._budget.spent += new.cost
        self.tally.cost += new.cost
        self.tally.unpriced_calls += new.unpriced_calls
        self._cost_of.pop(episode.episode_id, None)
        if report.is_under_way:
            self._so_far[report.key], self._cost_of[episode.episode_id] = total, total.cost
        elif episode.status in SCORED:
            self._budget.learn(series, total.cost)
        if new.unpriced_calls and self._budget.limit is not None:
            unknown = f"calls of {series.agent} with {series.simulator} came back without token counts or a cost"
            self._fail(f"the budget cannot be kept: {unknown}. Have them reported, or remove `budget`.")

    def _count(self, cell: Cell, episode: Episode) -> None:
        if episode.status in SCORED:
            self.tally.scored += 1
        elif episode.reason == INTERRUPTED:
            self._pending.appendleft(cell)
        else:
            self.tally.errors[episode.reason] += 1
            if episode.reason == DOMAIN_ERROR and self.tally.errors[DOMAIN_ERROR] == 1:
                where = f"In task {episode.task_id} of {episode.benchmark}"
                self.tally.notes.append(f"{where}, {episode.detail}\nThat is not the agent's fault. {_MEND_DOMAIN}")
            elif episode.reason != DOMAIN_ERROR:
                self.tally.first_error = self.tally.first_error or episode.detail
        self._stop_if_mostly_errors(cell.series, episode)

    def _stop_if_mostly_errors(self, series: Series, episode: Episode) -> None:
        at_fault, _, what = episode.reason.partition("_")
        for part in (*series.sides, ("domain", series.benchmark), ("backend", series.benchmark)):
            if episode.status in SCORED:
                self._excess_errors[part] = max(0, self._excess_errors[part] - 1)
            elif part[0] == at_fault and (what in _REPEATING or episode.reason in (DOMAIN_ERROR, BACKEND_ERROR)):
                self._excess_errors[part] += 1
                if self._excess_errors[part] >= self._most_errors:
                    detail = "" if episode.reason == DOMAIN_ERROR else f" {episode.detail}"
                    self._fail(f"most episodes of {part[1]} end in {episode.reason}, so the run stopped.{detail}")

    def _give_up_on(self, series: Series, model: str) -> None:
        self._pending = deque(cell for cell in self._pending if cell.series != series)
        note = f"The provider of {model} has stopped answering, so its other episodes were left for the next run."
        if note not in self.tally.notes:
            self.tally.notes.append(note)
