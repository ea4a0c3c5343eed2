"""Everything that replay can say about one failed episode."""

from typing import NamedTuple

from simgap.attribution.flags import Evidence, action_errors, output_errors, trace_episode, trace_task
from simgap.attribution.source import Failure, Finding, find_source
from simgap.environment.database import Key
from simgap.episode import CHECKS, SCORED, Episode
from simgap.grading.difference import Difference, state_differences
from simgap.grading.verdict import Grader, Verdict


class Explanation(NamedTuple):
    evidence: list[Evidence]
    differences: list[tuple[Key, Difference]]
    finding: Finding
    verdict: Verdict


def explain(grader: Grader, episode: Episode) -> Explanation:
    if episode.status not in SCORED:
        raise ValueError("only a scored episode can be explained")
    pack, task = grader.pack, grader.task_of(episode)
    expected, actual = trace_task(pack, task), trace_episode(pack, task, episode)
    verdict = grader.verdict(episode, actual.state)
    # Another way to the right state is no error.
    by_checks = CHECKS in task.reward_basis and "DB" not in task.reward_basis
    is_right = not verdict.failed_checks if by_checks else verdict.state_match
    evidence = ([] if is_right else action_errors(expected, actual)) + output_errors(task, verdict)
    finding = find_source(Failure(pack, episode, task, verdict, expected, actual, evidence))
    return Explanation(evidence, list(state_differences(expected.state, actual.state)), finding, verdict)
