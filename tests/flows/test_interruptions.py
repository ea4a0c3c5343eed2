"""Real processes, stopped in the ways that real ones are."""

import json
import random
import signal
import time

import pytest

from simgap.ingest.packs import add_pack
from simgap.simulation.simulate import simulate_batch
from tests.commands import Command
from tests.support import mock_llm, query, shared, stored, write_study

pytestmark = pytest.mark.usefixtures("prefect_url")


def start(workspace, **options):
    return Command(workspace.root, "run", **options)


def test_faults_and_kills_leave_the_verdicts_of_a_clean_run_with_none_missing_or_doubled(simgap, workspace):
    add_pack(workspace, shared("benchmarks", "tau1-retail"))

    def point_at(url):
        workspace.study_file.write_text(f"""
            benchmark = "tau1-retail"
            tasks = {list(range(40))}
            trials = 1
            concurrency = 12
            retries = {{ attempts = 12, first_wait = 0.02 }}
            agents.lazy = {{ model = "openai/lazy", api_base = "{url}" }}
            simulators.s = {{ model = "openai/gpt-4o", api_base = "{url}" }}
        """)

    rng = random.Random(0)
    with mock_llm("--faults", "0.2") as url:
        point_at(url)
        for _ in range(3):
            before = stored(workspace)
            with start(workspace) as run:
                run.wait_for(lambda known=before: len(stored(workspace)) > len(known), every=0.25)
                time.sleep(rng.random() / 2)
                run.send(signal.SIGKILL)
            after = stored(workspace)
            assert len(after) < 40
            assert all(episode in after for episode in before)
        assert simgap("run").status == 0
    with mock_llm() as url:
        point_at(url)
        assert simgap("run", "--batch", "clean").status == 0
    battered, clean = (
        query(workspace, f"SELECT task_id, success, tool_calls FROM core.episodes WHERE batch = '{batch}' ORDER BY 1")
        for batch in ("main", "clean")
    )
    assert battered == clean
    assert len(clean) == 40
    assert {row["success"] for row in clean} == {True, False}


def test_a_run_killed_three_times_repeats_at_most_the_call_that_each_conversation_was_waiting_for(workspace, provider):
    provider.latency = 0.1
    write_study(workspace, provider, "trials = 1\nconcurrency = 4")
    for _ in range(3):
        enough = len(provider.requests) + 10
        with start(workspace) as run:
            run.wait_for(lambda enough=enough: len(provider.requests) >= enough, every=0.01)
            run.send(signal.SIGKILL)
    provider.latency = 0
    assert simulate_batch(workspace, "main").tally.resumed > 0
    needed = sum(player.usage.calls for one in stored(workspace) for player in one.players.values())
    assert needed == len({json.dumps(one["messages"], sort_keys=True) for one in provider.requests})
    assert len(provider.requests) - needed <= 3 * 4


def test_sigterm_lets_conversations_under_way_end_and_starts_no_more(workspace, provider):
    provider.latency = 0.2
    write_study(workspace, provider, "tasks = [0]\ntrials = 500\nconcurrency = 3")
    with start(workspace) as run:
        run.wait_for(lambda: provider.requests)
        run.send(signal.SIGTERM)
        assert run.wait() == 1
    assert "Stopped on request" in run.output
    assert "Traceback" not in run.output
    assert {episode.status for episode in stored(workspace)} == {"finished"}
    assert len(provider.requests) == 4 * len(stored(workspace)) < 100


def test_a_second_ctrl_c_drops_conversations_but_keeps_what_they_cost(workspace, provider):
    provider.agent = lambda _: time.sleep(30) or "Too late"
    write_study(workspace, provider, "tasks = [0]\ntrials = 9\nconcurrency = 2")
    with start(workspace) as run:
        run.wait_for(lambda: provider.to_agent() and len(stored(workspace, "attempts")) == 2)
        run.send(signal.SIGINT)
        run.wait_for(lambda: "Ctrl-C again" in run.output)
        run.send(signal.SIGINT)
        assert run.wait() == 1
    assert "9 episodes are still missing" in run.output
    assert stored(workspace) == []
    assert [(e.reason, e.players["user"].usage.calls) for e in stored(workspace, "attempts")] == [
        ("interrupted", 1)
    ] * 2


def test_two_runs_at_once_pay_once(workspace, provider):
    provider.latency = 0.3
    write_study(workspace, provider, "tasks = [0, 1]\ntrials = 6\nconcurrency = 2")
    with start(workspace) as first, start(workspace) as second:
        assert (first.wait(), second.wait()) == (0, 0), (first.output, second.output)
    assert len(provider.requests) == 4 * 12
    assert query(workspace, "FROM marts.success")[0]["episodes"] == 12


def test_a_full_disk_stops_the_run_and_loses_nothing_stored(simgap, workspace, provider):
    write_study(workspace, provider, "tasks = [0, 1]\ntrials = 2")
    simgap("run")
    before, warehouse = stored(workspace), workspace.warehouse.read_bytes()
    write_study(workspace, provider, "tasks = [0, 1]\ntrials = 30\nconcurrency = 2")
    with start(workspace, largest_file=150_000) as run:
        assert run.wait() == 1
    assert "What was stored is safe" in run.output
    assert "Traceback" not in run.output
    assert len(provider.requests) < 4 * 30
    assert all(episode in stored(workspace) for episode in before)
    assert workspace.warehouse.read_bytes() == warehouse
    assert simgap("run").status == 0
    assert len(stored(workspace)) == 60
