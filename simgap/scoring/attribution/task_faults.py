"""Failures that are the grader's or the task's, and excuse both sides."""

from simgap.episode.signs import DECLINES, DECLINES_CLUES, identifiers
from simgap.scoring.attribution.failure import Cause, Failure, at
from simgap.scoring.attribution.violations import forbidden_by_policy
from simgap.scoring.attribution.wrong_writes import wrong_values
from simgap.scoring.audit import customers_meant, customers_of, is_about_another_customer


def grader_artifact(f: Failure) -> Cause | None:
    if not f.is_artifact:
        return None
    reason = "The calls differ from the ground truth's only in the order of a list, or in how a number is written."
    return Cause("other", "grader_artifact", reason, at(*(f.wrong_writes() or f.actual.writes)))


def broken_ground_truth(f: Failure) -> Cause | None:
    """The ground truth meant to make the very write that the agent is marked down for."""
    refused = [(w.name, w.subject) for w in f.expected.writes if w.refusal]
    wrong = f.wrong_writes()
    only_extras = bool(wrong) and all(e.error_type == "extra_action" for e in f.evidence)
    if f.verdict.all_but_state and only_extras and all((w.name, w.subject) in refused for w in wrong):
        reason = f"The ground truth's own {wrong[0].name} is refused on replay, so one that works fails."
        return Cause("other", "broken_ground_truth", reason, at(*wrong))
    return None


def another_task(f: Failure) -> Cause | None:
    """The user is a real customer, but not the task's, and gave nothing from the task's instruction."""
    if not is_about_another_customer(f.pack, meant := customers_meant(f.pack, f.task), f.episode):
        return None
    theirs = customers_of(f.pack, f.episode)
    told = identifiers(f.task.instruction)
    given = {position: identifiers(text) for position, text in f.spoken["user"].items()}
    first = next((position for position, found in given.items() if found), None)
    if first is None or any(found & told for found in given.values()):
        return None
    words = f.named("user", min(given[first]))
    reason = f"The conversation is about {min(theirs)}, and the task about {min(meant)}, so it was run on another task."
    return Cause("other", "another_task", reason + "".join(f" The user said {w.quote}." for w in words[:1]), (first,))


def ground_truth_breaks_policy(f: Failure) -> Cause | None:
    """All that is wrong is writes that the policy forbids. The customer asked for one, and the agent declined."""
    if f.wrong_writes() or f.episode.status != "finished" or not (missing := f.missing_writes()):
        return None
    breaches = [(write, forbidden_by_policy(f.pack, f.task, f.episode, write.step)) for write in missing]
    # A later write on the same record depends on the forbidden one, so it is excused too.
    forbidden = {write.subject: index for index, (write, how) in reversed(list(enumerate(breaches))) if how}
    if any(index < forbidden.get(write.subject, len(missing)) for index, write in enumerate(missing)):
        return None
    for write, how in breaches:
        asked = how and (words := f.request_words(write.name)) and f.first("user", words)
        if (
            asked
            and f.was_said(str(write.subject).lower(), len(f.messages))
            and (declined := f.first("agent", DECLINES, asked.position, clues=DECLINES_CLUES))
        ):
            reason = f"To pass, the agent would have {how}, which the policy forbids. It said {declined.quote}."
            return Cause("other", "ground_truth_breaks_policy", reason, at(asked, declined))
    return None


def open_choice(f: Failure) -> Cause | None:
    """All that is wrong is a choice that was the customer's to make, and that their instruction leaves open."""
    if not f.evidence or any(e.error_type != "argument_error" for e in f.evidence):
        return None
    choices, found = f.pack.domain.facts.choice_words, list(wrong_values(f))
    for write, argument, right, wrong in found:
        words = choices.get(argument.rpartition(".")[2])
        if not (words and right and wrong) or f.instruction_has(words) or f.named("user", right, write.position):
            return None
    if not found or any((e.argument or "").rpartition(".")[2] not in (*choices, "amount") for e in f.evidence):
        return None
    write, argument, right, wrong = found[0]
    reason = f"The instruction does not say which {argument} to choose. The ground truth has {right}, and not {wrong}."
    return Cause("other", "open_choice", reason, at(write))
