"""The agent in one conversation. Its prompt is the first message of the transcript."""

from collections.abc import Sequence
from contextlib import AsyncExitStack

from simgap.environment.context import AgentContext
from simgap.environment.environment import Environment
from simgap.environment.live import LiveBackend
from simgap.environment.pack import Pack
from simgap.episode import Message, Player, Task
from simgap.models.meter import Meter
from simgap.models.model import Model
from simgap.models.responder import ModelResponder
from simgap.study.cells import Cell
from simgap.study.settings import AgentSettings, ModelSettings


def prompt_of(settings: ModelSettings, pack: Pack) -> str:
    return (
        settings.prompt_from(pack.agent_prompt, pack.policy)
        if isinstance(settings, AgentSettings)
        else pack.agent_prompt
    )


def hides_calls(settings: ModelSettings, task: Task, transcript: Sequence[Message]) -> bool:
    """A team's own agent on a live pack, with no call on record. It may have made some all the same."""
    return not (
        settings.model
        or any(one.calls and one.role == "assistant" for one in transcript[len(task.message_history) + 1 :])
    )


async def open_for_own_agent(
    environment: Environment, pack: Pack, task: Task, settings: ModelSettings, timeout: float, stack: AsyncExitStack
) -> None:
    """To check that a model answers, no backend is needed. A team's own agent may not start without one."""
    if pack.is_live and isinstance(settings, AgentSettings) and not settings.model:
        backend = environment.backend = LiveBackend(pack.domain, task, timeout)
        stack.push_async_callback(backend.close_off_loop)
        await backend.off_loop(backend.open)


class Agent(ModelResponder):
    side = "agent"

    def __init__(self, model: Model, player: Player, meter: Meter, pack: Pack, cell: Cell, solo: bool = False) -> None:
        settings = model.settings
        assert isinstance(settings, AgentSettings)
        # Code that builds its own prompt from the policy must get the study's changes too.
        policy = settings.prompt_from(pack.policy, pack.policy)
        context = AgentContext(pack, cell.task_id, cell.trial, cell.seed(settings.seed), solo, policy)
        super().__init__(model, player, meter, [], context, cell)
