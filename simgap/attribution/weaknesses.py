"""Tasks that do not test what they mean to. They are surfaced, and never silently changed."""

from typing import NamedTuple

from simgap.attribution.flags import trace_task
from simgap.episode import Episode, Task
from simgap.grading.verdict import Grader


class Weakness(NamedTuple):
    # None when only a judge's verdict on its assertions stands between doing nothing and a pass.
    passes_idle: bool | None
    refused_writes: list[str]


def weakness_of(grader: Grader, task: Task) -> Weakness:
    idle = grader.grade(Episode(task_id=task.id, task=task, status="finished", reason="user_stop"))
    assert idle is not None
    hopeless = not idle.state_match or bool(task.required_outputs or idle.failed_checks or idle.unmatched_actions)
    refused = [f"{w.name}: {w.refusal}" for w in trace_task(grader.pack, task).writes if w.refusal]
    return Weakness(False if idle.success is None and hopeless else idle.success, refused)
