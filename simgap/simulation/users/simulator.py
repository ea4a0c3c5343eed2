"""The simulated user in one conversation."""

from collections.abc import Sequence
from typing import NamedTuple

from simgap._util.jsontext import Record, objects_in
from simgap.environment.context import SimulatorContext
from simgap.environment.pack import Pack
from simgap.environment.turn import Turn
from simgap.episode import STOP, Message, Player
from simgap.episode.faults import FAULTS, faults_in
from simgap.episode.signs import quoted
from simgap.episode.survey import QUESTIONS
from simgap.models.meter import Meter
from simgap.models.model import Model
from simgap.models.replies import Reply
from simgap.models.responder import ModelResponder
from simgap.simulation.users.examples import Examples
from simgap.simulation.users.personas import draw_persona
from simgap.simulation.users.prompts import filled_in, survey_prompt
from simgap.study.cells import Cell
from simgap.study.settings import SimulatorSettings

_REDRAW = "A draft of your next message, {said}, was thrown away, because in it the customer {fault}. Write another."
_UNFLIPPED = {"assistant": "user", "user": "assistant"}


class Brief(NamedTuple):
    """What a simulator is given for one conversation."""

    instruction: str
    # The pack whose tools the customer has.
    pack: Pack | None = None
    examples: Examples | None = None
    # The person's chat that the instruction is the goal of.
    chat: str | None = None


class Simulator(ModelResponder):
    side = "user"

    def __init__(self, model: Model, player: Player, meter: Meter, brief: Brief, cell: Cell) -> None:
        settings = model.settings
        assert isinstance(settings, SimulatorSettings)
        seed, self._settings, self._brief = cell.seed(settings.seed), settings, brief
        drawn = draw_persona(settings.personas, seed)
        self.persona = {name: str(value) for name, value in settings.persona.items()} | drawn
        self.examples_from: set[str] = set()
        context = SimulatorContext(brief.pack, cell.task_id, cell.trial, seed, brief.instruction, self.persona)
        prompt = filled_in(player.settings["prompt"], brief.instruction, drawn)
        super().__init__(model, player, meter, [{"role": "system", "content": prompt}], context, cell)
        self._own_opening = 1
        # Both sides' messages and calls, by which its turns are checked. By default, those that it sees.
        self.transcript: Sequence[Message] | None = None

    async def respond(self, messages: Sequence[Message], tools: list[Record], turn: Turn) -> Message:
        self._so_far = self.transcript or messages
        return await super().respond(messages, tools, turn)

    async def fill_in_survey(self) -> Record:
        """Every question, with None where the reply has no valid answer."""
        reply = await self._ask([*self.history, {"role": "user", "content": survey_prompt()}], [])
        given = next(iter(objects_in(reply.said)), {})
        return {name: question.option(given.get(name)) for name, question in QUESTIONS.items()}

    async def _reply(self, history: list[Record], tools: list[Record]) -> Reply:
        if (pool := self._brief.examples) and (wanted := self._settings.examples):
            heard = next((entry["content"] for entry in reversed(history) if entry["role"] == "user"), "")
            found = pool.nearest(heard, self._brief.instruction, wanted.count, self._brief.chat)
            self.examples_from |= {one.chat for one in found}
            history = _told(history, pool.as_prompt(found, self._settings.end_token or STOP))
        reply = await self._ask(history, tools)
        for _ in range(self._settings.retry_faults):
            turn = Message("user", reply.said, reply.calls)
            start, is_whole = len(self._so_far), self._brief.pack is not None
            faults = faults_in([*self._so_far, turn], self._brief.instruction, start, is_whole)
            if not (faults and self._backend.may_repeat):
                break
            self.player.faults += [one.fault for one in faults]
            # At temperature 0, the same request would bring the same turn.
            note = _REDRAW.format(said=quoted(reply.said), fault=" and ".join(FAULTS[one.fault] for one in faults))
            reply = await self._ask(history := _told(history, note), tools)
        return reply

    async def _ask(self, history: list[Record], tools: list[Record]) -> Reply:
        if not self._settings.flips_roles:
            history = [entry | {"role": _UNFLIPPED.get(entry["role"], entry["role"])} for entry in history]
        reply, token = await super()._reply(history, tools), self._settings.end_token
        return reply._replace(said=reply.said.replace(token, STOP)) if token else reply


def _told(history: list[Record], more: str) -> list[Record]:
    """For one request: with more in its prompt."""
    return [{"role": "system", "content": f"{history[0]['content']}\n\n{more}"}, *history[1:]]
