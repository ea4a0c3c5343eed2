"""`simgap tune`, on terse customers and a model that writes as its prompt says."""

import csv
import random
import shutil
import signal
import tomllib

import pytest

from simgap.demo.files import write_pack
from simgap.scoring.judge.runner import Judged
from simgap.simulation.simulate import simulate_batch
from simgap.store.connection import open_store
from simgap.store.people import forgotten_hash
from simgap.store.tunings import stored_splits, stored_tunings
from simgap.study.workspace import Workspace
from simgap.tuning import steps
from simgap.tuning.chat_tasks import make_tasks
from simgap.tuning.request import Request
from tests.chats import CUSTOMERS, chat, ingest_chats, terse, write_chat_study
from tests.commands import Command
from tests.provider import Http, Provider
from tests.support import PRICES, ingest, log, query, quick_build, said, stored, write_logs, write_study

pytestmark = pytest.mark.usefixtures("quick_builds")

STIFF = "Hello! Thank you so much for your time. I would be grateful for help with a parcel of mine, please."


def obedient(request):
    """Terse if it has a terse persona, or is told to be brief."""
    prompt, said_so_far = request["messages"][0]["content"], len(request["messages"]) // 2 - 1
    rng = random.Random(f"{prompt} {said_so_far}")
    if said_so_far >= rng.randint(1, 2):
        return "###STOP###"
    return terse(rng) if "terse" in prompt or "Be brief" in prompt else STIFF


def point_at(workspace, provider, top=""):
    provider.user, provider.judge = obedient, lambda _: "```\nBe brief.\n```"
    address = f'api_base = "{provider.url}"\n{PRICES}'
    judge = f'[judge]\nmodel = "openai/judge"\n{address}\nrules_on = []'
    write_chat_study(workspace, f'model = "openai/sim"\n{address}', f"{top}\nretries.attempts = 1", judge)


def simulated(workspace, provider, logs=None):
    ingest_chats(workspace, logs)
    make_tasks(workspace, "shop")
    point_at(workspace, provider)
    simulate_batch(workspace := Workspace(workspace.root), "main")
    quick_build(workspace)


@pytest.fixture(scope="module")
def before_tuning(tmp_path_factory):
    workspace, provider = Workspace(tmp_path_factory.mktemp("chats") / "study"), Provider()
    write_pack(workspace.benchmarks / "demo-retail")
    simulated(workspace, provider)
    provider.close()
    return workspace.root


@pytest.fixture
def chats(before_tuning, workspace, provider):
    shutil.copytree(before_tuning, workspace.root, dirs_exist_ok=True)
    point_at(workspace, provider)


def chosen(workspace, provider, *asked):
    provider.requests.clear()
    tuning = steps.choose(Workspace(workspace.root), Request(*asked, episodes=60))
    return tuning.baseline, tuning.chosen, sorted(str(request["messages"]) for request in provider.requests)


def people_in(workspace, split):
    with open_store(workspace) as db:
        splits = stored_splits(db)
    return {at for at in range(CUSTOMERS) if splits[forgotten_hash(f"customer-{at}")] == split}


def test_personas_close_the_gap_on_the_test_people_and_become_files_that_later_runs_use(
    simgap, chats, workspace, provider
):
    dry = simgap("tune", "stiff", "--name", "new", "--dry-run")
    assert "30 train, 12 validation, 18 test" in dry.out and "Estimated cost: $" in dry.out
    assert provider.requests == [] and not workspace.tuned.exists()

    ran = simgap("tune", "stiff", "--name", "new")
    shown = " ".join(ran.out.split())
    assert ran.status == 0 and "it is better than stiff, on 18 test people" in shown, ran
    assert "can show only a change of over" in shown and "not about how it scores" in shown
    (auc,) = query(workspace, "FROM marts.tuning WHERE split = 'test' AND measure = 'auc'")
    assert auc["baseline_value"] > 0.95 and auc["value"] < 0.75 and auc["ci_high"] < 0
    gaps = query(workspace, "SELECT simulator, human_episodes FROM marts.behaviour_gap ORDER BY 1")
    assert [tuple(row.values()) for row in gaps] == [("new", 18), ("stiff", CUSTOMERS)]

    table = tomllib.loads((workspace.tuned / "new" / "simulator.toml").read_text())["simulators"]["new"]
    text = (workspace.root / table["personas"]).read_text()
    assert table["baseline"] == "stiff" and sum(int(row["weight"]) for row in csv.DictReader(text.splitlines())) >= 25
    assert "parcel" not in text and "customer-" not in text

    provider.requests.clear()
    again = simgap("tune", "stiff", "--name", "new")
    assert (again.out, provider.requests) == (ran.out[-len(again.out) :], [])
    assert "test people would be used 2 times" in simgap("tune", "stiff", "--name", "other", "--dry-run").out
    simulate_batch(workspace, "later", "new")
    assert len([one for one in stored(workspace) if one.batch == "later" and one.persona]) == CUSTOMERS


def test_a_prompt_search_keeps_the_proposal_that_helps_and_shows_its_model_no_transcript(chats, workspace, provider):
    _, settings, _ = chosen(workspace, provider, ["stiff"], "new", "prompt")
    assert settings["prompt"].endswith("\n\nBe brief.\n") and "{instruction}" in settings["prompt"]
    assert (workspace.tuned / "new" / "prompt.md").read_text() == settings["prompt"]
    asked = [request["messages"][0]["content"] for request in provider.requests if request["model"] == "judge"]
    assert "your customers do in 0%" in asked[0] and not any("parcel" in text for text in asked)


def test_changing_the_test_peoples_data_changes_nothing_that_a_search_chose(chats, workspace, provider, tmp_path):
    searches = [(["stiff"], "a", "personas"), (["stiff"], "b", "prompt")]
    first = [chosen(workspace, provider, *asked) for asked in searches]

    def with_others_in(split):
        changed, other = people_in(workspace, split), Workspace(tmp_path / split)
        other.root.mkdir()
        wordy = {"goal": "Something else.", "messages": said(STIFF * 5, "Yes.")}
        simulated(other, provider, [chat(at) | (wordy if at in changed else {}) for at in range(CUSTOMERS)])
        return other

    other = with_others_in("test")
    assert [chosen(other, provider, *asked) for asked in searches] == first
    assert chosen(with_others_in("train"), provider, *searches[0])[1] != first[0][1]


def test_a_search_stops_at_its_budget_or_a_refusal_and_goes_on_without_paying_twice(simgap, chats, workspace, provider):
    point_at(workspace, provider, "budget = 0.49\nconcurrency = 1")
    stopped = simgap("tune", "stiff", "--name", "new", "--prompt", "--episodes", 60)
    assert stopped.status == 1 and "budget" in stopped.err and "goes on from there" in stopped.err
    # A call costs 2 cents. No episode of three calls is begun that the rest would not cover.
    assert 25 - 3 <= len(provider.requests) <= 25 and not workspace.tuned.exists()
    assert f"the search has cost ${0.02 * len(provider.requests):.2f}." in stopped.out

    point_at(workspace, provider)
    provider.judge = lambda _: Http(401)
    refused = simgap("tune", "stiff", "--name", "new", "--prompt", "--episodes", 60)
    assert refused.status == 1 and not workspace.tuned.exists()

    paid = {str(request["messages"]) for request in provider.requests if request["model"] == "sim"}
    point_at(workspace, provider)
    _, settings, requests = chosen(workspace, provider, ["stiff"], "new", "prompt")
    assert "Be brief" in settings["prompt"] and paid.isdisjoint(requests)


def test_the_test_is_not_scored_while_the_judges_rulings_are_missing(simgap, chats, workspace, monkeypatch):
    monkeypatch.setattr("flows.tune.judge", lambda *_, **__: Judged(unanswered=3))
    ran = simgap("tune", "stiff", "--name", "new")
    assert ran.status == 1 and "checks and rulings: $" in ran.err and "So far the search has cost $" in ran.out, ran
    with open_store(workspace) as db:
        assert [one.verdict for one in stored_tunings(db).done] == [None]


def test_after_kill_9_a_search_pays_only_for_what_was_under_way(chats, workspace, provider, prefect_url):
    point_at(workspace, provider, "concurrency = 2")
    provider.latency = 0.02
    with Command(workspace.root, "tune", "stiff", "--name", "new") as tune:
        tune.wait_for(lambda: len(provider.requests) > 40, every=0.01)
        tune.send(signal.SIGKILL)
    provider.latency, before = 0, stored(workspace, "search_episodes")
    assert before and not workspace.tuned.exists()
    assert steps.choose(workspace, Request(["stiff"], "new")).chosen["personas"]
    episodes = stored(workspace, "search_episodes")
    needed = sum(one.players["user"].usage.calls for one in episodes)
    assert all(one in episodes for one in before) and needed <= len(provider.requests) <= needed + 2 * 3


def test_a_mix_is_measured_on_stored_episodes_and_then_draws_a_member_for_each_new_one(simgap, workspace, provider):
    tasks, rng = range(12), random.Random(0)
    logs = [log(at % 12, rng.random() < 0.5, participant_id=f"p{at}") for at in range(240)]
    logs += [
        log(task, name == "sim", simulator=name, trial=t) for name in ("sim", "low") for task in tasks for t in (0, 1)
    ]
    ingest(workspace, write_logs(workspace.root / "logs.jsonl", logs), agent="bot", batch="old")
    quick_build(workspace)
    low = f'[simulators.low]\nmodel = "openai/low"\napi_base = "{provider.url}"'
    write_study(workspace, provider, "tasks = [0]\ntrials = 16", more=low)
    ran = simgap("tune", "sim", "low", "--mix", "--name", "blend")
    assert ran.status == 0 and provider.requests == provider.checks == []
    assert workspace.study.simulators["blend"].mix["sim"] == pytest.approx(0.5, abs=0.15)
    (gap,) = query(workspace, "FROM marts.tuning WHERE split = 'test' AND measure = 'absolute_gap'")
    assert gap["value"] < gap["baseline_value"] / 2

    assert 'tuned = ["blend"]' in ran.out and "32 of 32 episodes" in simgap("run", "--batch", "new", "--dry-run").out
    assert simgap("run", "--simulator", "blend", "--batch", "new").status == 0
    assert {request["model"] for request in provider.to_user()} == {"sim", "low"}
    assert {one.simulator for one in stored(workspace) if one.batch == "new"} == {"blend"}
    workspace.study_file.write_text('tuned = ["blend"]\n' + workspace.study_file.read_text())
    assert "48 of 48 episodes" in simgap("run", "--batch", "newer", "--dry-run").out


def test_a_tuned_simulators_calibration_rests_on_the_test_people_alone(simgap, workspace, provider):
    def runs(*names):
        return [log(task, task % 2, simulator=name, trial=t) for name in names for task in range(4) for t in (0, 1)]

    people = [log(at % 4, at % 3, participant_id=f"p{at}") for at in range(40)]
    ingest(workspace, write_logs(workspace.root / "logs.jsonl", people + runs("a", "b")), agent="bot")
    quick_build(workspace)
    steps.choose(workspace, Request(["a", "b"], "blend", "mix"))
    ingest(workspace, write_logs(workspace.root / "blend.jsonl", runs("blend")), agent="bot")
    quick_build(workspace)
    rows = query(
        workspace, "SELECT simulator, human_episodes FROM marts.calibration WHERE attribute = 'all' ORDER BY 1"
    )
    assert [tuple(row.values()) for row in rows] == [("a", 40), ("b", 40), ("blend", 12)]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("stiff --name stiff", "there is a simulator stiff already"),
        ("stiff --name ../up", "cannot name a folder"),
        ("stiff --name new --mix", "two simulators or more"),
        ("stiff --name new --mix --prompt", "give one of"),
        ("nobody --name new", "simgap run --simulator nobody"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(simgap, chats, provider, words, cause):
    ran = simgap("tune", *words.split())
    assert (ran.status, provider.requests) == (2, []) and cause in ran.err


def test_too_few_people_are_refused_with_the_number_needed(simgap, workspace, provider):
    simulated(workspace, provider, [chat(at) for at in range(12)])
    ran = simgap("tune", "stiff", "--name", "new")
    assert ran.status == 2 and "12 people are too few" in ran.err and "18 more" in ran.err
