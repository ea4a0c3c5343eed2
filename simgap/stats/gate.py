"""Whether a new agent may be released."""

from collections.abc import Container
from typing import Literal, NamedTuple

from simgap.stats.agent_difference import AgentDifference, Verdict
from simgap.stats.intervals import Array

Outcome = Literal["pass", "fail", "undecided"]
Cause = Literal["too_little_data", "errors", "missing_tasks", "changed_simulator"]


class Gate(NamedTuple):
    outcome: Outcome
    # The least margin at which it would pass.
    supported_margin: float
    cause: Cause | None = None


def gate(found: AgentDifference, verdict: Verdict, margin: float, missing: Array) -> Gate:
    """`missing` has the most that the new agent may have lost on each task that a side lacks, and not by chance.

    A loss that is real, and shown to be within the margin, passes: that is what the margin is for.
    """
    tasks = len(found.scored.tasks)
    lost = float(missing.sum()) / (tasks + len(missing))
    supported = max(found.shortfall, found.shortfall * tasks / (tasks + len(missing)) + lost)
    if supported <= margin:
        return Gate("pass", supported)
    if verdict == "worse":
        return Gate("fail", supported)
    if found.shortfall <= margin or lost > margin:
        return Gate("undecided", supported, "missing_tasks")
    return Gate("undecided", supported, "errors" if _rests_on_errors(found, margin) else "too_little_data")


def gravest(causes: Container[Cause | None]) -> Cause | None:
    """The one to give, of several users' reasons why the gate cannot decide."""
    ranked: tuple[Cause, ...] = "changed_simulator", "errors", "missing_tasks", "too_little_data"
    return next((one for one in ranked if one in causes), None)


def _rests_on_errors(found: AgentDifference, margin: float) -> bool:
    """One way of counting them would decide, or they alone cost more than the margin."""
    scored, failed = found.scored, found.with_errors_failed
    if scored is failed:
        return False
    would_fail = any(found.alone(one).verdict(margin) == "worse" for one in found.readings)
    would_pass = found.alone(scored).shortfall <= margin
    return would_fail or would_pass or scored.on_these.value - failed.on_these.value > margin
