"""The agent in one conversation. Its prompt is the first message of the transcript."""

from simgap.environment.context import AgentContext
from simgap.environment.pack import Pack
from simgap.episode import Player
from simgap.models.meter import Meter
from simgap.models.model import Model
from simgap.models.responder import ModelResponder
from simgap.study.cells import Cell


class Agent(ModelResponder):
    side = "agent"

    def __init__(self, model: Model, player: Player, meter: Meter, pack: Pack, cell: Cell, solo: bool = False) -> None:
        context = AgentContext(pack, cell.task_id, cell.trial, cell.seed(model.settings.seed), solo)
        super().__init__(model, player, meter, [], context, cell)
