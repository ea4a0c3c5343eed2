"""Tune: search for a simulator's settings, and score the test."""

from functools import partial

from simgap.simulation.next_turn import simulate_turns
from simgap.simulation.simulate import Simulated
from simgap.store.tunings import Tuning
from simgap.study.workspace import Workspace
from simgap.tuning import steps
from simgap.tuning.request import Request
from tasks.stage import network_stage, stage


@network_stage
def search(workspace: Workspace, asked: Request) -> Tuning:
    return steps.choose(workspace, asked)


@network_stage
def simulate_test(workspace: Workspace, tuning: Tuning, turns: int) -> Simulated:
    return simulate_turns(workspace, partial(steps.turns_to_test, workspace, tuning, turns))


@stage
def score_test(workspace: Workspace, tuning: Tuning, turns: int) -> Tuning:
    return steps.score_test(workspace, tuning, turns)
