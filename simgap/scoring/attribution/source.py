"""Who caused a failure. Each rule rests on words or calls in the transcript; the rest is undetermined."""

from collections.abc import Callable, Iterable

from simgap.scoring.attribution import endings, omissions, task_faults, users_faults, wrong_numbers, wrong_writes
from simgap.scoring.attribution.failure import SOURCES, Cause, Failure, Source

__all__ = ["JUDGED", "LABELLED", "LAYERS", "RULED", "RULES", "SOURCES", "Cause", "Source", "find_source"]

# Who may give a source. A later one overrides an earlier one.
LAYERS = RULED, JUDGED, LABELLED = "rules", "judge", "labels"

Rule = Callable[[Failure], Cause | None]

# The task's or the grader's faults excuse both sides.
_EXCUSES: tuple[Rule, ...] = (task_faults.grader_artifact, task_faults.broken_ground_truth, task_faults.another_task)
# Each shows an error that was enough to fail the task. One on each side makes `both`.
_PROOFS: tuple[Rule, ...] = (
    wrong_writes.broken_rule,
    wrong_writes.unseen_identifier,
    wrong_writes.invented_identifier,
    users_faults.started_again,
    users_faults.swapped_roles,
    users_faults.confirmed_and_stopped,
    users_faults.left_early,
    omissions.withheld_identity,
    endings.agent_fault,
    endings.repeated_call,
    endings.call_as_text,
)
_OF_WRONG_WRITES: tuple[Rule, ...] = (
    wrong_writes.ignored_value,
    wrong_numbers.wrong_number,
    wrong_writes.departed_from_instruction,
    wrong_writes.asked_for_more,
    wrong_writes.misled_customer,
)
# Asked only where there is no proof, a group at a time. A group whose rules name both sides decides nothing.
_SIGNS: tuple[tuple[Rule, ...], ...] = (
    (task_faults.ground_truth_breaks_policy,),
    (endings.step_limit,),
    _OF_WRONG_WRITES,
    (omissions.skipped_step,),
    (
        omissions.refused_call,
        omissions.claimed_done,
        omissions.needless_transfer,
        omissions.missed_fix,
        omissions.never_looked_up,
    ),
    (omissions.wrongly_declined, omissions.never_asked, omissions.missing_answer),
    (wrong_writes.never_found, wrong_writes.unasked_write),
    (task_faults.open_choice,),
    (wrong_writes.withheld_value, wrong_writes.took_an_offer, users_faults.never_confirmed),
    (omissions.gave_up, omissions.dropped_request),
)
RULES = (*_EXCUSES, *_PROOFS, *(rule for group in _SIGNS for rule in group))
_UNDETERMINED = Cause("undetermined", "none", "The transcript alone does not show whose fault it was.")


def find_source(failure: Failure) -> Cause:
    if excuses := _found(_EXCUSES, failure):
        return excuses[0]
    # The other rules need to know what the agent had seen and said before each call.
    if failure.episode.partial:
        return _UNDETERMINED
    if proofs := _found(_PROOFS, failure):
        sides, shown = {one.source for one in proofs}, {at for one in proofs for at in one.positions}
        # The other side may have spoilt another write.
        others = (one for one in _found(_OF_WRONG_WRITES, failure) if one.source not in sides)
        return _joined(proofs + [one for one in others if shown.isdisjoint(one.positions)][:1])
    signs = next(filter(None, (_found(group, failure) for group in _SIGNS)), [])
    return _joined(signs) if len({finding.source for finding in signs}) == 1 else _UNDETERMINED


def _found(rules: Iterable[Rule], failure: Failure) -> list[Cause]:
    return [finding for rule in rules if (finding := rule(failure))]


def _joined(findings: list[Cause]) -> Cause:
    return Cause(
        findings[0].source if len({f.source for f in findings}) == 1 else "both",
        ", ".join(f.rule for f in findings),
        " ".join(f.reason for f in findings),
        tuple(sorted({position for f in findings for position in f.positions})),
    )
