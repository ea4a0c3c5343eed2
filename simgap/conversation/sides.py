"""The two sides of a tau1 conversation. Each keeps its own history, and hears only what the other says."""

from simgap.benchmark.desk import TRANSFER
from simgap.benchmark.pack import Pack
from simgap.conversation.failures import EpisodeOver, fault
from simgap.conversation.model import Model
from simgap.episode import Call, Message, Player
from simgap.jsontext import Record
from simgap.study.settings import ConversationSettings

GREETING = "Hi! How can I help you today?"


class AgentSide:
    """The agent with its tools and its own view of the database. It also keeps the transcript."""

    def __init__(self, pack: Pack, model: Model, player: Player, rules: ConversationSettings) -> None:
        self._pack, self._model, self._player, self._rules = pack, model, player, rules
        self._db = pack.database()
        self._steps = 0
        self._history: list[Record] = [{"role": "system", "content": pack.agent_prompt}]
        self.transcript = [Message("system", pack.agent_prompt)]

    def hear(self, message: Message, text: str) -> None:
        self.transcript.append(message)
        self._history.append({"role": "user", "content": text})

    async def answer(self) -> str:
        """Call tools until there is something to say. Raises EpisodeOver when the episode ends first."""
        while self._steps < self._rules.max_steps:
            self._steps += 1
            reply = await self._model.reply(self._history, self._pack.tool_definitions, self._player)
            calls = reply.calls if self._rules.run_all_calls else reply.calls[:1]
            # The transcript keeps the calls that do not run. With no result, replay skips them too.
            self.transcript.append(Message("assistant", reply.said, reply.calls, reasoning=reply.reasoning))
            self._history.append(reply.for_history(len(calls)))
            if not calls:
                return reply.said
            for call in calls:
                self._run(call)
        if self.transcript[-1].role == "tool" and self.transcript[-1].content.startswith("Unknown action"):
            raise fault("agent", "invented_tool", "out of steps, and still calling a tool that does not exist")
        raise EpisodeOver("unfinished", "step_limit")

    def _run(self, call: Call) -> None:
        arguments = call.parsed_arguments()
        if arguments is None:
            # Upstream's harness crashes here, which scores 0.
            self._player.faults.append("invalid_arguments")
            raise fault("agent", "invalid_arguments", f"the arguments of {call.name} are not a JSON object")
        if call.name not in self._pack.engine.tools:
            self._player.faults.append("invented_tool")
        text = self._pack.engine.run(self._db, call.name, arguments).text()
        self.transcript.append(Message("tool", text, call_id=call.id))
        self._history.append({"role": "tool", "tool_call_id": call.id, "name": call.name, "content": text})
        if call.name == TRANSFER:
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
