"""Judge, surveys and labels, from command to mart."""

import csv
import json

from tests.provider import perfect
from tests.support import PRICES, log, query, write_logs, write_study


def judge_table(provider, more=""):
    return f'[judge]\nmodel = "openai/judge"\napi_base = "{provider.url}"\n{PRICES}\n{more}'


def test_a_run_surveys_its_users_and_has_assertions_judged_and_no_verdict_is_never_a_pass(
    simgap, workspace, provider, tau2
):
    def user(request):
        asked = "survey" in request["messages"][-1]["content"]
        return '```json\n{"task_success": "yes", "reuse": "never"}\n```' if asked else perfect(request)

    provider.user, provider.judge = user, lambda _: "It holds, I think."
    more = judge_table(provider, 'rules_on = ["assertions"]')
    write_study(workspace, provider, 'tasks = ["0", "1"]\ntrials = 1', simulator="survey = true", more=more)
    assert "1 void replies" in simgap("run").out
    verdicts = "SELECT success FROM core.episodes ORDER BY task_id"
    assert query(workspace, verdicts) == [{"success": True}, {"success": None}]
    answers = query(workspace, "SELECT DISTINCT question_id, answer FROM core.surveys WHERE answer IS NOT NULL")
    assert answers == [{"question_id": "task_success", "answer": "Yes - Task completed"}]

    provider.judge = lambda _: json.dumps({"verdict": "met", "reason": "It is polite."})
    assert "1 assertions" in simgap("judge", "--dry-run", "--retry-void").out
    assert simgap("judge", "--retry-void").status == 0
    assert query(workspace, verdicts) == [{"success": True}] * 2
    (cost,) = query(workspace, "SELECT calls, cost, wasted_cost FROM marts.cost WHERE role = 'judge'")
    assert (cost["calls"], round(cost["cost"], 6), round(cost["wasted_cost"], 6)) == (2, 0.04, 0.02)


def test_the_judge_overrides_the_rules_and_labels_override_both_and_measure_them(simgap, workspace, provider, tmp_path):
    write_study(workspace, provider, more=judge_table(provider, 'rules_on = ["sources"]'))
    # The simulator fails three easy tasks too, where no person does, so those cannot be matched.
    logs = [log(task, False, participant_id=f"=P{task}") for task in (0, 1, 2)]
    logs += [
        log(task, task > 3 and trial > 0, simulator="sim", trial=trial)
        for task in (0, 1, 4, 5, 6)
        for trial in range(2)
    ]
    logs[0]["messages"][0]["content"] = "=cmd|' /C calc'!A0"
    simgap("ingest", write_logs(tmp_path / "logs.jsonl", logs), "--agent", "bot")
    assert provider.requests == []

    assert "Wrote 6 failures" in simgap("labels", "export", "sample.csv").out
    text = (workspace.root / "sample.csv").read_text(encoding="utf-8-sig")
    sample = list(csv.DictReader(text.splitlines(keepends=True)))
    assert (
        "sim" not in text
        and "=P" not in text
        and not any(cell.startswith("=") for row in sample for cell in row.values())
    )
    assert simgap("judge").status == 0
    (tmp_path / "bad.csv").write_text(f"episode_id,source\n{sample[0]['episode_id']},user\nep-0,agent\n")
    assert "line 3: there is no episode" in simgap("labels", "import", tmp_path / "bad.csv").err
    (tmp_path / "done.csv").write_text(
        "Episode ID;Source;Turns\n" + "".join(f"{row['episode_id']}; User ;1\n" for row in sample)
    )
    assert "labelled failures, and agreed on 100.0%" in simgap("labels", "import", tmp_path / "done.csv").out

    origins = query(
        workspace,
        "SELECT user_kind, source_origin, count(*) FROM core.episodes WHERE NOT success GROUP BY ALL ORDER BY ALL",
    )
    assert [tuple(row.values()) for row in origins] == [
        ("human", "labels", 3),
        ("simulated", "judge", 4),
        ("simulated", "labels", 3),
    ]
    (confusion,) = query(workspace, "FROM marts.label_confusion WHERE layer = 'rules' AND user_kind = 'all'")
    assert (confusion["label"], confusion["source"], confusion["episodes"]) == ("user", "undetermined", 6)
    (uneven,) = query(workspace, "FROM marts.error_sources WHERE simulator = 'sim' AND source = 'user'")
    assert uneven["difference"] is None and "one side" in uneven["reason"]
    assert "Source: user, by the labels" in simgap("show", sample[0]["episode_id"]).out
