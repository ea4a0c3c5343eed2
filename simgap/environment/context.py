"""What a team's own agent or simulator is told about its conversation, and its way to the tools."""

import inspect
import json
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from pydantic_core import to_jsonable_python

from simgap._util.jsontext import Json, Record, mended
from simgap.environment.domain import Domain, Result
from simgap.environment.domains import chat
from simgap.environment.pack import Pack
from simgap.environment.turn import Turn

_NOT_ITS_TURN = Result("Error: tools can be called only while `respond` is running.", failed=True)


class Tools(dict[str, Callable[..., Json]]):
    """One side's tools as functions, with the hints and docstrings that agent frameworks read."""

    def __init__(self, domain: Domain, definitions: list[Record], run: Callable[[str, Record], Result]) -> None:
        self.definitions, self.run = definitions, run
        for definition in (one["function"] for one in definitions):
            tool = domain.tools.get(name := definition["name"])
            self[name] = self._function(name, tool.arguments.signature() if tool else inspect.Signature(), definition)

    def __missing__(self, name: str) -> Callable[..., Json]:
        """A tool that the side made up gets the answer that a model would get, and is recorded too."""
        return self._function(name, inspect.Signature(), {})

    def _function(self, name: str, signature: inspect.Signature, definition: Record) -> Callable[..., Json]:
        def call(*given: Any, **named: Any) -> Json:
            return self.run(name, {**signature.bind_partial(*given).arguments, **named}).value

        properties = definition.get("parameters", {}).get("properties", {})
        described = "".join(f"\n    {n}: {p['description']}" for n, p in properties.items() if "description" in p)
        call.__name__ = call.__qualname__ = name
        call.__doc__ = definition.get("description", "") + (described and f"\n\nArgs:{described}")
        call.__annotations__ = {one.name: one.annotation for one in signature.parameters.values()}
        call.__signature__ = signature  # type: ignore[attr-defined]
        return call


class Context:
    """Given to a side's class, once a conversation. `seed` is the same for the same task and trial."""

    def __init__(self, domain: Domain, definitions: list[Record], task_id: str, trial: int, seed: int) -> None:
        self.task_id, self.trial, self.seed = task_id, trial, seed
        self.turn: Turn | None = None
        # Not the pack itself, which holds the instructions and the ground truth.
        self._domain, self._definitions = domain, definitions

    @cached_property
    def conversation_id(self) -> str:
        return secrets.token_hex(8)

    @property
    def is_identified(self) -> bool:
        """The side's code has asked for `conversation_id`."""
        return "conversation_id" in vars(self)

    @cached_property
    def tools(self) -> Tools:
        return Tools(self._domain, self._definitions, self._run)

    @cached_property
    def mcp_url(self) -> str:
        """The same tools over MCP (streamable HTTP), on loopback, for this conversation alone."""
        from simgap.environment.mcp_server import mcp_server

        url, self._withdraw = mcp_server().offer(self._definitions, self._run)
        return url

    def as_json(self) -> Record:
        return {"task_id": self.task_id, "trial": self.trial, "seed": self.seed}

    def begin(self, turn: Turn) -> None:
        self.turn = turn

    def close(self) -> None:
        if "mcp_url" in vars(self):
            self._withdraw()

    def _run(self, name: str, arguments: Record) -> Result:
        text = json.dumps(to_jsonable_python(mended(arguments)))
        return self.turn.run(mended(name), text) if self.turn else _NOT_ITS_TURN


class AgentContext(Context):
    def __init__(self, pack: Pack, task_id: str, trial: int, seed: int, solo: bool, policy: str) -> None:
        super().__init__(pack.domain, pack.tools_of("agent", solo), task_id, trial, seed)
        self.policy = policy
        # What a live pack's generator yielded.
        self.backend: Any = None

    def as_json(self) -> Record:
        found = super().as_json() | {"policy": self.policy}
        with suppress(TypeError, ValueError):
            found |= {} if self.backend is None else {"backend": json.loads(json.dumps(self.backend, allow_nan=False))}
        return found

    def begin(self, turn: Turn) -> None:
        super().begin(turn)
        self.backend = turn.live.backend if turn.live else None


class SimulatorContext(Context):
    def __init__(
        self, pack: Pack | None, task_id: str, trial: int, seed: int, instruction: str, persona: dict[str, str]
    ) -> None:
        """Without a pack, it has no tools."""
        domain, definitions = (pack.domain, pack.tools_of("user")) if pack else (chat.TAU1, [])
        super().__init__(domain, definitions, task_id, trial, seed)
        self.instruction, self.persona = instruction, dict(persona)

    def as_json(self) -> Record:
        return super().as_json() | {"instruction": self.instruction, "persona": self.persona}
