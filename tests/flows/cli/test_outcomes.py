"""Outcomes, from a log's fields and from a team's own measures. All chats here are made up."""

import csv
import json
import random

import pytest
from prefect import get_client
from prefect.client.schemas.filters import TaskRunFilter

from simgap.warehouse.connection import connect, records
from tests.chats import AGENT
from tests.provider import case_in
from tests.support import PRICES, ROOT, contents, query, said, stored, write_logs
from tests.waiting import wait_for

pytestmark = pytest.mark.usefixtures("quick_builds")

THINGS = ["lamp", "kettle", "bicycle", "sofa", "printer", "jacket", "guitar", "mirror", "carpet", "camera", "shovel"]
FLAGS = "--tag", "topic=meta.topic", "--attribute", "country=meta.country", "--outcome", "csat=meta.csat"
WHO = "--human", "--agent", "bot", "--benchmark", "shop"
SIMULATORS = """
from pathlib import Path

def reply(messages, said):
    return "###STOP###" if any(one["role"] == "user" for one in messages) else said

def faithful(messages, tools, context):
    return reply(messages, context.instruction.removeprefix("Say: "))

def reciter(messages, tools, context):
    return reply(messages, "my guitar 7 is late")

def says_late(messages):
    with Path("calls").open("a") as file:
        file.write(".")
    return "late" in messages[0]["content"]
"""
LATE = '[outcomes.late]\ncallable = "own.py:says_late"\nlower_is_better = true\n'


def chat(at, **meta):
    words = f"my {THINGS[at % 11]} {at} is {'late' if at % 2 else 'broken'}"
    meta = {"topic": "billing" if at % 4 else "returns", "country": "Kenya" if at % 3 else "Peru", "csat": 4} | meta
    record = {"id": f"t-{at}", "participant_id": f"p{at}", "goal": f"Say: {words}", "meta": meta}
    return record | {"at": f"2026-03-{1 + at % 10:02}T10:00:00+02:00", "messages": said(words, "Sorry.")}


def take(simgap, workspace, logs, *flags, name="chats.jsonl"):
    return simgap("ingest", write_logs(workspace.root / name, logs), *WHO, *flags)


def write_own_study(workspace, simulators, more=LATE, agents='[agents.bot]\ncallable = "agent.py:respond"\n'):
    (workspace.root / "agent.py").write_text(AGENT)
    (workspace.root / "own.py").write_text(SIMULATORS)
    tables = "".join(
        f'[simulators.{name}]\ncallable = "own.py:{name}"\nignore_files = ["calls"]\n' for name in simulators
    )
    workspace.study_file.write_text(f'benchmark = "shop"\ntrials = 1\n{agents}{tables}{more}')


def facts(workspace):
    return {one.conversation_id: (one.started_at, one.tags, one.attributes, one.outcomes) for one in stored(workspace)}


def test_rows_of_a_table_give_what_records_do_and_the_ingest_names_what_it_left(simgap, workspace):
    logs = [chat(at, csat=[4, "4,5", None, "yes"][at % 4]) for at in range(12)]
    left = take(simgap, workspace, logs, "--no-build").out
    assert "--tag topic=meta.topic --attribute country=meta.country --outcome csat=meta.csat --field time=at" in left
    assert "useful" not in take(simgap, workspace, logs, *FLAGS, "--field", "time=at", "--no-build").out
    expected = facts(workspace)
    assert expected["t-1"] == ("2026-03-02T08:00:00", {"topic": "billing"}, {"country": "Kenya"}, {"csat": 4.5})
    assert expected["t-2"][3] == {} and len(expected) == 12
    workspace.store_file.unlink()
    with (path := workspace.root / "rows.csv").open("w", newline="") as file:
        rows = [{"id": c["id"], "timestamp": c["at"], **c["meta"], **m} for c in logs for m in c["messages"]]
        rows = [row | {"csat": "NA"} if row["role"] == "user" else row for row in rows]
        (writer := csv.DictWriter(file, rows[0])).writeheader()
        writer.writerows(rows)
    assert "--tag topic=topic" in simgap("ingest", path, *WHO, "--no-build").out
    assert simgap("ingest", path, *WHO, *(flag.replace("meta.", "") for flag in FLAGS), "--no-build").status == 0
    assert facts(workspace) == expected


def test_traces_and_inspects_logs_keep_an_id_a_time_and_tags(simgap, workspace):
    traces = ROOT / "tests" / "traces"
    ran = simgap(
        "ingest", traces / "otel-spans.otlp.jsonl.gz", *WHO, "--tag", "model=gen_ai.request.model", "--no-build"
    )
    assert ran.status == 0, ran.err
    ran = simgap(
        "ingest",
        traces / "inspect.eval",
        "--simulator",
        "s",
        "--trust-reward",
        "--outcome",
        "epoch=epoch",
        "--no-build",
    )
    assert ran.status == 0, ran.err
    episodes = stored(workspace)
    assert all(
        one.conversation_id and one.started_at and (one.outcomes if one.simulator else one.tags) for one in episodes
    )
    assert {one.user_kind for one in episodes} == {"human", "simulated"}


def test_a_later_ingest_adds_to_what_is_known_an_empty_path_drops_and_an_export_keeps_all(simgap, workspace):
    take(simgap, workspace, map(chat, range(6)), *FLAGS, "--no-build")
    later = [chat(at, csat=None, refund=at) for at in range(6)]
    take(
        simgap,
        workspace,
        later,
        "--outcome",
        "csat=meta.csat",
        "--outcome",
        "refund=meta.refund",
        "--attribute",
        "country=",
    )
    assert query(workspace, "FROM core.episode_attributes") == []
    assert facts(workspace)["t-5"][1::2] == ({"topic": "billing"}, {"csat": 4, "refund": 5})
    assert simgap("export", "all.jsonl", "--format", "chat-logs").status == 0
    workspace.store_file.unlink()
    simgap("ingest", "all.jsonl", "--no-build")
    assert facts(workspace)["t-5"][1:] == ({"topic": "billing"}, {}, {"csat": 4, "refund": 5})


@pytest.mark.parametrize(
    ("odd", "cause"),
    [({"meta": {"csat": "1,200"}}, "--outcome csat should be a plain number"), ({"at": "03/04/2026"}, "day and month")],
)
def test_a_value_that_could_be_read_two_ways_sets_its_chat_aside(simgap, workspace, odd, cause):
    ran = take(simgap, workspace, [chat(0), chat(1) | odd], *FLAGS, "--field", "time=at", "--no-build")
    assert ran.status == 1 and "line 2" in ran.err and cause in ran.err and list(facts(workspace)) == ["t-0"]


def test_the_worst_topic_and_group_are_named_and_no_shared_file_gives_back_a_small_group(simgap, workspace):
    rng = random.Random(0)

    def rated(at):
        country = "Tuvalu" if at == 0 else "Fiji" if at < 9 else "Peru" if at % 3 == 0 else "Kenya"
        csat = rng.choice([4, 5]) - 2 * (at % 4 == 0) - (country == "Peru")
        return chat(at, csat=csat, country=country.upper() if at == 10 else country)

    shown = take(simgap, workspace, map(rated, range(240)), *FLAGS).out
    assert "csat is worst for topic returns" in shown and "csat is worst for country Peru" in shown
    assert "Within topics" in shown and "simgap show" in shown
    groups = "SELECT group_name, mean NOT NULL AS has_mean FROM marts.outcomes WHERE dimension = 'country' ORDER BY 1"
    assert [tuple(row.values()) for row in query(workspace, groups)] == [
        ("Fiji", True), ("Kenya", True), ("Peru", True), ("Tuvalu", False),
    ]  # fmt: skip
    assert (
        simgap("export", "public.duckdb", "--format", "warehouse").status == simgap("report", "--no-open").status == 0
    )
    with connect(workspace.root / "public.duckdb") as db:
        assert [row["group_name"] for row in records(db, groups)] == ["Kenya", "Peru"]
    for path in (workspace.root / "public.duckdb", workspace.report / "index.html"):
        assert not any(word in path.read_bytes() for word in (b"Tuvalu", b"Fiji", b"t-17"))


def test_redaction_and_forget_cover_tags_and_a_conversations_id(simgap, workspace):
    logs = [chat(0, topic="ann@example.org") | {"id": "bob@example.org"}, chat(1), chat(2) | {"id": "p1"}]
    take(simgap, workspace, logs, *FLAGS, "--redact")
    logs_file = workspace.root / "chats.jsonl"
    assert not any(
        b"example.org" in (held or b"") for path, held in contents(workspace.root).items() if path != logs_file
    )
    assert "example.org" not in str(facts(workspace))
    assert "Erased 1 episodes" in simgap("forget", "bob@example.org").out
    refused = simgap("forget", "p1")
    assert refused.status == 2 and "--conversation" in refused.err and len(stored(workspace)) == 2
    assert simgap("forget", "p1", "--conversation").status == 0
    logs[2]["messages"] += said("Hello?", "Yes.")
    take(simgap, workspace, logs, *FLAGS, "--redact")
    assert query(workspace, "SELECT conversation_id FROM core.outcomes JOIN core.episodes USING (episode_id)") == [
        {"conversation_id": "t-1"}
    ]


def test_one_function_grades_both_sides_once_and_a_simulator_that_recites_is_flagged(simgap, workspace):
    take(simgap, workspace, map(chat, range(120)), "--no-build")
    simgap("benchmark", "from-chats", "shop")
    assert 'Put benchmark = "shop"' in simgap("build").out
    write_own_study(workspace, ["faithful", "reciter"])
    shown = simgap("run").out
    assert "faithful can stand in for your customers on late" in shown
    assert "reciter cannot stand in for your customers on late, because it does not pursue its goal" in shown
    assert "cannot tell reciter" not in shown and "reciter does not pursue its goal" in shown
    assert query(workspace, "SELECT simulator, pairs, gap FROM marts.outcome_calibration ORDER BY 1") == [
        {"simulator": "faithful", "pairs": 120, "gap": 0},
        {"simulator": "reciter", "pairs": 120, "gap": 0.5},
    ]
    calls = (workspace.root / "calls").read_text()
    assert simgap("build").status == 0 and (workspace.root / "calls").read_text() == calls
    assert query(workspace, "SELECT count(*) AS n FROM core.outcomes") == [{"n": 360}]
    assert query(workspace, "SELECT simulator FROM marts.goal_pursuit WHERE off_goal") == [{"simulator": "reciter"}]


def test_a_function_that_fails_on_some_chats_is_reported_without_their_words(simgap, workspace):
    (workspace.root / "own.py").write_text(
        "def f(messages):\n    return int(messages[0]['content'][3:].replace('lamp 0 is broken', '7'))\n"
    )
    workspace.study_file.write_text('[outcomes.n]\ncallable = "own.py:f"')
    shown = take(simgap, workspace, map(chat, range(6))).out
    assert "5 conversations lack the outcome n, because its function raised ValueError (own.py, line 2)" in shown
    assert "kettle" not in shown
    assert query(workspace, "SELECT episodes, missing, mean FROM marts.outcomes") == [
        {"episodes": 1, "missing": 5, "mean": 7}
    ]


def test_the_judge_is_asked_once_within_the_budget_and_is_corrected_by_the_logs_labels(simgap, workspace, provider):
    def lenient(request):
        words = case_in(request)["transcript"][0]["text"].split()
        return json.dumps(
            {"reason": "So it seems.", "verdict": "yes" if words[-1] == "late" or int(words[2]) % 5 == 0 else "no"}
        )

    def study(budget, check=""):
        judge = f'[judge]\nmodel = "openai/judge"\napi_base = "{provider.url}"\nallow_human_text = true\n{PRICES}'
        workspace.study_file.write_text(
            f'budget = {budget}\n{judge}\n[outcomes.resolved]\nquestion = "Was it?"\n{check}'
        )

    provider.judge = lenient
    study(0)
    shown = take(
        simgap,
        workspace,
        (chat(at, done=bool(at % 2) if at < 60 else None) for at in range(120)),
        "--outcome",
        "done=meta.done",
    ).out
    assert "resolved is not worked out yet" in shown and "`simgap judge`" in shown
    assert "120 outcomes" in simgap("judge", "--dry-run").out
    simgap("judge")
    assert not provider.requests
    study(1000)
    assert "The judge is unchecked" in simgap("judge").out
    study(1000, 'checked_against = "done"')
    assert "agrees with 90.0% of them" in simgap("judge").out and len(provider.requests) == 120
    (row,) = query(workspace, "FROM marts.outcomes WHERE outcome = 'resolved'")
    assert (row["raw_mean"], row["mean"], row["labels"]) == (pytest.approx(0.6), pytest.approx(0.5), 60)


def test_the_gate_and_the_history_follow_an_outcome(simgap, workspace):
    def batch(name, minutes, agent="bot", broken=0):
        logs = [
            {
                "task_id": f"x{at}",
                "minutes": None if at < broken else minutes + at % 7,
                "messages": said(f"{name} {agent} {at}", "Yes."),
            }
            | ({"status": "error"} if at < broken else {})
            for at in range(200)
        ]
        path = write_logs(workspace.root / f"{agent}{name}.jsonl", logs)
        flags = "--agent", agent, "--benchmark", "shop", "--simulator", "sim", "--batch", name
        assert simgap("ingest", path, *flags, "--outcome", "minutes=minutes", "--no-build").status == 0

    workspace.study_file.write_text("[outcomes.minutes]\nlower_is_better = true")
    for night, minutes in enumerate([10, 10, 13], 1):
        batch(f"2026-01-0{night}", minutes)
    batch("main", 10, "flaky", broken=60)
    simgap("build")
    flagged = "SELECT batch, shift FROM marts.outcome_history WHERE shift_flag"
    assert query(workspace, flagged) == [{"batch": "2026-01-03", "shift": 3}]

    def gate(b, *flags):
        return simgap("compare", "bot@2026-01-01", b, "--outcome", "minutes", "--fail-if-worse", *flags)

    assert [gate("bot@2026-01-02").status, gate("bot@2026-01-03", "--margin", 4).status] == [0, 0]
    worse = gate("bot@2026-01-03")
    assert worse.status == 1 and "is worse than" in worse.out and "+3.00" in worse.out
    found = gate("flaky", "--allow-undecided", "--format", "json")
    assert (found.status, json.loads(found.out)["undecided_because"]) == (3, "errors")
    assert "There are: minutes" in simgap("compare", "bot", "flaky", "--outcome", "mins").err


def test_a_teams_marts_use_each_other_and_its_files_outlast_builds_and_are_not_shared(simgap, workspace, prefect_url):
    workspace.marts.mkdir()
    (workspace.root / "tickets.csv").write_text("id,team\nt-0,zebra\nt-1,zebra\n")
    (workspace.marts / "a_total.sql").write_text(
        "-- Chats of\n-- each team.\nSELECT team, count(*) AS n FROM marts.joined GROUP BY 1;"
    )
    (workspace.marts / "joined.sql").write_text(
        "SELECT team FROM core.episodes JOIN 'tickets.csv' ON id = conversation_id"
    )
    assert take(simgap, workspace, map(chat, range(6))).status == 0
    (workspace.marts / "wide.sql").write_text("PIVOT marts.joined ON team USING count(*)")
    assert simgap("build").status == 0
    with get_client(sync_client=True) as client:
        wait_for(lambda: client.read_task_runs(task_run_filter=TaskRunFilter(name={"like_": "marts.joined"})))
    assert query(workspace, "FROM marts.wide") == [{"zebra": 2}]
    assert query(workspace, "FROM marts.a_total") == [{"team": "zebra", "n": 2}]
    comment = query(workspace, "SELECT comment FROM duckdb_tables() WHERE table_name = 'a_total'")
    assert comment == [{"comment": "Chats of each team."}]
    assert (
        simgap("export", "p.duckdb", "--format", "warehouse").status
        == simgap("export", "csv", "--format", "csv").status
        == 0
    )
    assert not any(word in (workspace.root / "p.duckdb").read_bytes() for word in (b"zebra", b"a_total"))
    assert not (workspace.root / "csv" / "joined.csv").exists()
    (workspace.marts / "a_total.sql").unlink()
    simgap("build")
    assert query(workspace, "FROM duckdb_tables() WHERE table_name = 'a_total'") == []


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("own", "-- Mine.\nSELECT agent,\n  sucess FROM core.episodes", "marts/own.sql: line 3: Binder Error"),
        ("own", "SELECT 1\nFROM WHERE", "marts/own.sql: line 2: Parser Error"),
        ("own", "\nSELECT content::INT FROM core.messages", "marts/own.sql: line 2: Conversion Error"),
        ("own", "DELETE FROM core.episodes", "should be one SELECT"),
        ("own", "FROM '../outside.csv'", "marts/own.sql: line 1"),
        ("own", "FROM marts.own", "uses itself"),
        ("success", "SELECT 1", "is that of a mart of simgap's"),
    ],
)
def test_a_faulty_mart_is_named_with_its_line_and_ours_are_published(simgap, workspace, name, text, cause):
    take(simgap, workspace, map(chat, range(3)), "--no-build")
    (workspace.root.parent / "outside.csv").write_text("a\n1\n")
    workspace.marts.mkdir()
    (workspace.marts / f"{name}.sql").write_text(text)
    ran = simgap("build")
    assert ran.status == 1 and cause in ran.err and " is broken" not in ran.err and " is late" not in ran.err
    assert query(workspace, "SELECT ungraded FROM marts.success") == [{"ungraded": 3}]


def test_a_check_that_returns_rows_holds_the_build_back_and_shows_them_only_in_the_terminal(simgap, workspace):
    workspace.checks.mkdir()
    (workspace.checks / "scale.sql").write_text("-- Ratings run to 5.\nFROM core.outcomes WHERE value > 5")
    assert take(simgap, workspace, map(chat, range(3)), *FLAGS).status == 0
    ran = take(simgap, workspace, [chat(9, csat=4711)], *FLAGS, name="more.jsonl")
    assert ran.status == 1 and "checks/scale.sql" in ran.err and "value = 4711" in ran.err
    assert query(workspace, "SELECT count(*) AS n FROM core.episodes") == [{"n": 3}]
    assert not any(b"4711" in held for held in contents(workspace.failed_checks).values())


def test_no_shared_file_has_one_persons_outcome_or_the_means_to_work_it_out(simgap, workspace):
    def spent(at):
        area, topic = ("a", "rare") if at == 0 else ("a", "a1") if at < 21 else ("b", f"b{at % 2}")
        return chat(at, area=area, topic=topic if at < 55 else f"x{at}", debt=None if at else 31337)

    take(simgap, workspace, map(spent, range(61)), *FLAGS, "--tag", "area=meta.area", "--outcome", "debt=meta.debt")
    simgap("export", "p.duckdb", "--format", "warehouse")
    simgap("report", "--no-open")
    with connect(workspace.root / "p.duckdb") as db:
        shown = db.execute("SELECT outcome, group_name FROM marts.outcomes WHERE kind <> 'attribute'").fetchall()
    assert sorted(shown) == [("csat", name) for name in ("a", "all", "b", "b0", "b1")]
    assert "31,337" not in (workspace.report / "index.html").read_text(encoding="utf-8")


def test_tags_are_not_added_unredacted_to_redacted_chats_and_the_ingest_says_so(simgap, workspace):
    take(simgap, workspace, map(chat, range(3)), "--redact", "--no-build")
    assert "3 not given their tags" in take(simgap, workspace, map(chat, range(3)), *FLAGS, "--no-build").out
    take(simgap, workspace, map(chat, range(3)), *FLAGS, "--redact", "--no-build")
    assert facts(workspace)["t-0"][1] == {"topic": "returns"}


def test_peoples_gate_is_not_passed_by_an_outlier_or_by_unrated_chats_nor_failed_by_two_people(simgap, workspace):
    def side(agent, benchmark, values, more=lambda at: {}):
        logs = [
            {"x": x, "messages": said(f"{agent} {benchmark} {at}", "Yes.")} | more(at) for at, x in enumerate(values)
        ]
        path = write_logs(workspace.root / f"{agent}{benchmark}.jsonl", logs)
        simgap("ingest", path, "--human", "--agent", agent, "--benchmark", benchmark, "--outcome", "x=x", "--no-build")

    side("a", "outlier", [1e6, *(100 + at % 9 for at in range(999))])
    side("b", "outlier", [10 + at % 3 for at in range(1000)])
    side("a", "unrated", [4 + (at % 10 > 0) for at in range(300)])
    side("b", "unrated", [5 if at < 100 else "skipped" for at in range(300)])
    for agent, levels in (("a", (5, 2)), ("b", (4, 1))):
        side(
            agent,
            "few",
            [levels[at // 30] for at in range(60)],
            lambda at, a=agent: {"task_id": at % 30, "participant_id": f"{a}{at // 30}"},
        )
    simgap("build")
    for benchmark in ("outlier", "unrated", "few"):
        ran = simgap("compare", "a", "b", "--outcome", "x", "--fail-if-worse", "--benchmark", benchmark)
        assert ran.status == 3, ran.out + ran.err
