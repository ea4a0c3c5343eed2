"""Upstream corrects tasks under the same ids, so an id alone does not say what an episode was run with."""

from functools import lru_cache

from msgspec import to_builtins

from simgap._util.jsontext import digest, frozen, thawed
from simgap.environment.pack import Pack
from simgap.episode import ACTIONS, CHECKS, Task


def task_version(task: Task, pack: Pack | None) -> str:
    """Equal for two copies of a task that tell the user the same, and ask the same of the agent."""
    # Without a pack, nothing says which calls are only look-ups.
    counted = [a for a in task.actions if not pack or ACTIONS in task.reward_basis or a.name in pack.domain.writing]
    parts = (
        [(action.name, action.arguments) for action in counted],
        task.required_outputs,
        task.env_assertions if CHECKS in task.reward_basis else (),
        task.assertions if task.parts_beyond_replay else (),
        (task.initialization_data, task.initialization_actions, task.message_history),
        *([] if task.data is None else [task.data]),
    )
    return _version(task.instruction, frozen(to_builtins(parts)))


# Each episode may bring its own copy of its task.
@lru_cache(maxsize=4096)
def _version(instruction: str, parts: bytes) -> str:
    return digest([instruction.split(), *thawed(parts)])[:8]
