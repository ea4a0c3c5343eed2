"""What a team's own side has in common, whether it is Python or an HTTP endpoint: its time limit and its answers."""

import asyncio
import copy
from abc import abstractmethod
from typing import Any, Self

from simgap._util.jsontext import Record, clone
from simgap._util.plain_text import without_keys
from simgap.environment.context import Context
from simgap.models.completion import Backend, Completion, completion_of
from simgap.models.failures import CallFailed
from simgap.models.prices import declared_prices, listed_prices
from simgap.models.replies import read_reply
from simgap.models.reported_calls import without_reported_calls
from simgap.study.settings import ModelSettings


class OwnBackend(Backend):
    """It answers with text, a chat message or a chat completion. The last two may give `cost`, `usage` and `model`."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings, self._prices = settings, declared_prices(settings)
        # None for a judge, which has no conversation.
        self.context: Context | None = None
        # Shared with its copies.
        self._answered = asyncio.Event()

    @abstractmethod
    async def answer(self, messages: list[Record], tools: list[Record]) -> Any: ...

    @property
    def has_answered(self) -> bool:
        return self._answered.is_set()

    @property
    def may_repeat(self) -> bool:
        # With a live pack, it may have changed the backend unseen.
        return not (self.context and self.context.turn and (self.context.turn.calls or self.context.turn.live))

    @property
    def keeps_state(self) -> bool:
        return True

    def for_conversation(self, context: Context, episode_id: str) -> Self:
        own = copy.copy(self)
        own.context = context
        return own

    async def complete(
        self, messages: list[Record], tools: list[Record] | None, default_temperature: float | None
    ) -> Completion:
        try:
            async with asyncio.timeout(self.settings.timeout) as limit:
                answer = await self.answer(clone(messages), clone(tools or []))
        except TimeoutError:
            if limit.expired():
                raise CallFailed("timeout", f"no reply in {self.settings.timeout:g} s") from None
            raise
        live = self.context.turn.live if self.context and self.context.turn else None
        try:
            reply, reported = without_reported_calls(answer) if live else (answer, [])
            completion = self._completion(reply)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            returned = f"It returned this {type(answer).__name__}: {without_keys(repr(answer), [self.key]):.300}"
            raise CallFailed("wrong_shape", f"{returned} ({error})") from None
        self._answered.set()
        if live and reported:
            await live.record(reported)
        if completion.cost is None and completion.version and completion.tokens.input:
            # In a thread, because the list takes seconds to load.
            prices = await asyncio.to_thread(listed_prices, completion.version)
            return completion._replace(cost=prices.cost(completion.tokens) if prices else None)
        return completion

    def _completion(self, answer: Any) -> Completion:
        # Later on, None is a model's empty reply passed along. At first it is a missing `return`.
        if isinstance(answer, str) or (answer is None and self.has_answered):
            answer = {"content": answer}
        answer = answer.model_dump() if hasattr(answer, "model_dump") else answer
        if not isinstance(answer, dict):
            raise TypeError("that is neither text nor a dict")
        choice = answer["choices"][0] if "choices" in answer else answer | {"message": answer}
        if not {"content", "tool_calls"} & choice["message"].keys():
            raise ValueError("it has neither `content` nor `tool_calls`")
        message = {name: value for name, value in choice["message"].items() if value is not None and name != "usage"}
        # Both raise now for what would fail later: another shape, or a value that is not JSON.
        clone(read_reply(message, 0).for_history())
        completion = completion_of(message, answer.get("model"), answer.get("usage"), answer.get("cost"), self._prices)
        return completion._replace(stop_reason=str(choice.get("finish_reason")))
