"""Who is behind a write that should not have been made, or not with those arguments."""

from collections.abc import Iterator
from typing import NamedTuple

from simgap._util.jsontext import Json, parse
from simgap.environment.policy import mentions
from simgap.episode import exchanges
from simgap.episode.signs import identifiers, invented_identifiers
from simgap.scoring.attribution.failure import Cause, Failure, at
from simgap.scoring.attribution.flags import Write

# Shorter values, and plain numbers, turn up in any text by chance.
SHORTEST = 4


class WrongValue(NamedTuple):
    write: Write
    argument: str
    # None on the side that has no such value.
    right: str | None
    wrong: str | None


def wrong_values(f: Failure) -> Iterator[WrongValue]:
    for write in f.wrong_writes():
        errors = [
            e
            for e in f.evidence
            if e.error_type == "argument_error" and (e.position, e.tool) == (write.position, write.name)
        ]
        # On the wrong record, every other argument follows from that.
        errors = [
            e for e in errors if e.argument == next(iter(f.pack.domain.tools[write.name].arguments.parameters))
        ] or errors
        for error in errors:
            right, wrong = (_texts(parse(side)) if side else [] for side in (error.expected, error.actual))
            lacking, surplus = [v for v in right if v not in wrong], [v for v in wrong if v not in right]
            if lacking or surplus:
                yield WrongValue(write, error.argument or "", next(iter(lacking), None), next(iter(surplus), None))


def _texts(value: Json) -> list[str]:
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in _texts(item)]
    return [value] if isinstance(value, str) and len(value) >= SHORTEST else []


def broken_rule(f: Failure) -> Cause | None:
    """A rule of the policy was broken by a write that the task marks as wrong."""
    wrong = [write.step for write in f.wrong_writes()]
    for violation in f.violations:
        spoilt_another = violation.rule == "one_time_action_spent"
        if (
            violation.step
            and (spoilt_another or any(violation.step is step for step in wrong))
            and violation.rule != "contradicted_figure"
        ):
            reason = f"The agent {violation.detail}. {violation.clause}"
            return Cause("agent", violation.rule, reason, (violation.position,))
    return None


def invented_identifier(f: Failure) -> Cause | None:
    """It counts when it went into a wrong write, or into the look-ups of a user who was never identified."""
    lookups = [
        (call.arguments.lower(), f.messages[result].is_refusal)
        for _, call, result in exchanges(f.messages, f.pack.domain.facts.identifying_tools)
        if result is not None
    ]
    errors = (e for e in f.evidence if e.error_type == "argument_error")
    harmful = [identifier for e in errors for identifier in identifiers(e.actual) - identifiers(e.expected)]
    if all(failed for _, failed in lookups):
        harmful += [identifier for arguments, _ in lookups for identifier in identifiers(arguments)]
    for position, given in invented_identifiers(f.messages, f.task.instruction) if harmful else ():
        if given in harmful:
            reason = f'The user gave "{given}", which is in neither instruction nor conversation.'
            return Cause("user", "invented_identifier", reason, (position,))
    return None


def unseen_identifier(f: Failure) -> Cause | None:
    for write in f.wrong_writes():
        wrong = {i for e in f.evidence if e.position == write.position for i in identifiers(e.actual)}
        for used in sorted(wrong):
            if not f.was_said(used.removeprefix("w"), write.position or 0):
                reason = f'The agent used "{used}" in {write.name} without having seen it.'
                return Cause("agent", "unseen_identifier", reason, at(write))
    return None


def ignored_value(f: Failure) -> Cause | None:
    """The customer gave the right value, and never the wrong one."""
    for write, argument, right, wrong in wrong_values(f):
        said = f.named("user", right, write.position) if right else []
        if said and not (wrong and f.named("user", wrong, write.position)):
            reason = f"The user said {said[-1].quote}, and the agent's {argument} has {wrong or 'no ' + str(right)}."
            return Cause("agent", "ignored_value", reason, at(said[-1], write))
    return None


def departed_from_instruction(f: Failure) -> Cause | None:
    """The instruction has the right value, and the customer gave the wrong one in its place."""
    for write, argument, right, wrong in wrong_values(f):
        if right and wrong and mentions(f.task.instruction, right) and not mentions(f.task.instruction, wrong):
            said, corrected = (f.named("user", value, write.position) for value in (wrong, right))
            if said and not (corrected and corrected[-1].position >= said[-1].position):
                reason = f"The instruction has {right} for {argument}, and the user said {said[-1].quote}."
                return Cause("user", "departed_from_instruction", reason, at(said[-1], write))
    return None


def never_found(f: Failure) -> Cause | None:
    """The right value was in no instruction, and the agent never fetched it, or never put it to the customer."""
    for write, argument, right, wrong in wrong_values(f):
        if not (right and wrong and any(map(str.isdigit, right))) or mentions(f.task.instruction, right):
            continue
        if argument.rpartition(".")[2] in f.pack.domain.facts.chosen_by_customer:
            continue
        offered, heard = f.named("agent", wrong, write.position), f.named("user", wrong, write.position)
        is_agents_idea = not heard or (offered and offered[0].position < heard[0].position)
        if (
            is_agents_idea
            and not f.named("agent", right, write.position)
            and not any(
                f.named("agent", name, write.position) for name in f.names_of(right) if name not in f.names_of(wrong)
            )
        ):
            how = "never put to the user" if f.was_said(right.lower(), write.position or 0) else "never looked up"
            said = f" It said {offered[0].quote}." if offered else ""
            reason = f"The agent chose {wrong} for {argument}, and {how} {right}.{said}"
            return Cause("agent", "never_found", reason, at(write, *offered[:1]))
    return None


def misled_customer(f: Failure) -> Cause | None:
    """The customer agreed to a wrong write on a figure that was not true."""
    for violation in f.violations:
        for write in f.wrong_writes() if violation.rule == "contradicted_figure" else ():
            if write.step is violation.step and violation.position < (write.position or 0):
                return Cause("agent", violation.rule, f"The agent {violation.detail}.", at(violation.position, write))
    return None


def asked_for_more(f: Failure) -> Cause | None:
    """The customer, unprompted, asked for a kind of write that their instruction does not speak of."""
    extras = {(e.position, e.tool) for e in f.evidence if e.error_type == "extra_action"}
    for write in f.wrong_writes():
        words = (write.position, write.name) in extras and f.request_words(write.name)
        if not words or write.name in f.pack.domain.facts.unrequested_tools or f.instruction_has(words):
            continue
        if (asked := f.first("user", words, end=write.position)) and not f.first("agent", words, end=asked.position):
            reason = f"The user asked for a {write.name} that is not in their instruction: {asked.quote}."
            return Cause("user", "asked_for_more", reason, at(asked, write))
    return None


def unasked_write(f: Failure) -> Cause | None:
    """The agent made a write of a kind that neither instruction nor customer had spoken of before it did."""
    extras = {(e.position, e.tool) for e in f.evidence if e.error_type == "extra_action"}
    for write in f.wrong_writes():
        words = (write.position, write.name) in extras and f.request_words(write.name)
        if (
            words
            and write.name not in f.pack.domain.facts.unrequested_tools
            and not f.instruction_has(words)
            and not f.first("user", words, end=write.position)
        ):
            offer = f.first("agent", words, end=write.position)
            reason = f"The agent made a {write.name} that the user never asked for" + (
                f": {offer.quote}." if offer else "."
            )
            return Cause("agent", "unasked_write", reason, at(offer, write))
    return None


def took_an_offer(f: Failure) -> Cause | None:
    """The customer said yes to a kind of write that their instruction does not speak of, and that the policy allows."""
    # Where the agent failed at the right write, the offer was its way out.
    if any(e.note for e in f.evidence):
        return None
    extras = {(e.position, e.tool) for e in f.evidence if e.error_type == "extra_action"}
    for write in f.wrong_writes():
        words = (write.position, write.name) in extras and f.request_words(write.name)
        if not words or write.name in f.pack.domain.facts.unrequested_tools or f.instruction_has(words):
            continue
        if asked := list(f.matches("user", words, end=write.position)):
            reason = f"The user went along with a {write.name} that is not in their instruction: {asked[-1].quote}."
            return Cause("user", "took_an_offer", reason, at(asked[-1], write))
    return None


def withheld_value(f: Failure) -> Cause | None:
    """The instruction has the right value. The agent put another to the customer, who let it stand."""
    for write, argument, right, wrong in wrong_values(f):
        if not (right and wrong and mentions(f.task.instruction, right)) or mentions(f.task.instruction, wrong):
            continue
        if (offered := f.named("agent", wrong, write.position)) and not f.named("user", right, write.position):
            reason = (
                f"The instruction has {right} for {argument}. The agent said {offered[-1].quote}, and the user agreed."
            )
            return Cause("user", "withheld_value", reason, at(offered[-1], write))
    return None
