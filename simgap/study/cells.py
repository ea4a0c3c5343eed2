"""A cell is one planned episode. Its name is the episode's identity."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import cache
from itertools import product
from typing import NamedTuple

from simgap._util.jsontext import digest
from simgap.episode import Episode, Message, Side, Task


class Series(NamedTuple):
    """One agent with one simulator on one benchmark."""

    benchmark: str
    agent: str
    simulator: str

    @property
    def sides(self) -> tuple[tuple[Side, str], ...]:
        return ("agent", self.agent), ("user", self.simulator)


class Cell(NamedTuple):
    benchmark: str
    agent: str
    simulator: str
    task_id: str
    trial: int
    batch: str

    @classmethod
    def of(cls, episode: Episode) -> "Cell":
        return cls._make(getattr(episode, name) for name in cls._fields)

    @property
    def series(self) -> Series:
        return Series(self.benchmark, self.agent, self.simulator)

    @property
    def episode_id(self) -> str:
        return digest(["cell", *self])

    def seed(self, study_seed: int | None) -> int:
        """The same for every agent and batch, so that they meet the same customers."""
        return int(digest([self.benchmark, self.task_id, self.trial, study_seed]), 16) % 2**31


class Planned(NamedTuple):
    """The cells that a study asks of one series in one batch."""

    batch: str
    series: Series
    task_ids: list[str]
    trials: int

    def cells(self) -> Iterator[Cell]:
        for task_id, trial in product(self.task_ids, range(self.trials)):
            yield Cell(*self.series, task_id, trial, self.batch)


class SharedBudget(NamedTuple):
    dollars: float | None
    # What this simulator cost in these batches counts against it.
    simulator: str
    batches: tuple[str, ...]


class Fork(NamedTuple):
    """Where every conversation of a batch begins."""

    episode_id: str
    position: int
    messages: tuple[Message, ...]
    task: Task
    # The people's chats whose words those messages may hold.
    chats: tuple[str, ...]
    is_synthetic: bool


@dataclass(frozen=True)
class Part:
    """Some of a batch: these agents and benchmarks are planned, and only these cells of theirs are run now."""

    agents: frozenset[str]
    benchmarks: frozenset[str]
    wants: Callable[[Cell], bool] = lambda _: True
    # For a backfill of several nights: that night's plans in place of the study's, and the budget that they share.
    planned: tuple[Planned, ...] | None = None
    budget: SharedBudget | None = None
    fork: Fork | None = None

    def has(self, series: Series) -> bool:
        return series.agent in self.agents and series.benchmark in self.benchmarks


def balanced(cells: Iterable[Cell]) -> list[Cell]:
    """The cells in an order that is fair wherever it is cut off.

    No task gets a second trial before each has had its first, and a task goes to every agent and
    simulator in turn. Tasks are shuffled, because packs keep similar ones together.
    """

    @cache
    def shuffled(*task: str | int) -> str:
        return digest(task)

    return sorted(cells, key=lambda c: (c.trial, shuffled(c.batch, c.trial, c.benchmark, c.task_id), c))


def night_named(batch: str) -> date | None:
    """A nightly batch is named for its date."""
    try:
        return date.fromisoformat(batch)
    except ValueError:
        return None
