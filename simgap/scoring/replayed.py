"""One replay of a scored episode, and all that follows from it."""

from functools import cached_property
from typing import NamedTuple

from simgap.environment.database import Key
from simgap.environment.pack import Pack
from simgap.environment.verdict import Grader
from simgap.episode import CHECKS, SCORED, Episode, Task
from simgap.episode.faults import Fault, faults_of
from simgap.scoring.attribution.failure import Cause, Failure
from simgap.scoring.attribution.flags import Evidence, Trace, action_errors, output_errors, traced, unmatched_errors
from simgap.scoring.attribution.source import find_source
from simgap.scoring.attribution.violations import Violation, violations
from simgap.scoring.audit import Audit, audit_of
from simgap.scoring.difference import Difference, state_differences
from simgap.scoring.replay import replay_episode, replay_task


class Explanation(NamedTuple):
    evidence: list[Evidence]
    differences: list[tuple[Key, Difference]]
    finding: Cause


class Replayed:
    """Each part beyond the verdict is worked out when it is first asked for."""

    def __init__(self, grader: Grader, episode: Episode) -> None:
        if episode.status not in SCORED:
            raise ValueError("only a scored episode can be replayed")
        grader = grader.of(episode)
        self.grader, self.episode, self.task = grader, episode, grader.task_of(episode)
        self._replay = replay_episode(grader.pack, self.task, episode)
        self.verdict = grader.verdict(episode, self._replay.state)

    @cached_property
    def audit(self) -> Audit:
        return audit_of(self.grader, self.episode, self._replay, self.verdict)

    @cached_property
    def violations(self) -> list[Violation]:
        return violations(self.grader.pack, self.task, self.episode, self._replay)

    @cached_property
    def faults(self) -> list[Fault]:
        # A conversation about another customer was played from another instruction than this one.
        return faults_of(self.episode, None if self.audit.other_customer else self.task)

    @cached_property
    def explanation(self) -> Explanation:
        """Of a failure."""
        pack, task, verdict = self.grader.pack, self.task, self.verdict
        is_live = self.episode.end_state is not None
        expected = _ground_truth(pack, task, self.episode) if is_live else self.grader.about(task, _ground_truth)
        actual = traced(pack, self._replay)
        # Another way to the right state is no error.
        by_checks = CHECKS in task.reward_basis and "DB" not in task.reward_basis
        is_right = not verdict.failed_checks if by_checks else verdict.state_match
        # An agent with tools of its own may have made any call.
        is_unseen = bool(self.episode.end_state and self.episode.partial)
        evidence = [] if is_right or is_unseen else action_errors(expected, actual)
        evidence += unmatched_errors(pack, verdict) + output_errors(task, verdict)
        is_artifact = bool(self.audit.lenient_success and not verdict.success)
        failure = Failure(
            pack, self.episode, task, verdict, expected, actual, evidence, self.violations, is_artifact, self.faults
        )
        return Explanation(evidence, list(state_differences(expected.state, actual.state)), find_source(failure))


def _ground_truth(pack: Pack, task: Task, episode: Episode | None = None) -> Trace:
    return traced(pack, replay_task(pack, task, episode))
