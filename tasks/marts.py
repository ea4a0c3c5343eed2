"""Marts: a task for each, and for each result that several share, so that the run's graph shows what rests on what."""

from collections.abc import Mapping
from functools import wraps
from typing import Any

import polars as pl
from prefect import Task

from simgap.errors import SimgapError
from simgap.marts.registry import MARTS, in_order
from simgap.marts.step import Step
from simgap.progress import progress
from simgap.warehouse.frames import Frames
from simgap.warehouse.writing import Writer
from simgap.workers import uncollected
from tasks.stage import stage


class _Opaque:
    """Prefect looks through every list and record in a task's arguments. Its own `quote` would also hide the edge."""

    def __init__(self, value: Any) -> None:
        self.value = value


def build_marts(tables: Frames, settings: Mapping[str, Any], writer: Writer) -> list[pl.DataFrame]:
    """Call within a flow. `tables` and `settings` are the inputs that no step makes."""
    known: dict[str, Any] = tables | {name: _Opaque(value) for name, value in settings.items()}
    steps = in_order()
    last_use = {name: step for step in steps for name in step.inputs if name not in MARTS}
    with progress("Building marts", len(steps)) as advance, uncollected():
        for step in steps:
            known[step.name] = _task(step, writer)(**{name: known[name] for name in step.inputs})
            # A shared result may have a row for every episode.
            for name in step.inputs:
                if last_use.get(name) is step:
                    del known[name]
            advance(1)
    return [known[name] for name in MARTS]


def _task(step: Step, writer: Writer) -> Task[..., Any]:
    name = step.table.qualified_name() if step.table else step.name

    # With the step's own signature, Prefect records each edge under its input's name.
    @wraps(step.function)
    def run(**inputs: Any) -> Any:
        try:
            made = step.run(**{key: one.value if isinstance(one, _Opaque) else one for key, one in inputs.items()})
        except Exception as error:
            way_out = "This is a fault in simgap: please report it. The store is as it was."
            raise SimgapError(f"{name} cannot be built, so the old warehouse stays. {way_out} {error!r}") from error
        if not step.table:
            return _Opaque(made)
        writer.append(step.table, made)
        return made

    return stage(run, name)
