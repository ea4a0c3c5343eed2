import json

import pytest

from simgap.ingest.packs import add_pack
from simgap.simulation.simulate import simulate_batch
from simgap.store.connection import open_store
from tests.provider import Http
from tests.support import PRICES, ingest, log, query, quick_build, shared, stored, write_logs, write_study

pytestmark = pytest.mark.usefixtures("quick_builds")


def runs(agent, passed, simulator="sim", tasks=20, **fields):
    return [log(task, task in passed, agent=agent, simulator=simulator, **fields) for task in range(tasks)]


@pytest.fixture
def compare(simgap, workspace):
    def compare(logs, *words):
        if logs:
            ingest(workspace, write_logs(workspace.root / "logs", logs))
            quick_build(workspace)
        return simgap("compare", *words)

    return compare


def test_the_recorded_runs_give_the_published_difference_in_the_command_and_the_mart(simgap, workspace):
    add_pack(workspace, shared("benchmarks", "tau1-retail"))
    ingest(workspace, *shared("runs", "grok-retail").glob("*grok-4-1*"), benchmark="tau1-retail")
    quick_build(workspace)
    ran = simgap("compare", "grok-4-1-fast-non-reasoning", "grok-4-1-fast-reasoning", "--fail-if-worse")
    assert ran.status == 0 and "112  69.6%  81.2%            +11.6  +1.1 to +20.9  0.028  better" in ran.out
    # Without the errors it is +2.3 to +20.9. One of them counted against B lowers that.
    assert "no score on 3 of 115 tasks" in ran.out
    pairs = query(workspace, "FROM marts.agent_pairs ORDER BY difference")
    found = [[round(100 * row[name], 1) for name in ("difference", "ci_low", "ci_high", "p_value")] for row in pairs]
    assert found == [[-11.6, -20.9, -1.1, 2.8], [11.6, 1.1, 20.9, 2.8]]
    assert pairs[1]["agent"] == "grok-4-1-fast-reasoning"


def test_a_loss_beyond_noise_fails_and_each_moved_task_has_episodes_to_read(compare, workspace):
    logs = runs("old", range(1, 20)) + runs("new", range(8)) + runs("near", range(1, 19))
    ran = compare(logs, "old", "new", "--fail-if-worse", "--format", "json")
    found = json.loads(ran.out)
    (user,) = found["users"]
    assert (ran.status, found["verdict"], user["difference"]) == (1, "worse", pytest.approx(-0.55))
    assert [[task["task_id"] for task in user[name]] for name in ("fixed", "broken")] == [
        ["0"],
        [*map(str, range(8, 20))],
    ]
    (episode,) = query(workspace, f"FROM core.episodes WHERE episode_id = '{user['broken'][0]['b_episode_id']}'")
    assert (episode["agent"], episode["task_id"], episode["success"]) == ("new", "8", False)
    assert [compare([], *words).status for words in (("old", "new"), ("new", "old", "--fail-if-worse"))] == [0, 0]
    ran = compare([], "old", "near", "--fail-if-worse")
    assert ran.status == 3 and "too little data" in ran.out and "more episodes" in ran.out and "SYNTHETIC" in ran.out


def test_batches_of_one_agent_are_compared_and_simulators_and_people_may_disagree(compare):
    logs = [
        *runs("bot@2", range(20), batch="a"),
        *runs("bot@2", range(5), batch="b"),
        *runs("bot@2", range(5), "other", batch="a", trial=1),
        *runs("bot@2", range(20), "other", batch="b", trial=1),
    ]
    for batch in "ab":
        logs += [log(task, agent="bot@2", batch=batch, participant_id=f"{batch}{task % 5}") for task in range(10)]
    found = json.loads(compare(logs, "bot@2@a", "bot@2@b", "--format", "json").out)
    verdicts = {user["simulator"]: user["verdict"] for user in found["users"]}
    assert verdicts == {None: "undecided", "sim": "worse", "other": "better"}
    assert (found["verdict"], found["simulators_agree"]) == ("mixed", False)
    assert compare([], "bot@2@a", "bot@2@b", "--fail-if-worse", "--simulator", "other").status == 0


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ("typo", "no agent of that name"),
        ("old@never", "no episodes in batch never"),
        ("old", "the same episodes"),
        ("apart", "only A has episodes"),
        ("dead", "20 ended in an error"),
    ],
)
def test_nothing_to_compare_is_never_a_pass(compare, other, cause):
    logs = runs("old", range(20)) + runs("apart", (), "another") + runs("dead", (), status="error")
    ran = compare(logs, "old", other, "--fail-if-worse", "--format", "json")
    assert (ran.status, ran.out) == (2, "") and cause in ran.err


@pytest.fixture
def two_agents(workspace, provider):
    """`bot` does each task, and `lazy` none."""

    def write(top="trials = 8"):
        lazy = f'[agents.lazy]\nmodel = "openai/lazy"\napi_base = "{provider.url}"\n{PRICES}'
        write_study(workspace, provider, top, PRICES, PRICES, lazy)

    usual = provider.agent
    provider.agent = lambda request: "All done." if request["model"] == "lazy" else usual(request)
    return write


def test_a_run_stops_once_the_answer_is_known_and_pays_nothing_to_give_it_again(
    simgap, workspace, provider, two_agents
):
    two_agents()
    assert "384 of 384" in simgap("compare", "bot", "lazy", "--run", "--dry-run").out and not provider.requests
    ran = simgap("compare", "bot", "lazy", "--run", "--fail-if-worse", "--format", "json")
    found, paid = json.loads(ran.out), len(provider.requests)
    assert (ran.status, found["verdict"], found["episodes_run"], found["episodes_saved"]) == (1, "worse", 48, 336)
    assert {episode.trial for episode in stored(workspace)} == {0}
    assert provider.checks and found["cost"] == pytest.approx(0.02 * (paid + len(provider.checks)))
    again = json.loads(simgap("compare", "bot", "lazy", "--run", "--format", "json").out)
    assert (again["users"], again["episodes_run"], len(provider.requests)) == (found["users"], 0, paid)
    plain = json.loads(simgap("compare", "bot", "lazy", "--format", "json").out)
    (row,) = query(workspace, "FROM marts.agent_pairs WHERE agent = 'lazy'")
    assert plain["users"] == found["users"] and plain["is_sequential"]
    assert [row[name] for name in ("ci_high", "p_value")] == [
        plain["users"][0][name] for name in ("ci_high", "p_value")
    ]
    with open_store(workspace) as db:
        db.executescript("DELETE FROM looks; DELETE FROM plans")
    quick_build(workspace)
    assert query(workspace, "FROM marts.agent_pairs WHERE agent = 'lazy'")[0]["p_value"] < row["p_value"] / 2


def test_a_run_that_is_refused_says_what_it_had_spent(simgap, provider, two_agents):
    two_agents("tasks = [0, 1]\ntrials = 1\nconcurrency = 1")
    provider.agent = lambda _: Http(401)
    ran = simgap("compare", "bot", "lazy", "--run", "--format", "json")
    answered = len(provider.to_user()) + len(provider.checks)
    assert (ran.status, ran.out) == (1, "") and f"checks and rulings: ${0.02 * answered:.2f}." in ran.err


def test_a_run_stops_at_the_budget_and_goes_on_to_the_end_without_it(simgap, workspace, two_agents, prefect_url):
    tasks = 'tasks = ["0", "1", "2", "3"]\ntrials = 2\nconcurrency = 1'
    two_agents(tasks)
    simulate_batch(workspace, "old")
    two_agents(f"{tasks}\nbudget = 0.001")
    ran = simgap("compare", "bot@old", "bot@new", "--run", "--fail-if-worse")
    assert ran.status == 2 and "budget of $0.0010 for this batch is spent" in ran.err
    two_agents(tasks)
    ran = simgap("compare", "bot@old", "bot@new", "--run", "--fail-if-worse")
    assert ran.status == 3 and "Every planned episode was run" in ran.out
    assert [episode.agent for episode in stored(workspace) if episode.batch == "new"] == ["bot"] * 8


def test_one_task_that_both_sides_did_is_too_few_and_is_not_called_unscored(compare):
    ran = compare(runs("old", [0], tasks=1) + runs("new", [], tasks=1), "old", "new")
    assert "takes 2 tasks that both sides did" in ran.err and "no score" not in ran.err
