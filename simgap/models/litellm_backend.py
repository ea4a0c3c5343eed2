"""One attempt at one call through LiteLLM."""

import copy
import re
from functools import cache, partial
from pathlib import Path
from typing import Any

from simgap._util.jsontext import Record
from simgap.environment.context import Context
from simgap.models import requests
from simgap.models.catalogue import load_litellm, model_info, route_of
from simgap.models.completion import Backend, Completion, completion_of
from simgap.models.failures import CallFailed, complaint_of, kind_of, lacks_capacity
from simgap.models.keys import NO_KEY, key_for, withheld_headers
from simgap.models.prices import declared_prices, prices_of
from simgap.models.replies import ABORTED, FLAWED_STOPS
from simgap.study.settings import JudgeSettings, ModelSettings, Tier

# Ollama's own default can be 4,096 tokens, which is less than a policy and its tools.
OLLAMA_CONTEXT = 32_768
# We count with another tokenizer than the model's.
TOKENIZER_MARGIN = 1.1

_STOP_REASON = re.compile(r"""["']stop_?[rR]eason["']: ?["'](\w+)""")


class LiteLLMBackend(Backend):
    def __init__(self, settings: ModelSettings, folder: Path | None = None) -> None:
        self._litellm, self._settings = load_litellm(), settings
        self._provider, _ = route_of(settings)
        self.key, self._prices = key_for(settings), cache(partial(declared_prices, settings))
        self._refused, self._dropped = requests.known_refusals(settings), requests.dropped_by_litellm(settings)
        # Retries are ours: LiteLLM's own repeat bad requests and ignore Retry-After.
        self._request: Record = {"model": settings.model, "timeout": settings.timeout, "max_retries": 0}
        self._request |= settings.sampling()
        self._over_responses = cache(partial(requests.goes_over_responses, settings))
        self._added: Record = {}
        self._context: int | None = None
        if self._provider in ("ollama", "ollama_chat"):
            # Ollama also lowers the context to what the model was trained on, without a word.
            asked = self._request.get("num_ctx", OLLAMA_CONTEXT)
            self._context = min(asked, model_info(settings).get("max_input_tokens") or asked)
            self._added = {} if "num_ctx" in self._request else {"num_ctx": self._context}
        if settings.api_base:
            self._request["api_base"] = settings.api_base
        if self.key:
            self._request["api_key"] = self.key
        if self.key == NO_KEY:
            self.key, self.lacks_key = None, True
        if withheld := withheld_headers(settings):
            self._request["extra_headers"] = withheld | self._request.get("extra_headers", {})

    def for_conversation(self, context: Context, episode_id: str) -> Backend:
        """LiteLLM's callbacks and custom providers learn which calls belong together. All else is shared."""
        own = copy.copy(self)
        own._request = self._request | {"litellm_session_id": episode_id}
        return own

    async def complete(
        self, messages: list[Record], tools: list[Record] | None, default_temperature: float | None
    ) -> Completion:
        """A refusal that names a part of our own choosing is not billed, and the call is made again without it."""
        self._require_room_and_tools(messages, tools)
        # A copy: another conversation may learn of a refusal while this request is on its way.
        refused, dropped = set(self._refused), self._dropped
        if self._over_responses(bool(tools)):
            # LiteLLM's own field is then translated too, and holds each message's `phase`.
            refused, dropped = refused - {requests.PROVIDER_FIELDS}, dropped | requests.CHAT_ONLY
        has_default = default_temperature is not None and "temperature" not in self._request
        while True:
            sent = requests.shaped(messages, refused, continues=not isinstance(self._settings, JudgeSettings))
            with_default = has_default and requests.TEMPERATURE not in refused
            extra: Record = {"temperature": default_temperature} if with_default else {}
            try:
                completion = await self._send(sent, extra | ({"tools": tools} if tools else {}))
                break
            except Exception as error:
                parts = requests.refused_parts(complaint_of(error), sent, with_default) - refused
                if not parts or kind_of(error) != "refused":
                    raise
                refused = refused | parts
        # Remembered only now that leaving them out has helped.
        self._refused |= refused
        return completion._replace(
            left_out=dropped | ({"temperature"} if has_default and not with_default else set()),
            added=self._added | ({"first_user_message": sent[1]["content"]} if len(sent) > len(messages) else {}),
        )

    async def _send(self, messages: list[Record], extra: Record) -> Completion:
        logged: list[Record] = []
        if self._provider in ("anthropic", "bedrock"):
            # These adapters keep no trace of some stop reasons, so read them from the provider's own reply.
            extra["logger_fn"] = logged.append
        response, cost, tier = await self._on_its_tier({"messages": messages} | self._request | self._added | extra)
        choice, prices = response.choices[0], self._prices(tier)
        # LiteLLM says 0.0 for a model that it does not know, and the study's own prices come first.
        listed = None if prices else cost or None
        message, usage = choice.message.model_dump(exclude_none=True), getattr(response, "usage", None)
        native = str((getattr(choice, "provider_specific_fields", None) or {}).get("native_finish_reason")).lower()
        if logged and (found := _STOP_REASON.findall(str(logged[-1].get("original_response")))):
            native = found[-1]
        is_flawed = native in FLAWED_STOPS or ABORTED.search(native)
        completion = completion_of(message, response.model, usage, listed, prices)
        return completion._replace(stop_reason=native if is_flawed else choice.finish_reason, is_flex=tier == "flex")

    async def _on_its_tier(self, request: Record) -> tuple[Any, float | None, Tier]:
        """The response, its cost by LiteLLM's list, and the tier that served it. Without capacity nothing is billed."""
        if self._settings.service_tier == "flex":
            try:
                response = await self._litellm.acompletion(**request, service_tier="flex")
            except Exception as error:
                if not lacks_capacity(error):
                    raise
            else:
                if getattr(response, "service_tier", None) == "flex":
                    return response, response._hidden_params.get("response_cost"), "flex"
                # LiteLLM may price by the tier that was asked for. Only the provider's word earns the discount.
                prices = prices_of(self._settings, "standard")
                return (
                    response,
                    completion_of({}, None, getattr(response, "usage", None), None, prices).cost,
                    "standard",
                )
        response = await self._litellm.acompletion(**request)
        return response, response._hidden_params.get("response_cost"), "standard"

    def _require_room_and_tools(self, messages: list[Record], tools: list[Record] | None) -> None:
        """The two ways in which a call would succeed with a part of it silently missing."""
        if tools and "tools" in self._dropped:
            raise CallFailed("no_tools", "drop_params would leave the tools out of each request")
        if self._context:
            size = round(TOKENIZER_MARGIN * self._litellm.token_counter(messages=messages, tools=tools))
            if size > self._context:
                raise CallFailed("context_overflow", f"about {size:,} tokens, and num_ctx is {self._context:,}")
