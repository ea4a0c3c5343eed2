"""`run --next-turn`, and tuning on next turns. The customers are made up, and answer what the agent asks."""

import json
import random
import re

import duckdb
import pytest

from simgap.report.page import render
from simgap.store.connection import open_store
from simgap.store.people import forgotten_hash
from simgap.store.tunings import stored_splits
from simgap.warehouse.public_copy import write_public_copy
from tests.provider import Http
from tests.support import PRICES, contents, query, quick_build, write_logs
from tests.turns import ALLOWED, CUSTOMERS, OWN_CODE, POINTS, STIFF, chat, ingest_chats, write_study

pytestmark = pytest.mark.usefixtures("quick_builds")
FLAGS = "--human", "--agent", "bot", "--benchmark", "shop", "--no-build"


@pytest.fixture
def chats(workspace):
    ingest_chats(workspace)


def copies_an_example(request):
    shown = re.findall(r"Customer: (.*)", request["messages"][0]["content"])
    return shown[0] if shown else STIFF


def obedient(request):
    is_told = re.search("terse|Do not thank", request["messages"][0]["content"])
    return "parcel " * random.Random(str(request["messages"])).randint(1, 3) + "mark07" if is_told else STIFF


def people_in(workspace, split):
    with open_store(workspace) as db:
        splits = stored_splits(db)
    return {f"mark{at:02}" for at in range(CUSTOMERS) if splits.get(forgotten_hash(f"customer-{at}")) == split}


def flat(ran):
    return " ".join(ran.out.split())


def test_turns_are_compared_with_the_customers_own_in_writing_relevance_and_leaving(simgap, chats, workspace, tmp_path):
    write_study(workspace, "stiff", "apt", "stray")
    ran = simgap("run", "--next-turn")
    assert ran.status == 0 and f"{3 * POINTS} of {3 * POINTS} turns done" in flat(ran), ran
    apt, stiff, stray = query(workspace, "FROM marts.next_turn ORDER BY simulator")
    assert (apt["turns"], apt["people_leave_rate"], apt["leave_rate"]) == (POINTS, 60 / POINTS, 40 / POINTS)
    assert (apt["leaves_at_ends"], apt["leaves_before_ends"], stiff["leave_rate"]) == (40 / 60, 0, 0)
    assert stiff["auc"] > 0.99 and stiff["relevance"] == 0.5 and stiff["leave_p_value"] < 0.001
    assert apt["p_value"] > 0.05 and apt["relevance_ci_low"] > 0.7
    assert stray["relevance_ci_low"] < 0.5 < stray["relevance_ci_high"]
    by_group = query(workspace, "FROM marts.next_turn_leaving WHERE simulator = 'apt' ORDER BY dimension, group_name")
    gaps = [(row["group_name"], row["leave_gap"], row["p_value"] and row["p_value"] < 0.05) for row in by_group]
    assert gaps == [("north", -0.5, True), ("south", 0, False), ("no", -0.5, None), ("yes", 0, None)]
    assert "cannot tell apt's next turns" in flat(ran) and "does not prove matching a score" in flat(ran)
    assert "leaves less readily than people whose region is north: at 0.0% of turns, against 50.0%" in flat(ran)

    shared = render(workspace.warehouse, "")
    write_public_copy(workspace.warehouse, copy := tmp_path / "public.duckdb")
    assert "Nothing shows that stray follows the conversation" in shared and "mark" + "0" not in shared
    with duckdb.connect(copy) as db:
        counts = "SELECT (SELECT count(*) FROM core.next_turns), count(*), count(example_episode_id)"
        assert db.execute(f"{counts} FROM marts.next_turn_habits").fetchone() == (0, 3 * 23, 0)


def test_a_model_needs_permission_keeps_to_the_budget_and_pays_for_each_turn_once(simgap, chats, workspace, provider):
    write_study(workspace, provider=provider, model="")
    refused = simgap("run", "--next-turn")
    assert refused.status == 2 and "allow_human_text" in refused.err and provider.requests == provider.checks == []

    write_study(workspace, provider=provider, top="budget = 0.3")
    assert "$" in simgap("run", "--next-turn", "--turns", 40, "--dry-run").out and provider.requests == []
    provider.user = lambda _: STIFF
    assert simgap("run", "--next-turn", "--turns", 40).status == 1 and 10 <= len(provider.requests) <= 15
    write_study(workspace, provider=provider)
    paid, provider.user = len(provider.requests), lambda _: Http(400) if len(provider.requests) == 30 else STIFF
    write_study(workspace, provider=provider, top="concurrency = 1")
    assert simgap("run", "--next-turn", "--turns", 40).status == 1 and paid < len(provider.requests) == 40
    assert query(workspace, "SELECT turns, failed FROM marts.next_turn") == [{"turns": 39, "failed": 1}]
    assert simgap("run", "--next-turn", "--turns", 40).status == 0 and len(provider.requests) == 41
    assert query(workspace, "SELECT round(sum(cost), 2) AS cost FROM marts.cost") == [{"cost": 0.8}]

    # It is never shown the turn that it is to write.
    given = {(row["episode_id"], row["position"]) for row in query(workspace, "FROM core.next_turns")}
    assert sorted(len(one["messages"]) - 2 for one in provider.requests[:29] + provider.requests[30:]) == sorted(
        position for _, position in given
    )
    write_study(workspace, provider=provider, model=f"{ALLOWED}\ntemperature = 0.3")
    assert simgap("run", "--next-turn", "--turns", 20).status == 0 and len(provider.requests) == 61
    assert query(workspace, "SELECT turns FROM marts.next_turn") == [{"turns": 20}]


def test_examples_come_from_training_people_alone_and_are_forgotten_with_them(simgap, chats, workspace, provider):
    write_study(workspace, provider=provider)
    provider.user = copies_an_example
    ran = simgap("tune", "sim", "--examples", "--name", "shown")
    assert ran.status == 0 and "it is better than sim, on 18 test people" in flat(ran), ran
    shown = {mark for one in provider.requests for mark in re.findall(r"mark\d\d", one["messages"][0]["content"])}
    assert shown and shown <= people_in(workspace, "train")
    assert not any(re.search(rb"mark\d", text or b"") for text in contents(workspace.tuned).values())
    (row,) = query(workspace, "FROM marts.next_turn WHERE simulator = 'shown'")
    assert row["participants"] == 18

    mark = query(workspace, "FROM core.next_turns WHERE simulator = 'shown' AND said <> ''")[0]["said"].split()[-1]
    assert simgap("forget", f"customer-{int(mark[4:])}").status == 0
    (workspace.root / "a.jsonl").unlink()
    assert [path for path, text in contents(workspace.root).items() if text and mark.encode() in text] == []
    quick_build(workspace)
    (row,) = query(workspace, "FROM marts.next_turn WHERE simulator = 'shown'")
    assert row["leave_rate"] is None and "no random sample" in row["reason"]
    provider.requests.clear()
    assert simgap("run", "--next-turn", "--simulator", "shown", "--turns", 1).status == 0
    assert provider.requests and mark not in str(provider.requests)
    assert query(workspace, "FROM marts.next_turn WHERE simulator = 'shown'")[0]["participants"] == 18


def test_a_chat_keeps_its_split_and_its_place_among_the_examples_when_its_record_is_corrected(
    simgap, workspace, provider
):
    def ingest(who):
        logs = ({"messages": chat(at)["messages"], "participant_id": who(at)} for at in range(CUSTOMERS))
        assert simgap("ingest", write_logs(workspace.root / "a.jsonl", logs), *FLAGS).status == 0

    write_study(workspace, provider=provider)
    provider.user = copies_an_example
    ingest(lambda at: None)
    assert simgap("export", "train.jsonl", "--format", "fine-tune").status == 0
    assert simgap("tune", "sim", "--examples", "--name", "shown", "--turns", 40).status == 0
    ingest(lambda at: f"customer-{at}")
    trained = set(re.findall(r"mark\d\d", (workspace.root / "train.jsonl").read_text()))
    assert people_in(workspace, "train") == trained and len(people_in(workspace, "test")) == 18
    assert simgap("run", "--next-turn", "--simulator", "shown").status == 0


def test_turns_written_before_a_file_was_edited_are_in_no_figure(simgap, chats, workspace):
    reads = 'def reads(messages, tools):\n    return open("words.txt").read()\n'
    (workspace.root / "own.py").write_text(reads)
    write_study(workspace, "reads")
    for words, turns in (("before", 60), ("after", 20)):
        (workspace.root / "words.txt").write_text(words)
        assert simgap("run", "--next-turn", "--turns", turns).status == 0
        assert query(workspace, "SELECT said, count(*) AS n FROM core.next_turns GROUP BY 1") == [
            {"said": words, "n": turns}
        ]


def test_episodes_of_a_simulator_that_is_shown_examples_are_not_shared(simgap, chats, workspace, provider, tmp_path):
    write_study(workspace, provider=provider)
    assert simgap("export", "train.jsonl", "--format", "fine-tune").status == 0
    (workspace.root / "agent.py").write_text('def respond(messages, tools):\n    return "Bye."\n')
    top = 'benchmark = "demo-retail"\ntasks = ["0"]\ntrials = 1\nagents.bot.callable = "agent.py:respond"'
    shown = f'{ALLOWED}\nexamples = {{count = 1, benchmark = "shop", stored_by = "2100"}}'
    write_study(workspace, provider=provider, top=f'{top}\nagents.other.model = "openai/bot"', model=shown)
    assert "agents.other: would be sent your customers' words" in simgap("run").err
    judge = f'[judge]\nmodel = "openai/judge"\napi_base = "{provider.url}"\n{PRICES}'
    write_study(workspace, provider=provider, top=top, model=f"{shown}\n{judge}")
    provider.user = copies_an_example
    assert simgap("run").status == 0 and {one["model"] for one in provider.requests} == {"sim"}
    (row,) = query(
        workspace,
        "FROM core.episodes JOIN core.messages USING (episode_id) WHERE simulator = 'sim' AND content LIKE '%mark%'",
    )
    write_public_copy(workspace.warehouse, copy := tmp_path / "public.duckdb")
    with duckdb.connect(copy) as db:
        assert db.execute("SELECT count(*) FROM core.messages").fetchone() == (0,)
    assert row["is_personal"] and row["content"] not in render(workspace.warehouse, "")


def test_the_export_is_what_the_simulator_will_be_sent_and_has_no_test_person(simgap, chats, workspace, provider):
    write_study(workspace, provider=provider)
    provider.user = lambda _: STIFF
    simgap("run", "--next-turn")
    assert simgap("export", "train.jsonl", "--format", "fine-tune").status == 0
    text = (workspace.root / "train.jsonl").read_text()
    assert set(re.findall(r"mark\d\d", text)) == people_in(workspace, "train")
    sent = [one["messages"] for one in provider.requests]
    for line in text.splitlines():
        *history, last = json.loads(line)["messages"]
        assert history in sent and last == {"role": "assistant", "content": "###STOP###"}


@pytest.mark.parametrize(
    ("baseline", "other", "answer"),
    [("stiff", "apt", "it is better than stiff"), ("apt", "stray", "it is worse than apt")],
)
def test_a_simulator_made_elsewhere_gets_the_same_verdict(simgap, chats, workspace, baseline, other, answer):
    write_study(workspace, baseline, other)
    ran = simgap("tune", baseline, "--test", other)
    assert ran.status == 0 and f"Simulator {other}: {answer}, on 18 test people" in flat(ran), ran
    assert not workspace.tuned.exists()


def test_writing_like_people_is_not_better_if_relevance_falls(simgap, chats, workspace):
    wordy = 'def wordy(messages, tools):\n    return "Hello! Thank you, here it is: " + apt(messages, tools)\n'
    (workspace.root / "own.py").write_text(OWN_CODE + wordy)
    write_study(workspace, "wordy", "stray")
    ran = simgap("tune", "wordy", "--test", "stray")
    (auc,) = query(workspace, "FROM marts.tuning WHERE split = 'test' AND measure = 'auc'")
    assert auc["ci_high"] < 0 and (auc["verdict"], auc["failed_checks"][0]) == ("cannot tell", "relevance")
    assert "fit the conversation less well" in flat(ran)


@pytest.mark.parametrize("method", ["--personas", "--prompt", "--mix"])
def test_every_method_tunes_on_next_turns_with_no_agent(simgap, chats, workspace, provider, method):
    judge = f'[judge]\nmodel = "openai/judge"\napi_base = "{provider.url}"\n{PRICES}\nrules_on = []'
    write_study(workspace, "apt", provider=provider, model=f"{ALLOWED}\n{judge}")
    provider.judge = lambda _: "```\nBe terse.\n```"
    provider.user = obedient
    if method == "--mix":
        simgap("run", "--next-turn")
    ran = simgap(
        "tune", "sim", *["apt"] * (method == "--mix"), method, "--name", "new", "--turns", 40, "--episodes", 40
    )
    assert ran.status == 0, ran
    (auc,) = query(workspace, "FROM marts.tuning WHERE split = 'test' AND measure = 'auc'")
    assert auc["on_turns"] and auc["value"] < 0.9
    assert not any("mark" in str(one["messages"]) for one in provider.requests if one["model"] == "judge")
    assert {row["simulator"] for row in query(workspace, "FROM marts.next_turn")} <= {"sim", "apt", "new"}


def test_a_chat_that_is_retracted_takes_its_turns_out_of_the_results(simgap, chats, workspace):
    write_study(workspace, "apt")
    simgap("run", "--next-turn")
    assert simgap("retract", "a.jsonl").status == 0
    quick_build(workspace)
    assert query(workspace, "FROM core.next_turns") == query(workspace, "FROM marts.next_turn") == []


def test_paid_turns_stay_when_their_file_is_read_again_with_its_customers(simgap, workspace, provider, tmp_path):
    logs = [{"customer": f"c{at}", "messages": chat(at)["messages"]} for at in range(10)]
    path = write_logs(tmp_path / "chats.jsonl", logs)
    assert simgap("ingest", path, *FLAGS).status == 0
    write_study(workspace, provider=provider)
    provider.user = lambda _: STIFF
    assert simgap("run", "--next-turn").status == 0
    before, calls = query(workspace, "SELECT turns FROM marts.next_turn"), len(provider.requests)
    assert re.search(r"Spend on next turns.*: \$", simgap("status").out)

    assert "10 old ones replaced" in flat(simgap("ingest", path, *FLAGS, "--field", "participant_id=customer"))
    assert simgap("run", "--next-turn").status == 0
    assert query(workspace, "SELECT turns FROM marts.next_turn") == before and len(provider.requests) == calls > 0
