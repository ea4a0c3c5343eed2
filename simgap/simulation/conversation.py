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
    rules, may_stop = environment.rules, environment.rules.opening_may_stop
    try:
        if environment.resume({"agent": agent.player, "user": user.player}) == "agent":
            await environment.take_turn(agent)
        while True:
            words = (await environment.take_turn(user)).content
            if may_stop and any(token in words for token in rules.stop_tokens):
                environment.hand_over()
                break
            await environment.take_turn(agent)
            may_stop = True
    except EpisodeOver as ending:
        return ending

    for token in rules.stop_tokens:
        words = words.replace(token, "").strip()
    if finish_after_stop and words:
        environment.seen["agent"][-1] = Message("user", words)
        try:
            await environment.take_turn(agent)
        except EpisodeOver as ending:
            # The user has stopped, so running out of steps now does not undo a finished episode.
            if ending.reason != "step_limit":
                return ending
    return EpisodeOver("finished", "user_stop")


async def work_alone(environment: Environment, agent: Responder) -> EpisodeOver:
    """A solo run. With nobody to answer, the agent's first message without a call is its last."""
    try:
        words = (await environment.take_turn(agent)).content
        environment.hand_over()
    except EpisodeOver as ending:
        return ending
    return EpisodeOver("finished", "agent_stop") if STOP in words else fault("agent", "error", "it wrote to nobody")
