"""A model in one role, under the one retry policy: repeat the call, never the conversation."""

import asyncio
import random
import time
from typing import NamedTuple

import msgspec

from simgap.chat import ChatMessage, to_message
from simgap.episode import Call, Player, Role
from simgap.jsontext import Record, mended
from simgap.models.backends import Backend, Completion
from simgap.models.failures import AgentCrashed, EpisodeOver, Kind, ModelUnusable, describe, fault, kind_of, retry_after
from simgap.models.limits import Limiter
from simgap.reasoning import split_reasoning
from simgap.study.settings import ModelSettings, RetrySettings

# Unlike failed calls, empty replies are paid for.
EMPTY_REPLY_ATTEMPTS = 3
LONGEST_RETRY_AFTER = 600
# Calls in a row that used up their retries, after which the provider is taken to be down.
OUTAGE_AFTER = 25

# Providers want these back to go on with a model's reasoning. They stay in its own history.
_PRIVATE_FIELDS = ("reasoning_content", "thinking_blocks", "reasoning_items")
_WAYS_OUT: dict[Kind, str] = {
    "bad_key": "its key was refused. Check the key, and api_key_env in study.toml.",
    "no_credit": "the account has no credit left. Top it up.",
    "no_model": "the provider has no such model. Check model and api_base in study.toml.",
    "refused": "the provider refused its first request. Check model, key and settings in study.toml.",
}


class Reply(NamedTuple):
    said: str
    reasoning: str | None
    calls: tuple[Call, ...]
    raw: Record

    def for_history(self, calls_kept: int = 0) -> Record:
        """The message as its own model must see it again."""
        message = {"role": "assistant", "content": self.raw.get("content")}
        message |= {name: self.raw[name] for name in _PRIVATE_FIELDS if self.raw.get(name)}
        if (self.raw.get("provider_specific_fields") or {}).keys() - {"refusal"}:
            message["provider_specific_fields"] = self.raw["provider_specific_fields"]
        if calls_kept:
            message["tool_calls"] = [
                {
                    **raw,
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments or "{}"},
                }
                for raw, call in zip(self.raw["tool_calls"][:calls_kept], self.calls, strict=False)
            ]
        return message


class Model:
    def __init__(
        self, role: Role, name: str, settings: ModelSettings, backend: Backend, limiter: Limiter, retries: RetrySettings
    ) -> None:
        self.role, self.name, self.settings = role, name, settings
        self._backend, self._limiter, self._retries = backend, limiter, retries
        self._has_answered = False
        self._given_up = 0

    @property
    def is_down(self) -> bool:
        return self._given_up >= OUTAGE_AFTER

    def __str__(self) -> str:
        title = f"{'simulator' if self.role == 'user' else self.role} {self.name}".strip()
        return f"{title} ({self.settings.model})" if self.settings.model else title

    async def reply(self, history: list[Record], tools: list[Record] | None, player: Player) -> Reply:
        """Raises EpisodeOver or ModelUnusable. Whatever was spent is added to `player` either way."""
        for _ in range(EMPTY_REPLY_ATTEMPTS):
            reply = await self._call(history, tools, player)
            if reply.said.strip() or (tools and reply.calls):
                return reply
            player.faults.append("invented_tool" if reply.calls else "empty_reply")
        raise fault(self.role, "invented_tool" if reply.calls else "no_reply")

    async def _call(self, history: list[Record], tools: list[Record] | None, player: Player) -> Reply:
        attempt = 0
        while True:
            attempt += 1
            try:
                async with self._limiter.slot():
                    started = time.perf_counter()
                    # The client's own timeout is per read, so a body that trickles would never trip it.
                    async with asyncio.timeout(self.settings.timeout + 1):
                        # The default temperature is the pack's, so it comes with the episode.
                        completion = await self._backend.complete(history, tools, player.settings.get("temperature"))
                _account(player, completion, time.perf_counter() - started)
                reply = _read(mended(completion.message), len(history))
            except Exception as error:
                wait = self._wait_or_raise(error, attempt, player)
            else:
                self._has_answered, self._given_up = True, 0
                if completion.filtered:
                    raise EpisodeOver("error", f"{self.role}_request_refused", "the provider filtered the reply")
                return reply
            player.usage.retries += 1
            await asyncio.sleep(wait)

    def _wait_or_raise(self, error: Exception, attempt: int, player: Player) -> float:
        kind, detail = kind_of(error), describe(error, [self._backend.key])
        if isinstance(error, AgentCrashed):
            if not self._has_answered:
                raise ModelUnusable(f"{self} failed on its first call. Fix it and run again. {detail}") from None
            player.faults.append("crashed")
            raise fault(self.role, "crashed", detail) from None
        if kind == "context_overflow":
            player.faults.append(kind)
            raise fault(self.role, kind, detail) from None
        # Once a model has answered, a refusal is about this conversation and not about the settings.
        if kind in _WAYS_OUT and not (kind == "refused" and self._has_answered):
            raise ModelUnusable(f"{self}: {_WAYS_OUT[kind]} The provider said: {detail}") from None
        if kind != "transient":
            raise EpisodeOver("error", f"{self.role}_request_refused", detail) from None
        asked = retry_after(error)
        if attempt >= self._retries.attempts or asked > LONGEST_RETRY_AFTER:
            self._given_up += 1
            raise EpisodeOver("error", f"{self.role}_provider_error", detail) from None
        backoff = min(self._retries.longest_wait, self._retries.first_wait * 2.0 ** min(attempt - 1, 30))
        # Jitter, so that conversations throttled together do not come back together.
        return max(asked, backoff / 2) + random.uniform(0, backoff / 2)


def _account(player: Player, completion: Completion, seconds: float) -> None:
    usage = player.usage
    usage.calls += 1
    usage.input_tokens += completion.input_tokens
    usage.output_tokens += completion.output_tokens
    usage.seconds += seconds
    usage.cost += completion.cost or 0.0
    usage.unpriced_calls += completion.cost is None
    if completion.version and completion.version not in player.model_versions:
        player.model_versions.append(completion.version)


def _read(raw: Record, turn: int) -> Reply:
    message = to_message(msgspec.convert({**raw, "role": "assistant"}, ChatMessage))
    said, thought = split_reasoning(message.content)
    calls = tuple(
        call if call.id else Call(f"call_{turn}_{at}", call.name, call.arguments)
        for at, call in enumerate(message.calls)
    )
    return Reply(said, message.reasoning or thought, calls, raw)
