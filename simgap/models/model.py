"""A model in one role, under the one retry policy: repeat the call, never the conversation."""

import asyncio
import copy
import random
import re
import time
from contextlib import nullcontext
from pathlib import Path

from msgspec.structs import replace
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_attempt, wait_exponential

from simgap._util.jsontext import Record, mended
from simgap.environment.registry import look_up
from simgap.episode import Answer, EpisodeOver, Player, Role, Usage, fault
from simgap.errors import InputError
from simgap.models.completion import Backend, Completion
from simgap.models.failures import (
    LONGEST_WAIT,
    SET_UP_FAULTS,
    UNUSABLE,
    CallFailed,
    Kind,
    ModelUnusable,
    complaint_of,
    describe,
    kind_of,
    wait_asked_for,
)
from simgap.models.limits import Limits
from simgap.models.meter import BudgetSpent, Meter, NotRecorded
from simgap.models.replies import ABORTED, FLAWED_STOPS, Reply, flaw_of, read_reply
from simgap.study.settings import ModelSettings, Study

# Unlike failed calls, empty replies are paid for.
EMPTY_REPLY_ATTEMPTS = 3
# Calls in a row that used up their retries, after which the provider is taken to be down.
OUTAGE_AFTER = 25
_NOT_THE_MODELS = BudgetSpent, NotRecorded, EpisodeOver


class Model:
    def __init__(self, role: Role, name: str, study: Study, folder: Path, limits: Limits | None = None) -> None:
        """`name` is the agent's or simulator's in the study. Without `limits` to share, it has its own."""
        self.role, self.name, self.settings = role, name, study.settings_of(role, name)
        try:
            self.backend: Backend = look_up(role, self.settings.played_by)(self.settings, folder)
        except InputError as error:
            raise InputError(f"study.toml: {study.table_of(role, name)}: {error}") from None
        self._limits, self._retries = limits or Limits(study, self.settings), study.retries
        self._backoff = wait_exponential(study.retries.first_wait, study.retries.longest_wait)
        self._has_answered = False
        self._given_up = 0

    @property
    def is_down(self) -> bool:
        return self._given_up >= OUTAGE_AFTER

    def without_retries(self) -> "Model":
        once = copy.copy(self)
        once._retries = self._retries.model_copy(update={"attempts": 1})
        return once

    def __str__(self) -> str:
        return title_of(self.role, self.name, self.settings)

    async def reply(
        self,
        history: list[Record],
        tools: list[Record] | None,
        player: Player,
        meter: Meter,
        backend: Backend | None = None,
        paid: Answer | None = None,
    ) -> Reply:
        """Raises EpisodeOver or ModelUnusable. Whatever was spent is added to `player` either way.

        `paid` is what an earlier run was answered to this very request.
        """
        is_opening, backend = not player.usage.calls, backend or self.backend
        retrying = self._retrying(player, backend)
        for _ in range(EMPTY_REPLY_ATTEMPTS):
            try:
                if paid:
                    completion, paid = Completion(paid.message, stop_reason=paid.stop_reason), None
                    reply = read_reply(completion.message, len(history))
                else:
                    completion, reply = await retrying(self._attempt, history, tools, player, meter, backend)
            except _NOT_THE_MODELS:
                raise
            except Exception as error:
                kind = kind_of(error)
                self._given_up += kind == "transient"
                detail = describe(error, [backend.key])
                if kind == "bad_key" and backend.lacks_key:
                    detail = f"It was sent none, as none is named for it. {detail}"
                raise self._ending(kind, detail, complaint_of(error), player, is_opening) from None
            self._has_answered, self._given_up = True, 0
            flaw = flaw_of(completion, reply, tools)
            if flaw == "cut_off" and self.settings.keeps_cut_off_text and reply.said.strip():
                player.faults.append(flaw)
            elif flaw:
                detail = f"its reply stopped with `{completion.stop_reason}`, and ends: {reply.said[-200:]!r}"
                raise self._ending(flaw, detail, "", player, is_opening)
            if reply.said.strip() or (tools and reply.calls):
                return reply if tools else reply._replace(calls=())
            player.faults.append("invented_tool" if reply.calls else "empty_reply")
            if not backend.may_repeat:
                break
        raise fault(self.role, "invented_tool" if reply.calls else "no_reply")

    async def _attempt(
        self, history: list[Record], tools: list[Record] | None, player: Player, meter: Meter, backend: Backend
    ) -> tuple[Completion, Reply]:
        cached = self._limits.prompts.warmed(history[0]["content"], tools) if self.settings.model else nullcontext()
        async with cached, self._limits.at_once, self._limits.per_minute:
            # After the wait for a place, in which others may have spent the rest. A free side may still end its turn.
            if meter.is_spent() and not _is_free(player.usage):
                raise BudgetSpent
            started = time.perf_counter()
            # The client's own timeout is per read, so a body that trickles would never trip it. Own code has its own.
            async with asyncio.timeout(self.settings.timeout + 1 if self.settings.model else None):
                # The default temperature is the pack's, so it comes with the episode.
                completion = await backend.complete(history, tools, player.configured.get("temperature"))
            before = replace(player.usage)
            _record(player, completion, time.perf_counter() - started)
            player.read_files, reason = player.read_files | backend.files_read(), completion.stop_reason or ""
            is_aborted = reason not in FLAWED_STOPS and ABORTED.search(reason)
            answer = None
            if self.role != "judge" and not is_aborted:
                answer = Answer(self.role, mended(completion.message), completion.stop_reason)
            # Before the place is given up, so that the next call knows of this one's cost.
            try:
                await meter.record(player.usage.since(before), answer)
            except Exception as error:
                raise NotRecorded(f"a call's cost cannot be stored. Check the disk, then run again. {error}") from None
        if is_aborted:
            raise CallFailed("transient", f"the provider broke its reply off with `{reason}`")
        return completion, read_reply(completion.message, len(history))

    def _retrying(self, player: Player, backend: Backend) -> AsyncRetrying:
        def wait(state: RetryCallState) -> float:
            half = self._backoff(state) / 2
            # Jitter, so that conversations throttled together do not come back together.
            asked = wait_asked_for(state.outcome.exception() if state.outcome else None)
            return max(min(asked, LONGEST_WAIT), half) + random.uniform(0, half)

        def count(_: RetryCallState) -> None:
            player.usage.retries += 1

        def is_passing(error: BaseException) -> bool:
            is_failure = isinstance(error, Exception) and not isinstance(error, _NOT_THE_MODELS)
            return is_failure and kind_of(error) == "transient" and backend.may_repeat

        attempts = stop_after_attempt(self._retries.attempts)
        retry = retry_if_exception(is_passing)
        return AsyncRetrying(retry=retry, stop=attempts, wait=wait, before_sleep=count, reraise=True)

    def _ending(self, kind: Kind, detail: str, complaint: str, player: Player, is_opening: bool) -> Exception:
        """Whose failure it is: the set-up's, which stops the run; nobody's; or the model's own."""
        if kind == "refused" and not self._has_answered:
            given = [*self.settings.sampling(), *["service_tier"] * (self.settings.service_tier == "flex")]
            named = [name for name in given if re.search(rf"\b{re.escape(name)}\b", complaint)]
            if ours := [name for name in named if name != "drop_params"]:
                cause = f"it does not take the {' and '.join(ours)} that study.toml sets. Remove or change that."
            else:
                cause = "the provider refused its first request. Check model, key and settings in study.toml."
            return ModelUnusable(f"{self}: {cause} The provider said: {detail}")
        if kind == "crashed" and not self._has_answered:
            return ModelUnusable(f"{self} failed on its first call. Fix it and run again. {detail}")
        if kind in UNUSABLE:
            return ModelUnusable(f"{self}: {UNUSABLE[kind]} {detail}")
        if kind in ("transient", "refused", "content_filter"):
            return EpisodeOver(
                "error", f"{self.role}_{'provider_error' if kind == 'transient' else 'request_refused'}", detail
            )
        # A judge's every call is its first, and one long transcript says nothing of its set-up.
        what = "context_too_small" if kind == "context_overflow" and is_opening and self.role != "judge" else kind
        player.faults.append(what)
        if what in SET_UP_FAULTS:
            return EpisodeOver("error", f"{self.role}_{what}", f"{self}: {SET_UP_FAULTS[what]} ({detail})")
        return fault(self.role, what, detail)


def title_of(role: Role, name: str, settings: ModelSettings) -> str:
    title = f"{'simulator' if role == 'user' else role} {name}".strip()
    return f"{title} ({settings.model})" if settings.model else title


def _is_free(usage: Usage) -> bool:
    return usage.calls > 0 and not (usage.cost or usage.unpriced_calls)


def _record(player: Player, completion: Completion, seconds: float) -> None:
    usage, tokens = player.usage, completion.tokens
    usage.calls += 1
    usage.flex_calls += completion.is_flex
    usage.input_tokens += int(tokens.input)
    usage.output_tokens += int(tokens.output)
    usage.cache_read_tokens += int(tokens.cache_read)
    usage.cache_write_tokens += int(tokens.cache_write)
    usage.seconds += seconds
    usage.cost += completion.cost or 0.0
    usage.unpriced_calls += completion.cost is None
    if completion.version and completion.version not in player.model_versions:
        player.model_versions.append(completion.version)
    sent = {name: value for name, value in player.configured.items() if name not in completion.left_out}
    if (sent := sent | dict(completion.added)) != player.settings:
        player.asked_for, player.settings = player.configured, sent
