"""Tune: search for a simulator's settings, and score the test."""

from simgap.store.tunings import Tuning
from simgap.study.workspace import Workspace
from simgap.tuning import steps
from tasks.stage import network_stage, stage


@network_stage
def search(workspace: Workspace, asked: steps.Request) -> Tuning:
    return steps.choose(workspace, asked)


@stage
def score_test(workspace: Workspace, tuning: Tuning) -> Tuning:
    return steps.score_test(workspace, tuning)
