"""How a mart, or a result that several marts share, is declared.

A step's parameters name its inputs, and it is given nothing else. Each is a `core` table, another step, or one of
`study`, `plan`, `charges`, `left_out`, `tunings`, `word_lists` and `usi_difficulty`.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from simgap.warehouse.frames import Row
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

    def run(self, **inputs: Any) -> Any:
        made = self.function(**inputs)
        if self.table:
            return self.table.from_rows(made)
        return list(made) if isinstance(made, Iterator) else made


def mart(table: type[Table], *, from_outcomes: bool = False) -> Callable[[Callable[..., Iterable[Row]]], Step]:
    """Marks the function that gives a mart's rows. With `from_outcomes`, `simgap.analyse` gives the mart too."""
    return lambda function: Step(table.short_name(), function, table, from_outcomes)


def shared(function: Callable[..., Any]) -> Step:
    """Marks a result that is computed once, for every step that has a parameter of its name."""
    return Step(function.__name__, function)
