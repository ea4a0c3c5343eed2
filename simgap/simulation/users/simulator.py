"""The simulated user in one conversation."""

from simgap._util.jsontext import Record, objects_in
from simgap.environment.context import SimulatorContext
from simgap.environment.pack import Pack
from simgap.episode import STOP, Player
from simgap.episode.survey import QUESTIONS
from simgap.models.meter import Meter
from simgap.models.model import Model
from simgap.models.replies import Reply
from simgap.models.responder import ModelResponder
from simgap.simulation.users.personas import draw_persona
from simgap.simulation.users.prompts import filled_in, survey_prompt
from simgap.study.cells import Cell
from simgap.study.settings import SimulatorSettings

_UNFLIPPED = {"assistant": "user", "user": "assistant"}


class Simulator(ModelResponder):
    side = "user"

    def __init__(self, model: Model, player: Player, meter: Meter, pack: Pack, cell: Cell) -> None:
        settings = model.settings
        assert isinstance(settings, SimulatorSettings)
        seed, self._settings = cell.seed(settings.seed), settings
        drawn = draw_persona(settings.personas, seed)
        self.persona = {name: str(value) for name, value in settings.persona.items()} | drawn
        context = SimulatorContext(pack, cell.task_id, cell.trial, seed, self.persona)
        prompt = filled_in(player.settings["prompt"], context.instruction, drawn)
        super().__init__(model, player, meter, [{"role": "system", "content": prompt}], context, cell)
        self._own_opening = 1

    async def fill_in_survey(self) -> Record:
        """Every question, with None where the reply has no valid answer."""
        reply = await self._reply([*self.history, {"role": "user", "content": survey_prompt()}], [])
        given = next(iter(objects_in(reply.said)), {})
        return {name: question.option(given.get(name)) for name, question in QUESTIONS.items()}

    async def _reply(self, history: list[Record], tools: list[Record]) -> Reply:
        if not self._settings.flips_roles:
            history = [entry | {"role": _UNFLIPPED.get(entry["role"], entry["role"])} for entry in history]
        reply, token = await super()._reply(history, tools), self._settings.end_token
        return reply._replace(said=reply.said.replace(token, STOP)) if token else reply
