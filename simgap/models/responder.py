"""A chat model as one side of one conversation."""

from collections.abc import Sequence
from pathlib import Path

from simgap.episode import Message, Player, Side
from simgap.jsontext import Record
from simgap.models.completion import Backend
from simgap.models.litellm_backend import LiteLLMBackend
from simgap.models.model import Model
from simgap.study.settings import ModelSettings


class ModelResponder:
    """Keeps the model's own history, in which it is the assistant whichever side it plays."""

    side: Side

    def __init__(self, model: Model, player: Player, history: list[Record]) -> None:
        self.player, self._model, self._history = player, model, history
        # Messages at the start of the history that the environment does not hold.
        self._own_opening = 0

    @staticmethod
    def backend(settings: ModelSettings, folder: Path) -> Backend:
        """Made once for all of a name's conversations."""
        return LiteLLMBackend(settings)

    async def respond(self, messages: Sequence[Message], tools: list[Record]) -> Message:
        self._read(messages[len(self._history) - self._own_opening :])
        reply = await self._model.reply(self._history, tools or None, self.player)
        self._history.append(reply.for_history())
        return Message(
            "user" if self.side == "user" else "assistant", reply.said, reply.calls, reasoning=reply.reasoning
        )

    def _read(self, new: Sequence[Message]) -> None:
        calls = []
        if new and new[0].role == "tool":
            # Providers refuse a call that has no result, so those that did not run leave the history.
            calls = self._history[-1]["tool_calls"][: sum(message.role == "tool" for message in new)]
            self._history[-1] = self._history[-1] | {"tool_calls": calls}
        for call, result in zip(calls, new, strict=False):
            about = {"tool_call_id": call["id"], "name": call["function"]["name"]}
            self._history.append({"role": "tool", **about, "content": result.content})
        for message in new[len(calls) :]:
            role = "system" if message.role == "system" else "assistant" if message.side == self.side else "user"
            self._history.append({"role": role, "content": message.content})
