"""What `compare --run` simulates, look by look."""

import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from simgap._util.jsontext import digest
from simgap.compare.answer import Comparison
from simgap.compare.sides import NothingToCompare, Question, Side, side_of
from simgap.environment.packs import packs_in
from simgap.episode import MAIN_BATCH
from simgap.errors import InputError
from simgap.simulation.batch import PendingBatch, cell_statuses, load_config, pending_batch
from simgap.simulation.dispatcher import Tally
from simgap.stats.looks import planned_looks
from simgap.store.connection import Store, open_store
from simgap.store.simulated import (
    batches_of,
    gated_batches,
    save_looks,
    scratch_batches,
    simulators_met,
    stored_agents,
    stored_cells,
)
from simgap.study.cells import Cell, Part, Planned, night_named
from simgap.study.workspace import Workspace


@dataclass(frozen=True)
class SequentialRun:
    workspace: Workspace
    a: Side
    b: Side
    asked: Question
    # By batch, for the sides that can be run.
    parts: dict[str, Part]
    planned: list[Planned]
    must_pass: set[tuple[str, str]]
    # The cells that had been tried when it began.
    tried: set[Cell]
    # Those that the suite has gained since. Until they are played, what was tried is no fair sample of it.
    overdue: set[Cell]

    @property
    def first_look(self) -> int:
        """The one that an earlier run had reached. Before it there are only errors to try again, and nothing to see."""
        ours = (cell for cell in self._look_of.keys() & self.tried if self._is_watched(cell.agent, cell.batch))
        return max((self._look_of[cell] for cell in ours), default=0)

    @property
    def looks(self) -> range:
        return range(max(len(planned_looks(len(plan.task_ids), plan.trials)) for plan in self.planned))

    def pending(self) -> list[PendingBatch]:
        return [pending_batch(self.workspace, batch, self.asked.simulator, part) for batch, part in self.parts.items()]

    def save_looks(self) -> None:
        """Before any episode, so that whoever reads this batch knows that it may have stopped for its result."""
        with open_store(self.workspace, create=True) as db:
            for plan in self.planned:
                if self._is_watched(plan.series.agent, plan.batch) and not self.tried.issuperset(plan.cells()):
                    save_looks(db, plan, planned_looks(len(plan.task_ids), plan.trials))

    def parts_of(self, look: int, found: Comparison | None) -> Iterator[tuple[str, Part]]:
        """The cells that this look adds, without those of each benchmark and simulator that has its answer."""
        settled = self._settled(found) if found else set()

        def wants(cell: Cell) -> bool:
            is_open = (cell.benchmark, cell.simulator) not in settled or self._comes_first(cell)
            return is_open and self._look_of[cell] == look

        return ((batch, dataclasses.replace(part, wants=wants)) for batch, part in self.parts.items())

    def untried(self) -> int:
        return len(self._look_of.keys() - _tried(self.workspace, self.parts))

    def is_answered(self, found: Comparison) -> bool:
        """B is worse with some simulator, or each one that is being run has its answer."""
        if self.overdue and not self.overdue <= _tried(self.workspace, self.parts):
            return False
        if self.asked.is_gate and found.gate == "fail":
            return True
        if not self.asked.is_gate and any(one.verdict == "worse" and one.simulator for one in found.users):
            return True
        return self._settled(found) >= {(one.series.benchmark, one.series.simulator) for one in self.planned}

    def is_stuck(self, found: Comparison) -> bool:
        """No further episode could let B pass."""
        cannot_pass = self.asked.is_gate and any(task.problem == "erred" for task in found.must_pass)
        return cannot_pass or found.undecided_because == "changed_simulator"

    def with_totals(self, found: Comparison, tallies: list[Tally], notes: list[str]) -> Comparison:
        """With what was run, saved and spent. `notes` say why cells were not tried."""
        saved, is_known = self.untried(), self.is_answered(found)
        why = "The answer was known before the end." if is_known else "No further episode could settle it."
        ending = why if saved else "Every planned episode was run."
        found = replace(
            found,
            stopped_because=ending if is_known else " ".join(notes) or ending,
            episodes_run=sum(tally.scored + tally.errors.total() for tally in tallies),
            episodes_saved=saved if is_known else 0,
            cost=None if any(tally.unpriced_calls for tally in tallies) else sum(tally.cost for tally in tallies),
        )
        if found.gate == "pass" and self._is_cut_short(found):
            return replace(found, gate="undecided", undecided_because="missing_tasks")
        return found

    def _is_cut_short(self, found: Comparison) -> bool:
        """A simulator that was to be run has no figure, or a trial that must pass was never played."""
        compared, tried = {(one.benchmark, one.simulator) for one in found.users}, _tried(self.workspace, self.parts)
        ours = (cell for cell in self._look_of if (cell.agent, cell.batch) == self.b)
        wanted = {(plan.series.benchmark, plan.series.simulator) for plan in self.planned}
        return not wanted <= compared or any(self._comes_first(cell) and cell not in tried for cell in ours)

    def _settled(self, found: Comparison) -> set[tuple[str, str | None]]:
        return {
            (one.benchmark, one.simulator)
            for one in found.users
            if (one.gate if self.asked.is_gate else one.verdict) != "undecided"
        }

    def _is_watched(self, agent: str, batch: str) -> bool:
        """The looks go by B's episodes, or by A's where B has all of its own."""
        return (agent, batch) == (self.b if self._b_lacks_episodes else self.a)

    @cached_property
    def _b_lacks_episodes(self) -> bool:
        return any((cell.agent, cell.batch) == self.b for cell in self._look_of.keys() - self.tried)

    def _comes_first(self, cell: Cell) -> bool:
        return (cell.benchmark, cell.task_id) in self.must_pass or cell in self.overdue

    @cached_property
    def _look_of(self) -> dict[Cell, int]:
        found: dict[Cell, int] = {}
        for plan in self.planned:
            # The same order for both sides. It owes nothing to the pack's, which keeps like tasks together.
            order = {task_id: digest(task_id) for task_id in plan.task_ids}
            cells = sorted(plan.cells(), key=lambda cell: (cell.trial, order[cell.task_id]))
            sizes = planned_looks(len(plan.task_ids), plan.trials)
            for look, (start, end) in enumerate(zip([0, *sizes], sizes, strict=False)):
                found |= {cell: 0 if self._comes_first(cell) else look for cell in cells[start:end]}
        return found


def plan_run(workspace: Workspace, asked: Question) -> SequentialRun:
    config = load_config(workspace, asked.simulator)
    if asked.benchmark and asked.benchmark not in config.packs:
        raise InputError(f"--benchmark {asked.benchmark} is not the study's, which runs {', '.join(config.packs)}")
    benchmarks, runnable = frozenset([asked.benchmark] if asked.benchmark else config.packs), config.study.agents
    with open_store(workspace) as db:
        given_a, given_b = (side_of(text, {*runnable, *stored_agents(db)}) for text in asked[:2])
        b = _newest(db, given_b, given_a) if given_b.agent in runnable else given_b
        a = _baseline(db, given_a, b) if given_a.agent in runnable else given_a
        if a == b:
            raise InputError(f"both sides are {a}. Give another agent, or another batch as {a.agent}@BATCH.")
        # Played with today's code, an agent's earlier self would be B again, and B would pass whatever it had become.
        is_past = bool(given_a.batch) or a.agent == b.agent
        met = simulators_met(db, *a)
        if is_past and not met:
            raise NothingToCompare(
                f"the baseline {a} has no episodes, and today's code cannot stand in for it. Nothing was run. Restore "
                f"the store that has them, or check out the baseline's code and `simgap run --batch {a.batch}`."
            )
    parts, planned = dict[str, Part](), list[Planned]()
    for side in (side for side in ((b,) if is_past else (a, b)) if side.agent in runnable):
        batch, alone = side.batch or MAIN_BATCH, Part(frozenset([side.agent]), benchmarks)
        plans = pending_batch(workspace, batch, asked.simulator, alone).planned
        if is_past or a.agent not in runnable:
            # Episodes with a simulator that the baseline never met could be compared with nothing.
            plans = [plan for plan in plans if (plan.series.benchmark, plan.series.simulator) in met]
            if not plans:
                raise NothingToCompare(f"{a} met none of the simulators that {b} would, so nothing was run.")
        planned += plans
        ours = tuple(plan for plan in planned if plan.batch == batch)
        parts[batch] = Part(frozenset(plan.series.agent for plan in ours), benchmarks, planned=ours)
    if not planned:
        raise InputError(f"{workspace.study_file} can run neither {a} nor {b}. Add [agents.NAME], or leave out --run.")
    must_pass = {(name, task.id) for name in benchmarks for task in config.packs[name].tasks.values() if task.must_pass}
    tried = _tried(workspace, parts)
    with open_store(workspace) as db:
        overdue = {cell for plan in planned for cell in _overdue(db, plan, config.packs[plan.series.benchmark].suite)}
    return SequentialRun(workspace, a, b, asked, parts, planned, must_pass, tried, overdue - tried)


def _overdue(db: Store, plan: Planned, suite: str) -> list[Cell]:
    """Every task is due as many trials as the batch had reached before the suite changed."""
    theirs = (one for one in stored_cells(db, plan.batch) if one.cell.series == plan.series)
    reached = max((one.cell.trial for one in theirs if one.suite not in (None, suite)), default=-1)
    return [cell for cell in plan.cells() if cell.trial <= reached]


def _tried(workspace: Workspace, batches: Iterable[str]) -> set[Cell]:
    with open_store(workspace) as db:
        return {cell for batch in batches for cell in cell_statuses(db, batch, packs_in(workspace))}


def _newest(db: Store, side: Side, other: Side) -> Side:
    return Side(side.agent, side.batch or next(iter(_own_batches(db, side, other)), MAIN_BATCH))


def _baseline(db: Store, side: Side, other: Side) -> Side:
    """Its newest night or batch. One that a gate tested may have been refused, and is no baseline for the next try."""
    proposals = gated_batches(db, side.agent) - {MAIN_BATCH}
    batches = [name for name in _own_batches(db, side, other) if name not in proposals]
    nights = sorted(filter(night_named, batches), reverse=True)
    last_resort = _own_batches(db, side, other) if side.agent != other.agent else []
    return Side(side.agent, side.batch or next(iter([*nights, *batches, *last_resort]), MAIN_BATCH))


def _own_batches(db: Store, side: Side, other: Side) -> list[str]:
    scratch = scratch_batches(db)
    return [name for name in batches_of(db, side.agent) if name not in scratch and (side.agent, name) != other]
