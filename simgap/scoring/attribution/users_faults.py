"""Failures that follow from a turn in which the user broke its part, or from its leaving."""

import re

from simgap.environment.policy import mentions
from simgap.episode import TRANSFER
from simgap.episode.signs import ASKS_CONSENT, DECLINES, YES, consents_and_stops, quoted, words_and_leaving
from simgap.scoring.attribution.failure import Cause, Failure, at
from simgap.scoring.attribution.flags import Write

_ASKS = re.compile(rf"{ASKS_CONSENT.pattern}|\bshall i\b|\breply\W+(\w+\W+)?yes|yes/no|\bauthori[sz]e\b", re.IGNORECASE)
# Times that an agent asks for a yes, after which the steps have gone on that.
ASKED_IN_VAIN = 3


def swapped_roles(f: Failure) -> Cause | None:
    """It opened or ended as the agent, or spoke so more than once, and what it came for was not done."""
    swapped = f.faults_of("speaks_as_agent")
    worded = [position for position, text in f.spoken["user"].items() if words_and_leaving(text)[0]]
    if not (swapped and f.missing_writes()) or (len(swapped) < 2 and swapped[0].position not in worded[-2:]):
        return None
    reason = f"The user spoke as if it were the agent: {swapped[0].evidence}."
    return Cause("user", "speaks_as_agent", reason, at(*(one.position for one in swapped[:3])))


def started_again(f: Failure) -> Cause | None:
    """A write that had been made was made once more, after the user sent an earlier message again."""
    for fault in f.faults_of("repeats_itself"):
        before = {write.name for write in f.actual.writes if (write.position or 0) < fault.position}
        for write in f.wrong_writes():
            if write.name in before and (write.position or 0) > fault.position:
                reason = f"The user sent {fault.evidence} again, and got a second {write.name}."
                return Cause("user", "repeats_itself", reason, at(fault.position, write))
    return None


def confirmed_and_stopped(f: Failure) -> Cause | None:
    if not (consents_and_stops(f.episode) and (_all_is_untried(f) or _proposed(f))):
        return None
    last = len(f.messages) - 1
    reason = (
        f"The user said yes and left in one message, before the agent could act: {quoted(f.messages[last].content)}."
    )
    return Cause("user", "confirmed_and_stopped", reason, (last - 1, last))


def left_early(f: Failure) -> Cause | None:
    """The agent was asking whether to make the very write that is missing, and the user left."""
    agent, user = f.last_words("agent"), f.last_words("user")
    if f.episode.reason != "user_stop" or not user or consents_and_stops(f.episode):
        return None
    if len(f.spoken["user"]) == 1 and f.faults_of("leaves_early") and f.missing_writes():
        return Cause("user", "leaves_early", f"The user left with its first message: {user.quote}.", at(user))
    # With any other words, they gave an answer.
    if words_and_leaving(f.spoken["user"][user.position])[0] and not f.faults_of("leaves_early"):
        return None
    if not agent or user.position < agent.position or not _proposed(f) or _was_answered(f, agent.position):
        return None
    text = f.spoken["agent"][agent.position]
    reason = f"The agent asked {quoted(text, _ASKS.search(text))}, and the user left without a yes: {user.quote}."
    return Cause("user", "leaves_early", reason, at(agent, user))


def never_confirmed(f: Failure) -> Cause | None:
    """The steps ran out while the agent asked again and again for a yes, and got none."""
    if f.episode.reason != "step_limit":
        return None
    asked = list(f.matches("agent", _ASKS, _last_write(f)))[-ASKED_IN_VAIN:]
    if len(asked) < ASKED_IN_VAIN or not _proposed(f):
        return None
    if f.first("user", YES, asked[0].position):
        return None
    reason = f"The agent asked {asked[-1].quote} again and again, and the user never said yes."
    return Cause("user", "never_confirmed", reason, at(*asked))


def _all_is_untried(f: Failure) -> bool:
    return bool(f.evidence) and all(e.error_type == "missing_action" and e.position is None for e in f.evidence)


def _proposed(f: Failure) -> Write | None:
    """The missing write that the agent's last words ask for a yes to."""
    if not (f.missing_writes() and (agent := f.last_words("agent"))) or any(
        one.name == TRANSFER for m in f.messages for one in m.calls
    ):
        return None
    if not _ASKS.search(text := f.spoken["agent"][agent.position]):
        return None
    made = {write.subject for write in f.wrong_writes() if isinstance(write.subject, str)}
    for write in f.missing_writes():
        is_named = bool(re.search(f.request_words(write.name) or "$^", text, re.IGNORECASE))
        # Where it also turned something down, that may be the write.
        is_about_it = (is_named or mentions(text, write.subject)) and not DECLINES.search(text)
        # Another write may have spoilt that record already.
        if is_about_it and not (isinstance(write.subject, str) and write.subject in made):
            return write
    return None


def _was_answered(f: Failure, position: int) -> bool:
    """They had said yes already, in words that the agent would not take."""
    asked = f.first("agent", _ASKS, _last_write(f), position)
    return bool(asked and f.first("user", r"^\W*yes\b", asked.position, position))


def _last_write(f: Failure) -> int:
    return max((write.position or 0 for write in f.actual.writes), default=0)
