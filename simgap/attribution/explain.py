"""Everything that replay can say about one failed episode."""

from typing import NamedTuple

from simgap.attribution.failure import Cause, Failure
from simgap.attribution.flags import Evidence, action_errors, output_errors, traced, unmatched_errors
from simgap.attribution.source import find_source
from simgap.attribution.violations import violations
from simgap.environment.database import Key
from simgap.episode import CHECKS, SCORED, Episode
from simgap.grading.audit import is_artifact
from simgap.grading.difference import Difference, state_differences
from simgap.grading.replay import replay_episode, replay_task
from simgap.grading.verdict import Grader, Verdict


class Explanation(NamedTuple):
    evidence: list[Evidence]
    differences: list[tuple[Key, Difference]]
    finding: Cause
    verdict: Verdict


def explain(grader: Grader, episode: Episode) -> Explanation:
    if episode.status not in SCORED:
        raise ValueError("only a scored episode can be explained")
    pack, task = grader.pack, grader.task_of(episode)
    replay = replay_episode(pack, task, episode)
    expected, actual = traced(pack, replay_task(pack, task)), traced(pack, replay)
    verdict = grader.verdict(episode, actual.state)
    # Another way to the right state is no error.
    by_checks = CHECKS in task.reward_basis and "DB" not in task.reward_basis
    is_right = not verdict.failed_checks if by_checks else verdict.state_match
    evidence = [] if is_right else action_errors(expected, actual)
    evidence += unmatched_errors(pack, verdict) + output_errors(task, verdict)
    artifact = verdict.all_but_state and "DB" in task.reward_basis and is_artifact(grader, task, replay)
    broken = violations(pack, task, episode, replay)
    finding = find_source(Failure(pack, episode, task, verdict, expected, actual, evidence, broken, artifact))
    return Explanation(evidence, list(state_differences(expected.state, actual.state)), finding, verdict)
