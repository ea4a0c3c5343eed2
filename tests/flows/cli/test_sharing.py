"""The report and the exports: what is shown stays text, and what is shared holds nothing of a person."""

import csv
import json

import duckdb
import polars as pl
import pytest

from simgap.demo.files import write_pack
from simgap.report import page as report_page
from simgap.warehouse.export import export_marts
from tests.browsing import drawn, visit
from tests.support import log, query, write_logs

NASTY = "=</script><img src=//example.com/x onerror=alert(1)>{{7*7}}\"'\\\x1b[31m"
SHOWN = NASTY.replace("\x1b", "\\x1b")
SECRET = "my private words"


@pytest.fixture
def study(simgap, workspace, tmp_path):
    logs = [
        log(task, task % 2, simulator=NASTY, batch=batch, trial=trial)
        for task in range(6)
        for trial, batch in enumerate(("a", "b" + NASTY))
    ]
    for one in logs:
        one["messages"][0]["content"] = f"Yes {NASTY}"
    people = [log((n + task) % 6, n % 3, participant_id=f"person-{n}") for n in range(21) for task in range(3)]
    for one in people:
        one["messages"][0]["content"] = f"Yes, {SECRET}"
    with (table := tmp_path / "people.csv").open("w", newline="") as file:
        groups = [NASTY] * 10 + ["constructor"] * 10 + ["only-me"]
        csv.writer(file).writerows(
            [("participant_id", "dialect", "age"), *((f"person-{n}", g, 20 + n % 2 * 40) for n, g in enumerate(groups))]
        )
    ran = simgap(
        "ingest", write_logs(tmp_path / "logs.jsonl", logs + people), "--agent", "__proto__", "--participants", table
    )
    assert ran.status == 0 and "\x1b" not in ran.out
    return workspace


def test_markup_and_escapes_show_as_text_and_people_are_left_out_unless_asked_for(study, simgap, page):
    report = study.report / "index.html"
    assert not any(words in report.read_text() for words in (SECRET, "person-1", "only-me"))
    page.goto(report.as_uri())
    assert SHOWN[:11] in drawn(page).text_content("#lead") and SHOWN[:11] in page.text_content(".cards")
    for title, place in (("Success and cost", "table"), ("For whom", "svg"), ("Night by night", "figure")):
        assert SHOWN[:11] in visit(page, title).text_content(f"main {place}"), title
        assert page.locator(".chart").count() == page.locator(".chart svg").count() > 0
        assert page.locator("img").count() == 0
    visit(page, "Episodes").click(".results li a")
    assert SHOWN in page.text_content(".turn.user") and SHOWN[:11] in page.text_content("#simulator")
    assert (page.locator("img").count(), page.problems) == (0, [])

    shown = simgap("show", query(study, "FROM core.episodes WHERE simulator IS NOT NULL")[0]["episode_id"]).out
    assert SHOWN in shown and "\x1b" not in shown
    assert simgap("report", "--include-people", "--no-open").status == 0
    assert SECRET in (study.report / "with-people.html").read_text() and SECRET not in report.read_text()


def test_exports_keep_figures_and_verdicts_and_the_shared_ones_nothing_of_a_person(
    study, simgap, monkeypatch, tmp_path
):
    assert simgap("export", "shared.duckdb").status == 0
    with duckdb.connect(study.root / "shared.duckdb", read_only=True) as db:
        tables = db.execute("SELECT schema_name || '.' || table_name, comment FROM duckdb_tables()").fetchall()
        everything = str([db.table(name).fetchall() for name, _ in tables])
        assert all(comment for _, comment in tables) and db.table("core.episodes").shape[0] == 12
        assert db.table("marts.success").shape[0] == 2
    theirs = [row["episode_id"] for row in query(study, "FROM core.episodes WHERE user_kind = 'human'")]
    assert not any(words in everything for words in (SECRET, "person-1", "only-me", *theirs))
    assert "already there" in simgap("export", "shared.duckdb").err

    for suffix in ("csv", "parquet"):
        export_marts(study, tmp_path / suffix, suffix)
    assert pl.read_parquet(tmp_path / "parquet" / "success.parquet").to_dicts() == query(study, "FROM marts.success")
    with (tmp_path / "csv" / "calibration.csv").open(newline="") as file:
        row = next(csv.DictReader(file))
    assert (row["simulator"], float(row["signed_gap"]) < 0) == ("'" + NASTY, True)

    # Too little room for the study, but the page is still made, and says so.
    monkeypatch.setattr(report_page, "FIGURES", 12_000)
    most = 18_000 + len(report_page.empty_page("").encode())
    monkeypatch.setattr(report_page, "MOST_BYTES", most)
    small = report_page.render(study.warehouse, "")
    assert '"whole":false' in small and len(small.encode()) <= most

    assert simgap("export", tmp_path / "runs", "--format", "tau-bench").status == 0
    files = sorted((tmp_path / "runs").rglob("*.json"))
    rewards = sum(record["reward"] for path in files for record in json.loads(path.read_text()))
    assert (len(files), rewards) == (3, len(query(study, "FROM core.episodes WHERE success")))
    write_pack(tmp_path / "again" / "benchmarks" / "demo-retail")
    assert simgap("-w", tmp_path / "again", "ingest", tmp_path / "runs").status == 0
    agreed = simgap(
        "-w", tmp_path / "again", "sql", "SELECT bool_and(reward_agrees) AS all FROM core.episodes", "--format", "json"
    )
    assert json.loads(agreed.out) == [{"all": True}]
