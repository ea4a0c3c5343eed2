"""A model as the user: a simulator."""

from simgap.episode import Player
from simgap.jsontext import Record, objects_in
from simgap.models.model import Model
from simgap.models.responder import ModelResponder
from simgap.survey import QUESTIONS
from simgap.users.prompts import survey_prompt


class ModelUser(ModelResponder):
    side = "user"

    def __init__(self, model: Model, player: Player, instruction: str) -> None:
        prompt = player.settings["prompt"].replace("{instruction}", instruction)
        super().__init__(model, player, [{"role": "system", "content": prompt}])
        self._own_opening = 1

    async def fill_in_survey(self) -> Record:
        """Every question, with None where the reply has no valid answer."""
        history = [*self._history, {"role": "user", "content": survey_prompt()}]
        given = next(iter(objects_in((await self._model.reply(history, None, self.player)).said)), {})
        return {name: question.option(given.get(name)) for name, question in QUESTIONS.items()}
