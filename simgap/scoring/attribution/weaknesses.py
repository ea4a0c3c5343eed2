"""Tasks that do not test what they mean to. They are surfaced, and never silently changed."""

from typing import NamedTuple

from msgspec.structs import replace

from simgap.environment.live_truths import idle_end_state, kept_truths
from simgap.environment.pack import Pack
from simgap.environment.verdict import Grader
from simgap.episode import TRANSFER, Call, EndState, Episode, Message, Task
from simgap.scoring.replay import replay_task


class Weakness(NamedTuple):
    # None when only a judge's verdict on its assertions stands between doing nothing and a pass.
    passes_idle: bool | None
    refused_writes: list[str]
    passes_by_transfer: bool
    # Required outputs of one character, which nearly any date or id holds.
    trivial_outputs: list[str]


def weaknesses(pack: Pack) -> dict[str, Weakness]:
    """By task. No backend is opened, so it lacks a live task whose ground truth has yet to be run."""
    grader = Grader(pack)
    if pack.is_live:
        known = kept_truths(pack).items()
        return {task_id: weakness_of(grader, pack.tasks[task_id], idle_end_state(truth)) for task_id, truth in known}
    return {} if pack.manifest.chats_of else {task.id: weakness_of(grader, task) for task in pack.tasks.values()}


def weakness_of(grader: Grader, task: Task, end_state: EndState | None = None) -> Weakness:
    nothing = Episode(task_id=task.id, task=task, status="finished", reason="user_stop", end_state=end_state)
    idle = grader.grade(nothing)
    assert idle is not None
    wrong_state = not idle.state_match and "DB" in task.reward_basis
    hopeless = wrong_state or bool(task.required_outputs or idle.failed_checks or idle.unmatched_actions)
    refused = [f"{s.name}: {s.result.value}" for s in replay_task(grader.pack, task, nothing).steps if s.result.failed]
    by_transfer = bool(idle.unmatched_actions) and idle.success is False
    if by_transfer:
        transfer = Message("assistant", calls=(Call("", TRANSFER, '{"summary": ""}'),))
        by_transfer = bool((verdict := grader.grade(replace(nothing, messages=(transfer,)))) and verdict.success)
    trivial = [output for output in task.required_outputs if len(output) == 1]
    return Weakness(False if idle.success is None and hopeless else idle.success, refused, by_transfer, trivial)
