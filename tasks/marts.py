"""Marts: a task for each, and for each result that several share. They run side by side as their inputs allow."""

from collections.abc import Mapping
from functools import wraps
from typing import Any

from prefect import Task
from prefect.utilities.annotations import opaque

from simgap._util.progress import progress
from simgap._util.workers import one_thread, uncollected
from simgap.episode.frames import Frames
from simgap.warehouse.marts.registry import MARTS, computed, in_order
from simgap.warehouse.marts.step import Step
from tasks.stage import has_server, stage


def build_marts(sources: Mapping[str, Any]) -> Frames:
    """`sources` are the inputs that no step makes."""
    with progress("Building marts"), uncollected(), one_thread():
        if not has_server():
            return computed(list(MARTS), sources)
        known, steps = dict(sources), in_order()
        for step in steps:
            # Prefect would otherwise look through every list and record of an input.
            known[step.name] = _task(step).submit(**{name: opaque(known[name]) for name in step.inputs})
        # In order, so that the error that is raised is the cause, and not one of its consequences.
        made = {step.name: known[step.name].result() for step in steps}
    return {name: made[name] for name in MARTS}


def _task(step: Step) -> Task[..., Any]:
    # With the step's own signature, Prefect records each edge under its input's name.
    return stage(wraps(step.function)(lambda **inputs: step.run(**inputs)), name=step.title)
