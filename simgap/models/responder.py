"""A model, or a team's own code, as one side of one conversation."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Literal

from simgap._util.jsontext import Record
from simgap.environment.context import Context
from simgap.environment.turn import Turn
from simgap.episode import Answer, Message, Player, Progress, Side
from simgap.models.completion import Backend
from simgap.models.meter import Meter
from simgap.models.model import Model
from simgap.models.replies import Reply
from simgap.study.cells import Cell


class ModelResponder:
    """Keeps the model's own history, in which it is the assistant whichever side it plays."""

    side: Side

    def __init__(
        self, model: Model, player: Player, meter: Meter, history: list[Record], context: Context, cell: Cell
    ) -> None:
        self.meter = meter
        self.player, self.history, self._model, self._context = player, history, model, context
        self._backend: Backend = model.backend.for_conversation(context, cell.episode_id)
        # Messages at the start of the history that the environment does not hold.
        self._own_opening = 0
        # By place in the history: its own replies, where they hold more than their messages do.
        self.replies: dict[int, Record] = {}
        self._paid: Answer | None = None

    @property
    def keeps_state(self) -> bool:
        return self._backend.keeps_state

    def go_on_from(self, progress: Progress) -> None:
        self.replies = dict(progress.replies.get(self.side, {}))
        self._paid = progress.answer if progress.answer and progress.answer.side == self.side else None

    async def respond(self, messages: Sequence[Message], tools: list[Record], turn: Turn) -> Message:
        self._read(messages)
        self._context.begin(turn)
        reply = await self._reply(self.history, tools)
        # Its own code may have called tools meanwhile.
        turn.close()
        self._context.turn = None
        self._read(messages)
        role: Literal["user", "assistant"] = "user" if self.side == "user" else "assistant"
        message = Message(role, reply.said, reply.calls, reasoning=reply.reasoning)
        if (entry := reply.for_history()) != self._entry(message):
            self.replies[len(self.history)] = entry
        self.history.append(entry)
        return message

    async def close(self) -> None:
        try:
            await self._backend.close()
        finally:
            self._context.close()

    async def _reply(self, history: list[Record], tools: list[Record]) -> Reply:
        paid, self._paid = self._paid, None
        return await self._model.reply(history, tools or None, self.player, self.meter, self._backend, paid)

    def _read(self, messages: Sequence[Message]) -> None:
        """Add those that the history lacks."""
        history = self.history
        while new := messages[len(history) - self._own_opening :]:
            if not (results := list(takewhile(lambda message: message.role == "tool", new))):
                history.append(self.replies.get(len(history)) or self._entry(new[0]))
                continue
            # Providers refuse a call that has no result, so those that did not run leave the history.
            history[-1] = history[-1] | {"tool_calls": (calls := history[-1]["tool_calls"][: len(results)])}
            for call, result in zip(calls, results, strict=True):
                about = {"tool_call_id": call["id"], "name": call["function"]["name"]}
                history.append({"role": "tool", **about, "content": result.content})

    def _entry(self, message: Message) -> Record:
        if message.calls:
            raw: Record = {"content": message.content or None, "tool_calls": [{}] * len(message.calls)}
            return Reply(message.content, None, message.calls, raw).for_history()
        role = "system" if message.role == "system" else "assistant" if message.side == self.side else "user"
        return {"role": role, "content": message.content}
