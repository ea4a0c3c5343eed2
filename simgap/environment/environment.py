"""The world of one conversation: its database, each side's tools, what each side sees, and the limits on steps."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Protocol, TypeVar

from msgspec import Struct, field

from simgap._util.jsontext import Record
from simgap.environment.domain import DomainBug, Result
from simgap.environment.live import LiveBackend, ending_of
from simgap.environment.pack import Pack
from simgap.environment.rules import Rules
from simgap.environment.turn import Live, ReportedCall, Turn
from simgap.episode import TRANSFER, Call, EpisodeOver, Message, Player, Side, Task, exchanges, fault, starts_with

T = TypeVar("T")

_NO_BACKEND = Result("Error: this is only a check of the connection, so no tool is run.", failed=True)
GREETING = "Hi! How can I help you today?"
SOLO = """\
No customer is in this chat. Solve the ticket below with tool calls alone: you have the customer's tools as well as your
own. When you are done, reply ###STOP### and nothing else.

<ticket>
{ticket}
</ticket>"""


class Responder(Protocol):
    """An agent or a user, for one conversation."""

    @property
    def side(self) -> Side: ...

    @property
    def player(self) -> Player: ...

    async def respond(self, messages: Sequence[Message], tools: list[Record], turn: Turn) -> Message:
        """Its next message, given all that it may see and call. Raises EpisodeOver if it cannot go on."""


class ConversationState(Struct):
    """All that is needed to go on with a conversation later. It is stored as JSON, so add fields with defaults."""

    transcript: list[Message]
    # The agent's model's own copy, with the reasoning that its provider wants back.
    history: list[Record] = field(default_factory=list)
    steps: int = 0
    tool_errors: int = 0


class Environment:
    def __init__(
        self,
        pack: Pack,
        task: Task,
        rules: Rules,
        state: ConversationState | None = None,
        solo: bool = False,
        prompt: str | None = None,
        before: Sequence[Message] = (),
    ) -> None:
        """In a `solo` run there is no user: the agent has both sides' tools, and the task as a ticket.

        With `before`, it goes on from those messages, with the state and the steps that they led to.
        """
        greeting, self.rules, self._domain, self._solo = [Message("assistant", GREETING)], rules, pack.domain, solo
        ticket = SOLO.format(ticket=task.ticket or task.instruction)
        opening = [Message("system", ticket)] if solo else task.message_history or greeting * rules.agent_greets
        said = [message for message in before if message.role != "system"]
        if said and not solo:
            is_greeted = said[0].role == "assistant" and not said[0].calls
            length = len(task.message_history) if starts_with(said, task.message_history) else 0
            opening, said = said[: length or is_greeted], said[length or is_greeted :]
        self.state = state or ConversationState([Message("system", prompt or pack.agent_prompt), *opening])
        # Where the sides' own messages begin.
        self.start = len(self.state.transcript)
        self.tools: dict[Side, list[Record]] = {side: pack.tools_of(side, solo) for side in ("agent", "user")}
        # The user is always greeted, also where the rules keep that out of the agent's history.
        self.seen: dict[Side, list[Message]] = {"agent": [], "user": [] if opening else greeting}
        self._db = None if pack.is_live else pack.replay([*self.state.transcript, *said], task)
        # For a live pack, once it is open.
        self.backend: LiveBackend | None = None
        self._caller: Side = "agent"
        for message in self.state.transcript:
            self._show(message)
        if solo:
            # Several providers refuse a request with no user message.
            self.seen["agent"][1] = Message("user", ticket)
        for message in said:
            is_first_result = message.role == "tool" and bool(self.state.transcript[-1].calls)
            self.state.steps += is_first_result and rules.every_hand_over_is_a_step
            # Some of telecom's tools answer "Error. …", and have not failed.
            self.state.tool_errors += message.is_refusal and not message.content.startswith("Error.")
            self.add(message)

    def run_again(self) -> Iterator[tuple[int, Result]]:
        """On a fresh backend, the calls that were made before it was opened. Each result, with its place."""
        assert self.backend is not None
        transcript = self.state.transcript
        for position, call, at in exchanges(transcript):
            if at and at >= self.start and self._offers(side := transcript[position].side, call.name):
                arguments = call.parsed_arguments() or {}
                yield at, self.backend.use(call.name, arguments, transcript[:at], side == "agent")

    def replace_result(self, at: int, text: str) -> None:
        old = self.state.transcript[at]
        self.state.transcript[at] = new = Message("tool", text, call_id=old.call_id)
        for seen in self.seen.values():
            seen[:] = [new if message is old else message for message in seen]

    def resume(self, players: Mapping[Side, Player]) -> Side:
        """Run any calls that the messages end with, and say whose turn it is. Raises EpisodeOver if it is nobody's."""
        if (last := self.state.transcript[-1]).calls:
            self.run_calls(last, players[last.side])
        self.check_not_over()
        if self._solo or last.calls or last.role == "tool":
            return self._caller
        return "agent" if last.role == "user" else "user"

    def check_not_over(self) -> None:
        own = self.state.transcript[self.start :]
        transfers = (one for one in exchanges(own, [TRANSFER]) if one.result_position)
        if self.rules.transfer_ends and any(own[one.position].side == "agent" for one in transfers):
            raise EpisodeOver("finished", "transfer")
        self._check_errors()

    async def take_turn(self, responder: Responder) -> Message:
        """Let one side call its tools until it has something to say. Raises EpisodeOver if the episode ends first."""
        while True:
            self._make_way_for(responder.side)
            message = await self.next_message(responder)
            if not message.calls:
                return message
            await self.off_loop(partial(self.run_calls, message, responder.player))

    async def off_loop(self, work: Callable[[], T]) -> T:
        """For work that runs tools. A real backend must not hold up other conversations."""
        return await self.backend.off_loop(work) if self.backend else work()

    async def next_message(self, responder: Responder) -> Message:
        side = responder.side
        with Turn(partial(self.run_own_call, side, responder.player)) as turn:
            if self.backend and side == "agent":
                turn.live = Live(self.backend.db, self._add_reported)
            message = await responder.respond(self.seen[side], self.tools[side], turn)
        self.add(message)
        return message

    def run_own_call(self, side: Side, player: Player, name: str, arguments: str) -> tuple[Result, EpisodeOver | None]:
        """A call that a side makes while it works out its message. It is recorded and counted like any other."""
        call, results = Call(f"call_{len(self.state.transcript)}", name, arguments), list[Result]()
        try:
            self.add(message := Message("user" if side == "user" else "assistant", calls=(call,)))
            self.run_calls(message, player, results)
            self._make_way_for(side)
        except EpisodeOver as ending:
            return results[0] if results else Turn.OVER, ending
        return results[0], None

    async def _add_reported(self, calls: Sequence[ReportedCall]) -> None:
        """Calls that the agent made with tools of its own. They are recorded, and not run."""
        for name, arguments, result in calls:
            self.add(Message("assistant", calls=(call := Call(f"call_{len(self.state.transcript)}", name, arguments),)))
            self.add(answer := Message("tool", result, call_id=call.id))
            if self.backend and name in self._domain.writing and not answer.is_refusal:
                await self.off_loop(
                    partial(self.backend.note, name, call.parsed_arguments() or {}, self.state.transcript)
                )

    def add(self, message: Message) -> None:
        self.state.transcript.append(message)
        self._show(message)
        # Counted only once there is a message, so that a failed model call costs no step. A user's calls count under
        # any rules, or they could go on for ever.
        is_a_step = self.rules.every_hand_over_is_a_step or message.side == "agent" or bool(message.calls)
        self.state.steps += is_a_step and message.role != "tool"

    def hand_over(self) -> None:
        """The user is about to take a turn, or has ended the conversation. Under tau2 rules the limit comes first."""
        if self.rules.every_hand_over_is_a_step:
            self._check_steps()

    def run_calls(self, message: Message, player: Player, results: list[Result] | None = None) -> None:
        """Each result also goes into `results`, which so has it even when that call ends the episode."""
        self.state.steps += self.rules.every_hand_over_is_a_step
        # The transcript keeps the calls that do not run. With no result, replay skips them too.
        for call in message.calls if self.rules.run_all_calls else message.calls[:1]:
            result = self._run(message.side, call, player)
            self.state.tool_errors += result.failed
            self.add(Message("tool", result.text(), call_id=call.id))
            if results is not None:
                results.append(result)
            if call.name == TRANSFER and self.rules.transfer_ends and message.side == "agent":
                raise EpisodeOver("finished", "transfer")
        self._check_errors()

    def _check_errors(self) -> None:
        if self.rules.max_tool_errors and self.state.tool_errors >= self.rules.max_tool_errors:
            raise self._at_a_limit("too_many_errors")

    def _make_way_for(self, side: Side) -> None:
        self._check_steps() if side == "agent" or self.state.transcript[-1].role == "tool" else self.hand_over()

    def _run(self, side: Side, call: Call, player: Player) -> Result:
        if (arguments := call.parsed_arguments()) is None:
            # Upstream's harness crashes here, which scores 0.
            player.faults.append("invalid_arguments")
            raise fault(side, "invalid_arguments", f"the arguments of {call.name} are not a JSON object")
        if not self._offers(side, call.name):
            player.faults.append("invented_tool")
            return self._domain.no_such_tool(call.name)
        try:
            if self._db:
                return self._domain.run(self._db, call.name, arguments)
            if not self.backend:
                return _NO_BACKEND
            return self.backend.use(call.name, arguments, self.state.transcript, side == "agent")
        except DomainBug as bug:
            raise ending_of(bug) from None

    def _offers(self, side: Side, name: str) -> bool:
        return name in self._domain.tools if self._solo else self._domain.offers(side, name)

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
        if last and last.calls and not self._offers("agent", last.calls[0].name):
            return fault("agent", "invented_tool", "it was still calling a tool that does not exist")
        return EpisodeOver("unfinished", limit)
