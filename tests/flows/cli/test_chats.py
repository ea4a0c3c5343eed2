"""From production chats to tasks, to simulated customers, to how they differ."""

import json

import pytest

from tests.chats import CUSTOMERS, chat, ingest_chats, write_chat_study
from tests.provider import Http
from tests.support import PRICES, contents, ingest, query, quick_build, said, stored, write_logs


def tasks_of(workspace, name="shop"):
    return json.loads((workspace.benchmarks / name / "tasks.json").read_text())


def judged_study(workspace, provider, allowed):
    judge = f'[judge]\nmodel = "openai/judge"\napi_base = "{provider.url}"\nallow_human_text = {allowed}'
    workspace.study_file.write_text(f"[retries]\nattempts = 1\n{judge}")


def test_chats_go_from_a_file_to_a_finding_that_names_the_habit_and_quotes_both_sides(simgap, workspace):
    ingest_chats(workspace)
    made = simgap("benchmark", "from-chats", "shop")
    assert made.status == 0 and f"{CUSTOMERS} logged goals" in made.out and "simgap run" in made.out
    write_chat_study(workspace)
    ran = simgap("run")
    shown = " ".join(ran.out.split())
    assert ran.status == 0 and "A classifier tells stiff from people" in shown
    assert "your customers do in 0%" in shown and "does not prove scoring alike" in shown and "simgap tune" in shown
    assert "Thank you so much" in shown and "parcel" in shown
    (gap,) = query(workspace, "FROM marts.behaviour_gap")
    assert gap["ci_low"] > 0.9 and gap["p_value"] < 0.01 and gap["coverage"] < 0.5 and gap["same_tasks"]
    assert query(workspace, "SELECT count(*) AS n, count(success) AS scored FROM core.episodes") == [
        {"n": 2 * CUSTOMERS, "scored": 0}
    ]
    assert query(workspace, "FROM marts.calibration") == []
    assert {row["user_kind"] for row in query(workspace, "FROM marts.style")} == {"human", "simulated"}
    (usi,) = query(workspace, "FROM marts.usi WHERE simulator = 'stiff'")
    assert all(0 <= usi[name] <= 100 for name in ("d1", "d2", "d3", "d4"))


def test_the_quoted_turn_shows_the_habit_by_the_studys_own_word_lists(simgap, workspace):
    def unsure(at):
        turns = chat(at)["messages"]
        return {"messages": [*turns, *said("parcel quizas late", "Sure.")], "trial": at}

    def sure(at):
        return chat(at) | {"messages": [*chat(at)["messages"], *said("parcel llegar late", "Sure.")]}

    ingest_chats(workspace, [sure(at) for at in range(CUSTOMERS)])
    logs = write_logs(workspace.root / "sim.jsonl", map(unsure, range(100, 160)))
    ingest(workspace, logs, agent="bot", benchmark="shop", simulator="sim")
    (words := workspace.root / "words.toml").write_text('uncertain = ["quizas"]')
    workspace.study_file.write_text('[analysis]\nword_lists = "words.toml"')
    quotes = [quote for finding in quick_build(workspace, report=True) for quote in finding.quotes]
    assert [quote.text for quote in quotes if quote.who == "simulator"] == ["parcel quizas late"]
    assert '"who":"simulator","text":"parcel quizas late"' in (workspace.report / "index.html").read_text(
        encoding="utf-8"
    )
    words.unlink()
    assert simgap("report", "--no-open").status == 0


def test_stop_tokens_markup_and_a_larger_sample_give_nothing_away(workspace):
    def marked(at):
        messages = chat(at)["messages"]
        for message in (one for one in messages if one["role"] == "user"):
            message["content"] = f'User: "**{message["content"]}**"<|im_end|>'
        return {"messages": [*messages, {"role": "user", "content": "###STOP###"}], "trial": at}

    ingest_chats(workspace)
    logs = write_logs(workspace.root / "sim.jsonl", map(marked, range(100, 400)))
    ingest(workspace, logs, agent="bot", benchmark="shop", simulator="marked")
    (finding,) = (one for one in quick_build(workspace) if one.kind == "behaviour")
    (gap,) = query(workspace, "FROM marts.behaviour_gap")
    assert gap["ci_low"] < 0.5 < gap["ci_high"] and gap["simulated_episodes"] == 300 and not gap["same_tasks"]
    assert "cannot tell marked from people" in finding.claim


def test_edited_goals_are_kept_when_more_chats_come(simgap, workspace):
    ingest_chats(workspace)
    assert simgap("benchmark", "from-chats", "few", "--limit", 5).status == 0
    tasks = tasks_of(workspace, "few")
    tasks[0]["instruction"] = "Edited."
    (workspace.benchmarks / "few" / "tasks.json").write_text(json.dumps(tasks))
    assert "5 from before" in simgap("benchmark", "from-chats", "few").out
    assert (tasks_of(workspace, "few")[:5], len(tasks_of(workspace, "few"))) == (tasks, CUSTOMERS)
    refused = simgap("benchmark", "from-chats", "demo-retail")
    assert refused.status == 2 and "tasks of its own" in refused.err


def test_a_model_writes_goals_only_with_consent_and_each_is_paid_for_once(simgap, workspace, provider):
    words = "my parcel with the blue teapot never came to my door last week at all"
    logs = [{"messages": said(f"{words} {at}", "Sorry.")} for at in range(3)]
    ingest(workspace, write_logs(workspace.root / "chats.jsonl", logs), agent="bot", benchmark="shop", human=True)
    judged_study(workspace, provider, "false")
    refused = simgap("benchmark", "from-chats", "shop")
    assert refused.status == 2 and "allow_human_text" in refused.err
    judged_study(workspace, provider, "true")
    assert "would write 3 more" in simgap("benchmark", "from-chats", "shop", "--dry-run").out
    assert provider.requests == [] and not (workspace.benchmarks / "shop").exists()

    answers = [json.dumps({"goal": "Find a lost teapot."}), json.dumps({"goal": words}), Http(500)]
    provider.judge = lambda _: answers.pop(0)
    assert simgap("benchmark", "from-chats", "shop").status == 1
    answers.append(json.dumps({"goal": "Get a refund."}))
    ran = simgap("benchmark", "from-chats", "shop")
    assert ran.status == 0 and "--retry-void" in ran.out and len(provider.requests) == 4
    assert sorted((task["instruction"], task["goal_from"]) for task in tasks_of(workspace)) == [
        ("Find a lost teapot.", "model"),
        ("Get a refund.", "model"),
    ]


def test_forgetting_a_customer_erases_their_goal_and_what_a_simulator_made_of_it(simgap, workspace):
    logs = [chat(at) for at in range(3)] + [chat(3) | {"goal": "Return the xylophone."}]
    ingest(workspace, write_logs(source := workspace.root.parent / "chats.jsonl", logs), agent="bot", benchmark="shop")
    simgap("benchmark", "from-chats", "shop")
    write_chat_study(workspace)
    simgap("run")

    def holding():
        return [path.name for path, held in contents(workspace.root).items() if held and b"xylophone" in held]

    assert holding() and source.exists()
    assert simgap("forget", "customer-3").status == 0
    assert holding() == [] and len(tasks_of(workspace)) == 3 and len(stored(workspace)) == 6
    assert not query(workspace, "FROM core.messages WHERE content LIKE '%xylophone%'")


@pytest.mark.parametrize("words", [(), ("--from", "elsewhere")])
def test_without_chats_it_says_how_to_add_them(simgap, words):
    ran = simgap("benchmark", "from-chats", "shop", *words)
    assert ran.status == 2 and "simgap ingest" in ran.err


def test_assertions_on_a_chats_task_are_judged_even_when_written_after_the_run(simgap, workspace, provider):
    ingest_chats(workspace, map(chat, range(3)))
    simgap("benchmark", "from-chats", "shop")
    write_chat_study(workspace, more=f'[judge]\nmodel = "openai/judge"\napi_base = "{provider.url}"\n{PRICES}')
    simgap("run")
    tasks = tasks_of(workspace)
    tasks[0]["assertions"] = ["The agent finds the parcel."]
    (workspace.benchmarks / "shop" / "tasks.json").write_text(json.dumps(tasks))
    provider.judge = lambda _: json.dumps({"verdict": "not_met", "reason": "It does not.", "evidence": []})
    ran = simgap("run")
    rows = query(workspace, "SELECT task_id, success FROM core.episodes WHERE simulator = 'stiff' AND success NOT NULL")
    assert rows == [{"task_id": tasks[0]["id"], "success": False}], ran
