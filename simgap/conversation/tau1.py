"""Who speaks when under tau1 rules."""

from simgap.conversation.failures import EpisodeOver
from simgap.conversation.sides import GREETING, AgentSide, SimulatedUser
from simgap.episode import STOP
from simgap.study.settings import ConversationSettings

AGENT_DEFAULTS = {"temperature": 0.0}


async def converse(agent: AgentSide, user: SimulatedUser, rules: ConversationSettings) -> EpisodeOver:
    """Play to the end, and say how it ended. The transcript is the agent's side's."""
    try:
        # A stop in the opening message ends nothing.
        message = await user.answer(GREETING)
        while True:
            agent.hear(message, message.content)
            message = await user.answer(await agent.answer())
            if STOP in message.content:
                break
    except EpisodeOver as ending:
        return ending

    last_words = message.content.replace(STOP, "").strip()
    agent.hear(message, last_words)
    if rules.finish_after_stop and last_words:
        try:
            await agent.answer()
        except EpisodeOver as ending:
            # The user has stopped, so running out of steps now does not undo a finished episode.
            if ending.reason != "step_limit":
                return ending
    return EpisodeOver("finished", "user_stop")
