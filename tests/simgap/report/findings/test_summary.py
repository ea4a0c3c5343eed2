"""A finding is chosen once, and the terminal, the report and the webhook only draw it."""

import re

from simgap.report.findings.alerts import batch_flags, send_flags
from simgap.report.findings.markdown import outline
from simgap.report.findings.summary import summarise
from simgap.report.writing import write_report
from tests.browsing import drawn, follow_every_link, visit
from tests.support import build_and_show, ingest, log, query, write_logs, write_study


def report_text(workspace, page):
    """Of all its pages, from the first."""
    page.goto((workspace.report / "index.html").as_uri())
    titles = drawn(page).locator("#pages a").all_inner_texts()
    text = "".join(visit(page, title).text_content("main") for title in titles)
    assert page.problems == []
    return text


def test_the_terminal_the_report_and_the_webhook_show_the_same_findings(workspace, provider, page, tmp_path):
    write_study(workspace, provider, top="", more=f'[alerts]\nwebhook = "{provider.url}/hook"')
    logs = [log(task, task % 2, participant_id=f"p{n}") for task in range(24) for n in range(2)]
    for day in (1, 2, 3):
        logs += [log(task, day < 3, simulator="sim", batch=f"2030-01-0{day}", trial=day) for task in range(24)]
    ingest(workspace, write_logs(tmp_path / "logs", logs), agent="bot")
    build_and_show(workspace, report=True)
    findings = summarise(workspace.warehouse)
    # The build hands its findings to the report, and `simgap report` works them out from the warehouse.
    by_build = (workspace.report / "index.html").read_bytes()
    assert write_report(workspace).read_bytes() == by_build
    (flag,) = flags = batch_flags(workspace, findings, "2030-01-03")
    assert (
        flag.text
        == "bot with sim on demo-retail (synthetic), batch 2030-01-03: success moved -100.0 points from 100.0%."
    )

    terminal, report = [part for _, part in outline(findings + flags)], report_text(workspace, page)
    sentences = [finding for finding in findings + flags if finding.in_terminal and not finding.table]
    assert {finding.kind for finding in sentences} >= {"calibration", "decision", "warning", "shift"}
    for finding in sentences:
        assert any(finding.text in str(part) for part in terminal), finding
        # The terminal names an example, and the report links to it.
        for sentence in (finding.claim, *finding.caveats):
            assert re.sub(r"`| \(simgap show \w+\)", "", sentence) in report
    (verdict,) = (finding for finding in findings if finding.kind == "calibration" and finding.next_step)
    assert terminal[-1].startswith("Next: `simgap retract`") and verdict.next_step.replace("`", "") in report
    assert follow_every_link(visit(page, "Overview"), workspace)

    assert send_flags(workspace, flags) is None
    (posted,) = provider.requests
    assert posted["text"] == f"simgap: {flag.text}"
    (sent,) = posted["flags"]
    released = {"kind": "shift", "batch": "2030-01-03", "benchmark": "demo-retail", "agent": "bot", "simulator": "sim"}
    assert sent.items() >= (released | {"text": flag.text, "next_step": flag.next_step}).items()
    assert sent["numbers"]["shift"] == -1
    failed = query(workspace, "FROM core.episodes WHERE batch = '2030-01-03' AND NOT success")
    assert set() < set(sent["examples"]) < {row["episode_id"] for row in failed}


def test_every_agent_with_unreliable_figures_is_warned_of_first_however_many_there_are(workspace, page, tmp_path):
    for agent, tasks in zip("abcde", (9, 8, 7, 6, 5), strict=True):
        logs = [log(task, agent not in "ce", participant_id=agent) for task in range(tasks)]
        ingest(workspace, write_logs(tmp_path / agent, logs), agent=agent)
    out = build_and_show(workspace, report=True)
    page.goto((workspace.report / "index.html").as_uri())
    assert out.count("Do not rely") == 2
    for agent, episodes in (("c", 7), ("e", 5)):
        warning = f"Do not rely on the figures with people: {episodes} episodes"
        assert out.index(f"Agent {agent} on demo-retail\n{warning}") < out.index("more agents met")
        drawn(page).select_option("#agent", agent)
        assert warning in page.inner_text("#warnings") and page.locator(".card.bad").count() == 1


def test_upstreams_rate_is_shown_where_it_differs_and_no_scored_episode_is_no_rate(workspace, page, tmp_path):
    logs = [log(task, task < 3, simulator=name) for task in range(4) for name in ("clean", "flaky")]
    logs += [log(4, False, simulator=name, status="error") for name in ("flaky", "dead")]
    ingest(workspace, write_logs(tmp_path / "logs", logs), agent="bot")
    out = build_and_show(workspace, report=True)
    for shown in (out, report := report_text(workspace, page)):
        assert "flaky: τ-bench itself would report 60.0%" in shown and "The 75.0% here leaves them out" in shown
    (line,) = (line for line in out.splitlines() if line.startswith("dead "))
    assert line.split() == ["dead", "0", "1", "–", "–"] and out.count("τ-bench itself") == 1
    assert "With dead: no episode is scored" in report
    assert "%" not in visit(page, "Success and cost").inner_text("#scorecard tr:has-text('dead')")
