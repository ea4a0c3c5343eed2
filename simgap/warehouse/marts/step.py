"""How a mart, or a result that several marts share, is declared.

A step's parameters name its inputs, and it is given nothing else. Each is a `core` table, another step, or one of
`study`, `plan`, `charges`, `left_out`, `tunings`, `is_swept`, `goal_words`, `word_lists`, `habit_words` and
`usi_difficulty`.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from simgap.episode.frames import Row
from simgap.errors import InputError, SimgapError
from simgap.warehouse.table import Table


@dataclass(frozen=True)
class Step:
    name: str
    function: Callable[..., Any]
    # The contract of a mart. None for a shared result, which is not published.
    table: type[Table] | None = None
    from_outcomes: bool = False

    @property
    def inputs(self) -> list[str]:
        return list(inspect.signature(self.function).parameters)

    @property
    def title(self) -> str:
        return self.table.qualified_name() if self.table else self.name

    def run(self, **inputs: Any) -> Any:
        try:
            made = self.function(**inputs)
            return self.table.from_rows(made) if self.table else list(made) if isinstance(made, Iterator) else made
        except InputError:
            raise
        except Exception as error:
            way_out = "This is a fault in simgap: please report it. The store and the old warehouse are as they were."
            raise SimgapError(f"{self.title} cannot be built. {way_out} {error!r}") from error


def mart(table: type[Table], *, from_outcomes: bool = False) -> Callable[[Callable[..., Iterable[Row]]], Step]:
    """Marks the function that gives a mart's rows. With `from_outcomes`, `simgap.analyse` gives the mart too."""
    return lambda function: Step(table.short_name(), function, table, from_outcomes)


def shared(function: Callable[..., Any]) -> Step:
    """Marks a result that is computed once, for every step that has a parameter of its name."""
    return Step(function.__name__, function)
