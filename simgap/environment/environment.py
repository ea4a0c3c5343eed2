"""The world of one conversation: its database, each side's tools, what each side sees, and the limits on steps."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct, field

from simgap.environment.pack import Pack
from simgap.environment.rules import Rules
from simgap.episode import TRANSFER, Call, EpisodeOver, Message, Player, Side, fault
from simgap.jsontext import Record

GREETING = "Hi! How can I help you today?"


class Responder(Protocol):
    """An agent or a user, for one conversation."""

    @property
    def side(self) -> Side: ...

    @property
    def player(self) -> Player: ...

    async def respond(self, messages: Sequence[Message], tools: list[Record]) -> Message:
        """Its next message, given all that it may see and call. Raises EpisodeOver if it cannot go on."""


class ConversationState(Struct):
    """All that is needed to go on with a conversation later. It is stored as JSON, so add fields with defaults."""

    transcript: list[Message]
    # The agent's model's own copy, with the reasoning that its provider wants back.
    history: list[Record] = field(default_factory=list)
    steps: int = 0
    tool_errors: int = 0


class Environment:
    def __init__(self, pack: Pack, rules: Rules, state: ConversationState | None = None) -> None:
        greeting = [Message("assistant", GREETING)]
        self.rules, self._domain = rules, pack.domain
        self.state = state or ConversationState([Message("system", pack.agent_prompt), *greeting * rules.agent_greets])
        self.tools: dict[Side, list[Record]] = {"agent": pack.tool_definitions, "user": pack.user_tool_definitions}
        # The user is always greeted, also where the rules keep that out of the agent's history.
        self.seen: dict[Side, list[Message]] = {"agent": [], "user": [] if rules.agent_greets else greeting}
        self._db = pack.replay(self.state.transcript)
        self._caller: Side = "agent"
        for message in self.state.transcript:
            self._show(message)

    async def take_turn(self, responder: Responder) -> Message:
        """Let one side call its tools until it has something to say. Raises EpisodeOver if the episode ends first."""
        side = responder.side
        while True:
            self._check_steps() if side == "agent" else self.hand_over()
            self.add(message := await responder.respond(self.seen[side], self.tools[side]))
            if not message.calls:
                return message
            self.run_calls(message, responder.player)

    def add(self, message: Message) -> None:
        self.state.transcript.append(message)
        self._show(message)
        # Counted only once there is a message, so that a failed model call costs the agent no step. A user's calls
        # count under any rules, or they could go on for ever.
        own_step = message.side == "agent" or (bool(message.calls) and not self.rules.every_hand_over_is_a_step)
        self.state.steps += own_step and message.role != "tool"
        if message.calls and message.side == "user":
            self._check_steps()

    def hand_over(self) -> None:
        """The user or the tools are about to take a turn."""
        if self.rules.every_hand_over_is_a_step:
            self._check_steps()
            self.state.steps += 1

    def run_calls(self, message: Message, player: Player) -> None:
        self.hand_over()
        # The transcript keeps the calls that do not run. With no result, replay skips them too.
        for call in message.calls if self.rules.run_all_calls else message.calls[:1]:
            self._run(message.side, call, player)
        if self.rules.max_tool_errors and self.state.tool_errors >= self.rules.max_tool_errors:
            raise self._at_a_limit("too_many_errors")

    def _run(self, side: Side, call: Call, player: Player) -> None:
        if (arguments := call.parsed_arguments()) is None:
            # Upstream's harness crashes here, which scores 0.
            player.faults.append("invalid_arguments")
            raise fault(side, "invalid_arguments", f"the arguments of {call.name} are not a JSON object")
        if self._domain.offers(side, call.name):
            result = self._domain.run(self._db, call.name, arguments)
        else:
            player.faults.append("invented_tool")
            result = self._domain.no_such_tool(call.name)
        self.state.tool_errors += result.failed
        self.add(Message("tool", result.text(), call_id=call.id))
        if call.name == TRANSFER and self.rules.transfer_ends and side == "agent":
            raise EpisodeOver("finished", "transfer")

    def _show(self, message: Message) -> None:
        """A side sees its own calls and their results. Of the other side it sees only what is said with no call."""
        if message.role != "tool":
            self._caller = message.side
        self.seen[self._caller].append(message)
        if message.role in ("user", "assistant") and not message.calls:
            self.seen["user" if self._caller == "agent" else "agent"].append(Message(message.role, message.content))

    def _check_steps(self) -> None:
        if self.state.steps >= self.rules.max_steps:
            raise self._at_a_limit("step_limit")

    def _at_a_limit(self, limit: str) -> EpisodeOver:
        last = next((message for message in reversed(self.state.transcript) if message.role == "assistant"), None)
        if last and last.calls and not self._domain.offers("agent", last.calls[0].name):
            return fault("agent", "invented_tool", "it was still calling a tool that does not exist")
        return EpisodeOver("unfinished", limit)
