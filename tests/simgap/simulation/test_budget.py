"""A budget is passed by no more than the calls in flight, whatever happens to the run."""

import os
import signal
import sys
from itertools import count

import pytest

from simgap.simulation.simulate import simulate_batch
from tests.support import PRICES, process, query, quick_build, stored, write_study

CALL = 0.02
RUN = """
import pathlib, sys
from simgap.simulation.simulate import simulate_batch
from simgap.study.workspace import Workspace
simulate_batch(Workspace(pathlib.Path(sys.argv[1])), "main")
"""


def recorded(workspace):
    return sum(one.known_cost for table in ("episodes", "attempts") for one in stored(workspace, table))


def test_one_short_first_conversation_does_not_open_the_floodgates(workspace, provider):
    write_study(workspace, provider, "tasks = [0]\ntrials = 200\nconcurrency = 16\nbudget = 1", PRICES, PRICES)
    asked = count()
    provider.user, provider.agent = lambda _: "###STOP###" if next(asked) == 1 else "And?", lambda _: "Go on."
    tally = simulate_batch(workspace, "main").tally
    paid = CALL * len(provider.requests)
    assert 0.9 < paid <= 1 + CALL * provider.peak + 1e-9
    assert paid == pytest.approx(tally.cost) == recorded(workspace)
    # A conversation that the budget cut short is neither the agent's failure nor an error.
    assert len(stored(workspace)) == 1 and "is spent" in tally.notes[0]
    assert simulate_batch(workspace, "main").tally.cost == 0


def test_what_killed_runs_spent_is_on_record_and_counts_against_the_budget(workspace, provider):
    write_study(workspace, provider, "tasks = [0]\ntrials = 9\nconcurrency = 1\nbudget = 0.5", PRICES, PRICES)
    provider.user = lambda _: "And?"

    def kill_at_every_fifth_turn(_):
        if len(provider.to_agent()) % 5 == 0:
            os.kill(run.pid, signal.SIGKILL)
        return "Go on."

    provider.agent = kill_at_every_fifth_turn
    for kills in (1, 2):
        with process(sys.executable, "-c", RUN, workspace.root) as run:
            assert run.wait(120) == -signal.SIGKILL
        # Only the call that was in flight is unknown.
        assert recorded(workspace) == pytest.approx(CALL * (len(provider.requests) - kills))
    provider.agent = lambda _: "Go on."
    simulate_batch(workspace, "main")
    assert len(provider.requests) == 25 + 2 and recorded(workspace) == pytest.approx(0.5)
    quick_build(workspace, gate=True)
    assert query(workspace, "SELECT sum(known_cost) AS cost FROM core.players")[0]["cost"] == pytest.approx(0.5)
