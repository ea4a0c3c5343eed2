"""Who speaks when."""

from dataclasses import replace

from simgap.environment.pack import Pack
from simgap.environment.rules import Rules
from simgap.episode import Role
from simgap.jsontext import Record
from simgap.models.failures import EpisodeOver
from simgap.simulation.sides import GREETING, AgentSide, SimulatedUser
from simgap.study.settings import ConversationSettings


def rules_for(pack: Pack, settings: ConversationSettings) -> Rules:
    """The pack's rules, but for what the study sets."""
    return replace(pack.domain.rules, **settings.model_dump(include={"max_steps", "run_all_calls"}, exclude_none=True))


def default_sampling(role: Role, rules: Rules) -> Record:
    temperature = 0.0 if role == "agent" else rules.user_temperature
    return {} if temperature is None else {"temperature": temperature}


async def converse(agent: AgentSide, user: SimulatedUser, finish_after_stop: bool) -> EpisodeOver:
    """Play to the end, and say how it ended. The transcript is the agent's side's."""
    rules, said, opening = agent.rules, GREETING, True
    try:
        while True:
            agent.hand_over()
            message = await user.answer(said)
            if any(token in message.content for token in rules.stop_tokens) and (rules.opening_may_stop or not opening):
                break
            agent.hear(message, message.content)
            said, opening = await agent.answer(), False
    except EpisodeOver as ending:
        return ending

    last_words = message.content
    for token in rules.stop_tokens:
        last_words = last_words.replace(token, "").strip()
    agent.hear(message, last_words)
    if finish_after_stop and last_words:
        try:
            await agent.answer()
        except EpisodeOver as ending:
            # The user has stopped, so running out of steps now does not undo a finished episode.
            if ending.reason != "step_limit":
                return ending
    return EpisodeOver("finished", "user_stop")
