"""A new simulator, in nights that have passed."""

from collections import Counter
from datetime import UTC, datetime

import pytest

from simgap.simulation.batch import other_batch
from simgap.simulation.simulate import simulate_batch
from tests.support import PRICES, query, stored, write_study

pytestmark = pytest.mark.usefixtures("quick_builds")

# The call that checks the new simulator.
CHECKS = 0.02
RANGE = ("backfill", "new", "--from", "2020-01-01", "--to", "2020-01-05")
# Two calls a side.
EPISODE = 4 * 0.02


@pytest.fixture
def nights(workspace, provider):
    """The agent changed after the 1st, the tasks after the 2nd, and the 4th was missed."""
    new = f'[simulators.new]\nmodel = "openai/new"\napi_base = "{provider.url}"\n{PRICES}'
    for day, top, agent in (
        (1, "tasks = [0]\ntrials = 1", "top_p = 0.5"),
        (2, "tasks = [0]\ntrials = 3", ""),
        (3, "tasks = [0, 1]\ntrials = 1", ""),
        (5, "tasks = [0, 1]\ntrials = 1", ""),
        (6, "tasks = [0]\ntrials = 1", ""),
    ):
        write_study(workspace, provider, top, f"{PRICES}\n{agent}", PRICES)
        simulate_batch(workspace, f"2020-01-0{day}")
    write_study(workspace, provider, "tasks = [5]\ntrials = 9\nconcurrency = 1\nbudget = 0.01", PRICES, PRICES, new)
    provider.requests.clear()


def filled(workspace):
    return Counter((one.batch[-1], one.task_id) for one in stored(workspace) if one.simulator == "new")


def test_each_night_gets_its_own_tasks_under_one_budget_and_a_changed_agent_is_named(
    simgap, nights, workspace, provider
):
    dry = simgap(*RANGE, "--budget", 0.3, "--dry-run").out
    assert "7 episodes are missing from 3 nights" in dry and "1 other days" in dry and "will not cover it" in dry
    assert "Not filled: 2020-01-01, for bot on demo-retail: the agent has changed since (top_p)" in dry
    assert provider.requests == provider.checks == []

    stopped = simgap(*RANGE, "--budget", 3.5 * EPISODE + CHECKS)
    assert stopped.status == 1 and "for these nights is spent" in stopped.err
    assert "1 earlier nights were not reached" in stopped.err and filled(workspace).total() == 3
    assert simgap(*RANGE, "--budget", 3.5 * EPISODE + CHECKS).status == 1 and filled(workspace).total() == 3

    ran = simgap(*RANGE, "--budget", 5)
    assert "4 new episodes. Cost: $0.32" in ran.out and len(provider.requests) == 4 * 7
    assert (ran.status, ran.err.count("\n")) == (1, 1) and "Not filled: 2020-01-01" in ran.err
    assert filled(workspace) == {("2", "0"): 3, ("3", "0"): 1, ("3", "1"): 1, ("5", "0"): 1, ("5", "1"): 1}
    history = query(workspace, "FROM marts.history WHERE simulator = 'new' ORDER BY sequence")
    assert [(row["batch"][-1], row["complete"]) for row in history] == [("2", True), ("3", True), ("5", True)]
    assert all(datetime.now(UTC).year - row["started_at"].year <= 1 for row in history)


def test_a_night_whose_agent_has_left_the_study_is_not_played_by_another(simgap, nights, workspace):
    workspace.study_file.write_text(workspace.study_file.read_text().replace("agents.bot", "agents.successor"))
    dry = simgap("backfill", "new", "--from", "2020-01-05", "--dry-run").out
    assert "0 episodes are missing" in dry
    assert "2020-01-05 and 2020-01-06, for bot on demo-retail: study.toml no longer runs that agent" in dry


def test_the_batch_that_is_suggested_is_the_newest_and_not_the_last_by_name(workspace, provider):
    write_study(workspace, provider)
    suggested = []
    for batch in ("v9", "v10", "2020-01-02", "2020-01-01"):
        simulate_batch(workspace, batch)
        suggested.append(other_batch(workspace, "main"))
    assert suggested == ["v9", "v10", "2020-01-02", "2020-01-02"] and other_batch(workspace, "v9") is None


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--from 2020-01-05 --to 2020-01-01", "on or after --from"),
        ("--from 2019-01-01 --to 2019-02-01", "no batch is named for a date"),
        ("--to 2020-01-01", "simgap run --simulator new"),
        ("--from yesterday", "%Y-%m-%d"),
    ],
)
def test_a_range_that_cannot_be_filled_is_refused(simgap, nights, provider, flags, cause):
    ran = simgap("backfill", "new", *flags.split())
    assert (ran.status, provider.requests) == (2, []) and cause in ran.err
