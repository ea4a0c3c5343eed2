"""`simgap run` against each habit of the strict mock, with no special settings."""

import json
import re
import urllib.request
from contextlib import ExitStack

import pytest

from tests.support import mock_llm, query, shared, stored

pytestmark = pytest.mark.usefixtures("quick_builds")

TASKS = 6


@pytest.fixture
def run(simgap, workspace):
    """Runs six tasks with both sides on one mock. Returns what was printed, and the mock's own counts."""
    with ExitStack() as stack:

        def run(like, *flags, pack="tau1-retail", tasks=TASKS):
            simgap("benchmark", "add", shared("benchmarks", pack))
            program, like = ("strict_llm.py", ("--like", like)) if like else ("mock_llm.py", ())
            url = stack.enter_context(mock_llm(*like, *flags, program=program, pack=pack))
            model = f'{{ model = "openai/gpt-4o", api_base = "{url}" }}'
            top = f'benchmark = "{pack}"\ntrials = 1\ntasks = {list(range(tasks))}\nconcurrency = 4'
            workspace.study_file.write_text(f"{top}\nagents.a = {model}\nsimulators.s = {model}")
            return simgap("run"), json.load(urllib.request.urlopen(url.replace("v1", "stats")))

        yield run


def endings(workspace):
    return {(episode.status, episode.reason) for episode in stored(workspace)}


def successes(workspace):
    (row,) = query(workspace, "SELECT sum(database_episodes * database_success_rate) AS n FROM marts.success")
    return row["n"]


@pytest.mark.parametrize(
    ("like", "pack", "left_out", "added"),
    [
        ("default-temperature", "tau1-retail", {"temperature"}, set()),
        ("strict-messages", "tau1-retail", set(), set()),
        ("reasoning-details", "tau1-retail", set(), set()),
        ("user-first", "tau2-retail", set(), {"first_user_message"}),
    ],
)
def test_a_sound_study_runs_and_stores_what_was_sent(run, workspace, like, pack, left_out, added):
    ran, counts = run(like, pack=pack)
    assert (ran.status, successes(workspace)) == (0, TASKS), ran.err
    assert counts["refused"] + counts["altered"] > 0
    agent = stored(workspace)[0].players["agent"]
    assert (agent.configured.keys() - agent.settings.keys(), agent.settings.keys() - agent.configured.keys()) == (
        left_out,
        added,
    )


def test_a_wait_in_the_body_is_waited_out_and_not_knocked_on(run, workspace):
    ran, counts = run("retry-delay-in-body", "--delay", "2")
    assert (ran.status, successes(workspace)) == (0, TASKS), ran.err
    # Each conversation under way is refused once at most.
    assert 0 < counts["refused"] <= 4


@pytest.mark.parametrize(
    ("like", "cause"),
    [
        ("out-of-credit", "no credit left. Top it up"),
        ("spend-limit", "reached its spend limit"),
        ("small-context", "too small for the opening prompt"),
        ("cut-off", "cut off at the output limit. Raise max_tokens"),
        ("text-tool-calls", "wrote a tool call as text. Start its server with the tool parser"),
    ],
)
def test_a_broken_set_up_stops_the_run_scores_no_failure_and_the_next_run_does_the_rest(run, workspace, like, cause):
    ran, counts = run(like, tasks=TASKS)
    assert (ran.status, cause in ran.err) == (1, True), ran.err
    assert counts["answered"] <= 10 and counts["refused"] <= 4
    assert not query(workspace, "FROM core.episodes WHERE NOT success")
    assert not re.search(r"\b0\.0%", ran.out)

    assert (run(None)[0].status, successes(workspace)) == (0, TASKS)


def test_an_overflow_late_in_a_conversation_is_the_agents_own_failure(run, workspace):
    ran, counts = run("vllm-overflow")
    assert (ran.status, endings(workspace)) == (0, {("unfinished", "agent_context_overflow")}), ran.err
    assert counts["refused"] == TASKS
    assert query(workspace, "FROM marts.data_quality WHERE check_name = 'context_overflow'")[0]["affected"] == TASKS


def test_a_malformed_call_that_arrives_as_a_400_is_the_agents_own_failure(run, workspace):
    ran, counts = run("malformed-call")
    failed = [episode for episode in stored(workspace) if episode.status != "finished"]
    assert (ran.status, len(failed)) == (0, counts["refused"]), ran.err
    assert {(episode.status, episode.reason) for episode in failed} == {("unfinished", "agent_invalid_arguments")}
