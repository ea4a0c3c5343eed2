"""Forks of the conformance cases, played on with what the reference's sides went on to say."""

import asyncio
import gzip
import json

from msgspec.structs import replace

from simgap.environment.environment import GREETING, Environment
from simgap.episode import Message, Player
from simgap.episode.origins import SourceFile
from simgap.ingest.formats import tau_results
from simgap.simulation.conversation import converse
from simgap.simulation.fork import messages_before


class Replaying:
    def __init__(self, side, environment, messages):
        self.side, self.player, self._transcript, self._messages = (
            side,
            Player(),
            environment.state.transcript,
            messages,
        )

    async def respond(self, *_):
        done = sum(one.role in ("user", "assistant") for one in self._transcript)
        return [one for one in self._messages if one.role in ("user", "assistant")][done]


async def played(pack, task, messages, before):
    """All that the conversation ends with. Some cases stop short of an ending."""
    environment = Environment(pack, task, pack.domain.rules, before=before)
    try:
        ending = await converse(environment, *(Replaying(side, environment, messages) for side in ("agent", "user")))
    except IndexError as error:
        ending = error
    state = environment.state
    calls = [(one.role, one.role != "tool" and one.content, one.is_refusal) for one in state.transcript]
    return environment, (getattr(ending, "reason", None), state.steps, state.tool_errors, calls)


def differing_forks(pack, path, step=1):
    """How many forks were played; and those whose state is not replay's, or that end otherwise than an unbroken run."""

    async def every():
        count, found = 0, []
        for record in json.loads(gzip.decompress(path.read_bytes()))[::step]:
            episode = tau_results.read(record, SourceFile(path, "")).episode
            if pack.domain.rules.agent_greets and episode.messages[0].role == "user":
                episode = replace(episode, messages=(Message("assistant", GREETING), *episode.messages))
            task = pack.tasks[episode.task_id]
            whole, ending = await played(pack, task, episode.messages, ())
            # The reference's own results, as far as the rules let the conversation go.
            lead = episode.messages[0].role == "system"
            for at in range(len(whole.state.transcript) - 1 + lead):
                environment, its_ending = await played(pack, task, episode.messages, messages_before(episode, at))
                count += 1
                replayed = pack.replay(whole.state.transcript, task)
                if its_ending != ending or environment._db.changed_from(replayed):
                    found.append((episode.task_id, episode.trial, at))
        return count, found

    return asyncio.run(every())
