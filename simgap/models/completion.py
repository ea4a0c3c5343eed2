"""What one call returns, whether a model or a team's function answered it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from simgap._util.jsontext import Record, mended
from simgap.environment.context import Context
from simgap.models.prices import Prices, Tokens


class Completion(NamedTuple):
    message: Record
    tokens: Tokens = Tokens()
    cost: float | None = None
    version: str | None = None
    # Why it stopped: in OpenAI's word, or in the provider's own where that says more.
    stop_reason: str | None = None
    # The study's settings that were not sent, and what was sent beyond them.
    left_out: frozenset[str] = frozenset()
    added: Mapping[str, Any] = MappingProxyType({})
    # The provider says that its cheaper tier served it.
    is_flex: bool = False


class Backend(ABC):
    """Makes one attempt at one call."""

    # Kept out of its errors.
    key: str | None = None
    # The study names no key for it, and the environment has none that is meant for its address.
    lacks_key = False

    @abstractmethod
    async def complete(
        self, messages: list[Record], tools: list[Record] | None, default_temperature: float | None
    ) -> Completion: ...

    @property
    def may_repeat(self) -> bool:
        """Whether the last call can be made again without doing anything twice."""
        return True

    @property
    def keeps_state(self) -> bool:
        """Whether it may hold more of its conversation than the messages that it is sent."""
        return False

    def files_read(self) -> dict[str, str]:
        return {}

    def for_conversation(self, context: Context, episode_id: str) -> "Backend":
        return self

    async def close(self) -> None:
        """The conversation has ended."""
        return


def completion_of(message: Record, version: Any, usage: Any, cost: Any, prices: Prices | None) -> Completion:
    """`prices` are for a call that reports no cost. What makes no sense is taken as unknown: it is stored for good."""
    counts = _fields(usage)
    details = _fields(counts.get("prompt_tokens_details") or counts.get("input_tokens_details"))
    given = (
        counts.get("prompt_tokens", counts.get("input_tokens")),
        counts.get("completion_tokens", counts.get("output_tokens")),
        details.get("cached_tokens", counts.get("cache_read_tokens")),
        counts.get("cache_creation_input_tokens") or details.get("cache_write_tokens"),
    )
    tokens, cost = Tokens(*(int(_amount(count) or 0) for count in given)), _amount(cost)
    if cost is None and prices is not None and (tokens.input or not any(prices)):
        cost = prices.cost(tokens)
    return Completion(message, tokens, cost, mended(version) if isinstance(version, str) else None)


def _fields(value: Any) -> Record:
    if isinstance(value, dict):
        return value
    return getattr(value, "__dict__", {}) | (getattr(value, "model_extra", None) or {})


def _amount(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < 1e12 else None
