"""The two sides of a conversation. Each keeps its own history, and hears only what the other says."""

from msgspec import Struct

from simgap.environment.pack import Pack
from simgap.environment.rules import Rules
from simgap.episode import TRANSFER, Call, Message, Player
from simgap.jsontext import Record, objects_in
from simgap.models.failures import EpisodeOver, fault
from simgap.models.model import Model
from simgap.survey import QUESTIONS
from simgap.users.prompts import survey_prompt

GREETING = "Hi! How can I help you today?"


class Memory(Struct):
    """All that an agent's side needs to go on later. It is stored as JSON, so add fields with defaults."""

    transcript: list[Message]
    history: list[Record]
    steps: int = 0
    tool_errors: int = 0


class AgentSide:
    """The agent with its tools and its own view of the database. It also keeps the transcript."""

    def __init__(self, pack: Pack, model: Model, player: Player, rules: Rules, memory: Memory | None = None) -> None:
        self._pack, self._model, self._player, self.rules = pack, model, player, rules
        if memory is None:
            opening = [Message("system", pack.agent_prompt), *[Message("assistant", GREETING)] * rules.agent_greets]
            memory = Memory(opening, [{"role": message.role, "content": message.content} for message in opening])
        self.memory, self.transcript, self._history = memory, memory.transcript, memory.history
        self._db = pack.replay(self.transcript)

    def hand_over(self) -> None:
        """The user or the tools are about to take a turn."""
        if self.rules.every_hand_over_is_a_step:
            self._check_steps()
            self.memory.steps += 1

    def hear(self, message: Message, text: str) -> None:
        self.transcript.append(message)
        self._history.append({"role": "user", "content": text})

    async def answer(self) -> str:
        """Call tools until there is something to say. Raises EpisodeOver when the episode ends first."""
        while True:
            self._check_steps()
            reply = await self._model.reply(self._history, self._pack.tool_definitions, self._player)
            # Only now: a call that fails takes no step, so that trying it again costs the agent nothing.
            self.memory.steps += 1
            calls = reply.calls if self.rules.run_all_calls else reply.calls[:1]
            # The transcript keeps the calls that do not run. With no result, replay skips them too.
            self.transcript.append(Message("assistant", reply.said, reply.calls, reasoning=reply.reasoning))
            self._history.append(reply.for_history(len(calls)))
            if not calls:
                return reply.said
            self.hand_over()
            for call in calls:
                self._run(call)
            if self.rules.max_tool_errors and self.memory.tool_errors >= self.rules.max_tool_errors:
                raise self._at_a_limit("too_many_errors")

    def _check_steps(self) -> None:
        if self.memory.steps >= self.rules.max_steps:
            raise self._at_a_limit("step_limit")

    def _at_a_limit(self, limit: str) -> EpisodeOver:
        last = next((message for message in reversed(self.transcript) if message.role == "assistant"), None)
        if last and last.calls and last.calls[0].name not in self._pack.domain.tools:
            return fault("agent", "invented_tool", "it was still calling a tool that does not exist")
        return EpisodeOver("unfinished", limit)

    def _run(self, call: Call) -> None:
        arguments = call.parsed_arguments()
        if arguments is None:
            # Upstream's harness crashes here, which scores 0.
            self._player.faults.append("invalid_arguments")
            raise fault("agent", "invalid_arguments", f"the arguments of {call.name} are not a JSON object")
        if call.name not in self._pack.domain.tools:
            self._player.faults.append("invented_tool")
        result = self._pack.domain.run(self._db, call.name, arguments)
        text = result.text()
        self.memory.tool_errors += result.failed
        self.transcript.append(Message("tool", text, call_id=call.id))
        self._history.append({"role": "tool", "tool_call_id": call.id, "name": call.name, "content": text})
        if call.name == TRANSFER and self.rules.transfer_ends:
            raise EpisodeOver("finished", "transfer")


class SimulatedUser:
    def __init__(self, prompt: str, model: Model, player: Player) -> None:
        self._model, self._player = model, player
        self._history: list[Record] = [{"role": "system", "content": prompt}]

    async def answer(self, agent_said: str) -> Message:
        # To its model, the simulator is the assistant and the agent is the user.
        self._history.append({"role": "user", "content": agent_said})
        reply = await self._model.reply(self._history, None, self._player)
        self._history.append(reply.for_history())
        return Message("user", reply.said, reasoning=reply.reasoning)

    async def fill_in_survey(self) -> Record:
        """Every question, with None where the reply has no valid answer."""
        given = next(iter(objects_in((await self.answer(survey_prompt())).content)), {})
        return {name: question.option(given.get(name)) for name, question in QUESTIONS.items()}
