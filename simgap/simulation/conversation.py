"""Who speaks when."""

from dataclasses import replace

from simgap.environment.environment import Environment, Responder
from simgap.environment.pack import Pack
from simgap.environment.rules import Rules
from simgap.episode import STOP, EpisodeOver, Message, fault
from simgap.study.settings import ConversationSettings


def rules_for(pack: Pack, settings: ConversationSettings) -> Rules:
    """The pack's rules, with whatever the study overrides."""
    return replace(pack.domain.rules, **settings.model_dump(include={"max_steps", "run_all_calls"}, exclude_none=True))


async def converse(
    environment: Environment, agent: Responder, user: Responder, finish_after_stop: bool = False
) -> EpisodeOver:
    """Play to the end, and say how it ended. The environment keeps the transcript."""
    try:
        side = environment.resume({"agent": agent.player, "user": user.player})
        while not (words := last_words(environment)):
            await environment.take_turn(agent if side == "agent" else user)
            side = "user" if side == "agent" else "agent"
        if side == "agent" and environment.state.transcript[-1].is_users_words:
            environment.hand_over()
    except EpisodeOver as ending:
        return ending

    for token in environment.rules.stop_tokens:
        words = words.replace(token, "").strip()
    if finish_after_stop and words:
        heard = environment.seen["agent"]
        heard[max(at for at, message in enumerate(heard) if message.is_users_words)] = Message("user", words)
        try:
            await environment.take_turn(agent)
        except EpisodeOver as ending:
            # The user has stopped, so running out of steps now does not undo a finished episode.
            if ending.reason != "step_limit":
                return ending
    return EpisodeOver("finished", "user_stop")


def last_words(environment: Environment) -> str | None:
    """The message with which the user has ended the conversation, if they have."""
    rules, own = environment.rules, environment.state.transcript[environment.start :]
    said = (at for at in reversed(range(len(own))) if own[at].is_users_words)
    if (at := next(said, None)) is None or not (rules.opening_may_stop or next(said, None) is not None):
        return None
    return own[at].content if any(token in own[at].content for token in rules.stop_tokens) else None


async def work_alone(environment: Environment, agent: Responder) -> EpisodeOver:
    """A solo run. With nobody to answer, the agent's first message without a call is its last."""
    try:
        environment.resume({"agent": agent.player})
        words = (await environment.take_turn(agent)).content
        environment.hand_over()
    except EpisodeOver as ending:
        return ending
    return EpisodeOver("finished", "agent_stop") if STOP in words else fault("agent", "error", "it wrote to nobody")
