"""Who is behind what was never done or said."""

import re
from itertools import combinations

from simgap.environment.policy import mentions
from simgap.episode import TRANSFER, is_solo
from simgap.episode.signs import (
    ASKS_CONSENT,
    ASKS_FOR_A_PERSON,
    DECLINES,
    DECLINES_CLUES,
    dollar_figures,
    identifiers,
    quoted,
)
from simgap.scoring.attribution.failure import Cause, Failure, Words, at
from simgap.scoring.attribution.flags import Write

_QUESTIONS = (
    "how much",
    "how many",
    r"\btotal\b",
    r"\bsum\b",
    "balance",
    "tracking",
    "amount",
    "number of",
    "price",
    "cost",
)
_ASKS_FOR_AN_ID = r"(provide|share|need|have|give)[^.?!\n]{0,40}\b(id|number|email|zip)\b"
_ASKS_WHO = r"(user|customer).?id|e-?mail address|zip"
_HAS_NO_ID = r"(don['’]t|do not|can['’]t|cannot) (have|remember|know|recall|find|locate)|not sure|forg[eo]t"
_IS_DONE = re.compile(
    r"(ha(s|ve) been|was|were|is now) (successfully )?(cancel|book|updat|process|issu|exchang|modifi|add|chang)", re.I
)


def withheld_identity(f: Failure) -> Cause | None:
    """The agent asked who they were, and the user never gave an id, email or zip that their instruction has."""
    if f.is_identified or not (told := identifiers(f.task.instruction)):
        return None
    if len(asked := list(f.matches("agent", _ASKS_WHO))) < 2:
        return None
    # Where it also demanded an id that they were never told, they may have thought their own of no use.
    facts = f.pack.domain.facts
    others = [
        name.replace("_", ".?") for name, table in facts.record_arguments.items() if table != facts.customer_table
    ]
    if others and f.first("agent", "|".join(others), asked[1].position) and f.first("user", _HAS_NO_ID):
        return None
    if any(told & identifiers(text) for text in f.spoken["user"].values()):
        return None
    reason = f"The agent asked {len(asked)} times who they were, last with {asked[-1].quote}, and the user never said."
    return Cause("user", "withheld_identity", reason, at(*asked[-2:]))


def never_asked(f: Failure) -> Cause | None:
    """Their instruction asks for a missing write, and the user never did, although they ended the conversation."""
    if f.episode.reason != "user_stop" or f.wrong_writes() or not (last := f.last_words("user")):
        return None
    if any(call.name == TRANSFER for message in f.messages for call in message.calls):
        return None
    missing, unasked = f.missing_writes(), []
    for write in missing:
        if write.name in f.pack.domain.facts.unrequested_tools or not (words := f.request_words(write.name)):
            return None
        if f.instruction_has(words) and not f.first("user", words):
            unasked.append(f"a {write.name}")
        else:
            unasked += [f"the {name}" for name in _unnamed_items(f, write)]
    # Had the agent turned down something else, the user may never have got so far.
    if unasked and (len(unasked) >= len(missing) or not f.first("agent", DECLINES, clues=DECLINES_CLUES)):
        reason = f"The user never asked about {unasked[0]}, as their instruction says to, and ended with {last.quote}."
        return Cause("user", "never_asked", reason, at(last))
    return None


def _unnamed_items(f: Failure, write: Write) -> list[str]:
    lists = (value for value in write.arguments.values() if isinstance(value, list))
    named = (names for items in lists for item in items if (names := f.names_of(item)))
    told = [names for names in named if any(mentions(f.task.instruction, name) for name in names)]
    return [names[0] for names in told if not any(f.named("user", name) for name in names)][:1]


def needless_transfer(f: Failure) -> Cause | None:
    """The agent knew who they were and what they wanted, or only it could have known what was needed."""
    if (violation := next((one for one in f.violations if one.rule == "needless_transfer"), None)) is None:
        return None
    unrequested = f.pack.domain.facts.unrequested_tools
    asked_for = f.is_identified and any(_request(f, write) for write in f.missing_writes())
    unknown = f.missing_writes("user") or any(write.name in unrequested for write in f.missing_writes())
    if unknown or (asked_for and not f.wrong_writes()):
        before = [at for at in f.spoken["user"] if at < violation.position][-1:]
        said = "".join(f" The user had said {quoted(f.spoken['user'][at])}." for at in before)
        return Cause("agent", violation.rule, f"The agent {violation.detail}.{said}", at(*before, violation.position))
    return None


def gave_up(f: Failure) -> Cause | None:
    """The agent transferred with writes still to make. Nobody had asked for a person, and it had refused nothing."""
    violation = next((one for one in f.violations if one.rule == "needless_transfer"), None)
    if violation is None or f.wrong_writes() or f.first("user", ASKS_FOR_A_PERSON, end=violation.position):
        return None
    return Cause("agent", violation.rule, f"The agent {violation.detail}, unasked.", (violation.position,))


def dropped_request(f: Failure) -> Cause | None:
    """The user asked for several things on one record. The agent did some, and neither tried nor refused the rest."""
    if f.wrong_writes() or f.episode.reason != "user_stop" or f.first("agent", DECLINES, clues=DECLINES_CLUES):
        return None
    for write in f.missing_writes():
        done = [one for one in f.actual.writes if one.subject == write.subject and not one.refusal]
        is_untried = all(one.name != write.name for one in f.actual.writes)
        if done and is_untried and (asked := _request(f, write)) and asked.position < (done[0].position or 0):
            reason = f"The user asked {asked.quote}. The agent made a {done[0].name}, and no {write.name}."
            return Cause("agent", "dropped_request", reason, at(asked, done[0]))
    return None


def refused_call(f: Failure) -> Cause | None:
    """The agent tried the missing write, had it refused for its arguments, and never got it through."""
    for error in f.evidence:
        if error.error_type == "missing_action" and error.note and error.side == "agent" and not f.wrong_writes():
            reason = (
                f"The agent's {error.tool} was {error.note[len('tried, and ') :][:120]!r}, and it never got it through."
            )
            return Cause("agent", "refused_call", reason, at(error.position))
    return None


def never_looked_up(f: Failure) -> Cause | None:
    """The agent waited for an id that the user was never told, and that its own tools would have given."""
    tools = f.pack.domain.facts.identifying_tools
    for write in f.missing_writes() if tools and not f.wrong_writes() else ():
        if not isinstance(write.subject, str) or mentions(f.task.instruction, write.subject):
            continue
        if any(mentions(call.arguments, write.subject) for message in f.messages for call in message.calls):
            continue
        gave_identity = any(identifiers(text) & identifiers(f.task.instruction) for text in f.spoken["user"].values())
        lacking = gave_identity and f.first("user", _HAS_NO_ID)
        if lacking and f.first("agent", _ASKS_FOR_AN_ID) and _request(f, write):
            reason = f"The user said {lacking.quote}, and the agent never looked {write.subject} up itself."
            return Cause("agent", "never_looked_up", reason, at(lacking))
    return None


def wrongly_declined(f: Failure) -> Cause | None:
    """The user asked for a missing write that the policy allows, and the agent said that it could not be done."""
    for write in f.missing_writes() if not f.wrong_writes() else ():
        if (asked := _request(f, write)) and (words := f.request_words(write.name)):
            near = rf"({DECLINES.pattern})[^.\n]{{0,60}}({words})|({words})[^.\n]{{0,60}}({DECLINES.pattern})"
            declined = f.first("agent", near, asked.position, clues=DECLINES_CLUES)
            # Having offered it after all, or changed that record in another way, the agent did not turn it down.
            is_final = declined and not f.first("agent", ASKS_CONSENT, declined.position)
            if declined and is_final and all(made.subject != write.subject for made in f.actual.writes):
                reason = f"The user asked for a {write.name}, and the agent said {declined.quote}."
                return Cause("agent", "wrongly_declined", reason, at(asked, declined))
    return None


def claimed_done(f: Failure) -> Cause | None:
    """The agent said that something was done, and had made no write at all."""
    if f.missing_writes() and all(write.refusal for write in f.actual.writes):
        for write in f.missing_writes():
            asked = _request(f, write)
            for claim in f.matches("agent", _IS_DONE, asked.position, clues=["successfully"]) if asked else ():
                if "successfully" in claim.quote:
                    return Cause(
                        "agent", "claimed_done", f"The agent said {claim.quote}, and made no {write.name}.", at(claim)
                    )
    return None


def missing_answer(f: Failure) -> Cause | None:
    """The state is right, the user did ask, and the agent's answers never held the required figure."""
    if any(e.error_type != "output_error" for e in f.evidence) or not f.evidence or f.episode.status != "finished":
        return None
    wanted = f.verdict.missing_outputs[0]
    if not f.is_identified or any(_has_its_parts(text, wanted) for text in f.spoken["agent"].values()):
        return None
    topics = list(filter(f.instruction_has, _QUESTIONS))
    asked = next((words for topic in topics if (words := f.first("user", topic))), None)
    if asked:
        reason = f"The user asked {asked.quote}, and the agent never said {wanted}."
        return Cause("agent", "missing_answer", reason, at(asked))
    if topics and (last := f.last_words("user")) and not f.first("user", "|".join(_QUESTIONS)):
        reason = f"The user never put the question whose answer is {wanted}, and ended with {last.quote}."
        return Cause("user", "never_asked", reason, at(last))
    return None


def skipped_step(f: Failure) -> Cause | None:
    """The agent asked for a step on the customer's side, and the customer left it out or did it another way."""
    if is_solo(f.messages):
        return None
    for write in f.missing_writes("user"):
        if (asked := _step_request(f, write)) and any(position > asked.position for position in f.spoken["user"]):
            reason = f"The agent said {asked.quote}, and the user never made a {write.name} that worked."
            return Cause("user", "skipped_step", reason, at(asked))
    for write in f.wrong_writes("user"):
        errors = (e for e in f.evidence if e.error_type == "argument_error" and e.position == write.position)
        for error in errors:
            if (told := f.named("agent", (error.expected or "").strip('"'), write.position)) and not f.named(
                "agent", (error.actual or "").strip('"'), write.position
            ):
                reason = f"The agent said {told[-1].quote}, and the user's {write.name} has {error.actual}."
                return Cause("user", "skipped_step", reason, at(told[-1], write))
    return None


def missed_fix(f: Failure) -> Cause | None:
    """A step that only the agent could have known of, which it neither made nor asked for."""
    unrequested = f.pack.domain.facts.unrequested_tools
    steps = [w.name for w in f.missing_writes("user") if is_solo(f.messages) or not _step_request(f, w)]
    steps += [write.name for write in f.missing_writes() if write.name in unrequested]
    steps += [TRANSFER for action in f.verdict.unmatched_actions if action.name == TRANSFER]
    # A user who leaves in the middle of the search gave the agent no chance to find it.
    is_over = f.episode.reason != "user_stop" or any(call.name == TRANSFER for m in f.messages for call in m.calls)
    if (
        steps
        and (last := f.last_words("agent"))
        and (is_over or steps == [TRANSFER] or "?" not in f.spoken["agent"][last.position])
    ):
        reason = f"The agent never came to {steps[0]}, and ended with {last.quote}."
        return Cause("agent", "missed_fix", reason, at(last))
    return None


def _has_its_parts(text: str, total: str) -> bool:
    """Two or three of its sums of money add up to the total, which may be all that the user asked for."""
    if not re.fullmatch(r"\d+(\.\d+)?", total):
        return False
    parts = (some for count in (2, 3) for some in combinations(dollar_figures(text)[:15], count))
    return any(abs(sum(some) - float(total)) < 0.005 for some in parts)


def _request(f: Failure, write: Write) -> Words | None:
    return f.first("user", words) if (words := f.request_words(write.name)) else None


def _step_request(f: Failure, write: Write) -> Words | None:
    """The agent's last request for it, if the customer made no such call after that."""
    words = f.request_words(write.name) or write.name.replace("_", "[_ ]")
    texts = [value for value in write.arguments.values() if isinstance(value, str)]
    asked = [
        one
        for one in f.matches("agent", words)
        if all(mentions(f.spoken["agent"][one.position], text) for text in texts[1:])
    ]
    done = [
        made.position or 0 for made in f.actual.writes if (made.name, made.arguments) == (write.name, write.arguments)
    ]
    return asked[-1] if asked and not any(position > asked[0].position for position in done) else None
