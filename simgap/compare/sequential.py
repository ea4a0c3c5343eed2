"""What `compare --run` simulates, look by look."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from simgap.compare.result import Comparison, Levels
from simgap.compare.sides import Question, Side, side_of
from simgap.episode import MAIN_BATCH
from simgap.errors import InputError
from simgap.jsontext import digest
from simgap.simulation.batch import ChangedSettings, PendingBatch, load_config, pending_batch
from simgap.simulation.dispatcher import Tally
from simgap.stats.agent_difference import Look, planned_looks, unplanned_alpha
from simgap.store.connection import open_store
from simgap.store.simulated import cell_statuses, latest_batch_of, stored_agents
from simgap.study.cells import Cell, Part, Planned
from simgap.workspace import Workspace


@dataclass(frozen=True)
class SequentialRun:
    workspace: Workspace
    a: Side
    b: Side
    simulator: str | None
    # By batch, for the sides that can be run.
    parts: dict[str, Part]
    planned: list[Planned]

    @property
    def looks(self) -> list[Look]:
        return planned_looks(max(len(one.task_ids) for one in self.planned), self.planned[0].trials)

    def pending(self) -> list[PendingBatch]:
        return [pending_batch(self.workspace, batch, self.simulator, part) for batch, part in self.parts.items()]

    def parts_of(self, look: Look, settled: set[tuple[str, str | None]]) -> Iterator[tuple[str, Part]]:
        """The cells of this look, without those of each benchmark and simulator that has its answer."""
        # In an order that is the same in every batch, and owes nothing to the pack's, which keeps like tasks together.
        tasks = {
            one.series.benchmark: set(sorted(one.task_ids, key=digest)[: round(look.share * len(one.task_ids))])
            for one in self.planned
        }

        def wants(cell: Cell) -> bool:
            is_open = (cell.benchmark, cell.simulator) not in settled
            return is_open and cell.trial < look.trials and cell.task_id in tasks[cell.benchmark]

        return ((batch, Part(part.agents, part.benchmarks, wants)) for batch, part in self.parts.items())

    def untried(self) -> list[Cell]:
        with open_store(self.workspace) as db:
            tried = {cell for batch in self.parts for cell in cell_statuses(db, batch)}
        return [cell for one in self.planned for cell in one.cells() if cell not in tried]

    def levels(self) -> Levels:
        """The last look's level where every cell has been tried, and an early look's elsewhere."""
        last, early = self.looks[-1].alpha, unplanned_alpha(self.looks)
        every: Levels = {(one.series.benchmark, one.series.simulator): last for one in self.planned}
        return {**every, **{(cell.benchmark, cell.simulator): early for cell in self.untried()}}

    def is_answered(self, found: Comparison) -> bool:
        """B is worse with some user, or every simulator that is being run has its answer."""
        is_worse = any(one.verdict == "worse" and one.simulator for one in found.users)
        return is_worse or found.settled >= self.levels().keys()

    def with_totals(self, found: Comparison, tallies: list[Tally]) -> Comparison:
        """With what was run, saved and spent."""
        saved, is_known = len(self.untried()), self.is_answered(found)
        ending = "The answer was known before the end." if saved else "Every planned episode was run."
        return replace(
            found,
            stopped_because=ending if is_known else found.stopped_because or ending,
            episodes_run=sum(tally.scored + tally.errors.total() for tally in tallies),
            episodes_saved=saved if is_known else 0,
            cost=None if any(tally.unpriced_calls for tally in tallies) else sum(tally.cost for tally in tallies),
        )


def plan_run(workspace: Workspace, asked: Question) -> SequentialRun:
    config = load_config(workspace, asked.simulator)
    if asked.benchmark and asked.benchmark not in config.packs:
        raise InputError(f"--benchmark {asked.benchmark} is not the study's, which runs {', '.join(config.packs)}")
    benchmarks, runnable = frozenset([asked.benchmark] if asked.benchmark else config.packs), config.study.agents
    with open_store(workspace) as db:
        given = [side_of(text, {*runnable, *stored_agents(db)}) for text in asked[:2]]
        a, b = (
            Side(one.agent, one.batch or latest_batch_of(db, one.agent) or MAIN_BATCH) if one.agent in runnable else one
            for one in given
        )
    if a == b:
        raise InputError(f"both sides are {a}. Give another agent, or another batch as {a.agent}@BATCH.")
    parts, planned = dict[str, Part](), list[Planned]()
    for side in (side for side in (a, b) if side.agent in runnable):
        batch = side.batch or MAIN_BATCH
        try:
            planned += pending_batch(
                workspace, batch, asked.simulator, Part(frozenset([side.agent]), benchmarks)
            ).planned
        except ChangedSettings:
            # A named batch of A is its earlier self, and stands as it is. B must be what the study says today.
            if side is a and given[0].batch:
                continue
            raise
        others = parts[batch].agents if batch in parts else frozenset()
        parts[batch] = Part(others | {side.agent}, benchmarks)
    if not planned:
        raise InputError(f"{workspace.study_file} can run neither {a} nor {b}. Add [agents.NAME], or leave out --run.")
    return SequentialRun(workspace, a, b, asked.simulator, parts, planned)
