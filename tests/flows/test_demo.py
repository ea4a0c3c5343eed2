"""The demo as a newcomer runs it: no key, no Prefect server, and a folder with a tasks.py and flows/ of its own."""

import os
import re
import shutil
import sqlite3
import subprocess
import textwrap
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

from schemas.dictionary import published_tables
from simgap.scoring.attribution.flags import ERROR_TYPES
from simgap.stats.likeness import measures
from simgap.study.task_selection import load_selection
from simgap.study.workspace import Workspace
from simgap.tuning import steps
from simgap.tuning.mix import blended
from simgap.tuning.request import Request
from simgap.warehouse.marts.registry import MARTS
from tests.browsing import DESKTOP, drawn, follow_every_link, found, overflows, viewing, visit
from tests.manual import text_of
from tests.support import ROOT, SIMGAP, query

MAIN = "WHERE agent = 'demo-agent'"
# Loaded by every Python that the demo starts. It notes, and refuses, any use of the network.
GUARD = """
import os, sys
def guard(event, args):
    host = args[1][0] if event == "socket.connect" else args[0] if event == "socket.getaddrinfo" else None
    if host not in (None, "127.0.0.1", b"127.0.0.1", "localhost"):
        open(os.environ["OUTSIDE"], "a").write(f"{host}\\n")
        raise OSError("not loopback")
sys.addaudithook(guard)
open(os.environ["OUTSIDE"], "a").close()
"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder, site = tmp_path_factory.mktemp("demo"), tmp_path_factory.mktemp("site")
    (folder / "flows").mkdir()
    for theirs in ("tasks.py", "flows/__init__.py"):
        (folder / theirs).write_text("raise SystemExit('the wrong module')")
    (site / "sitecustomize.py").write_text(GUARD)
    environment = {name: os.environ[name] for name in ("PATH", "HOME", "AWS_EC2_METADATA_DISABLED")}
    environment |= {
        "PREFECT_HOME": str(folder / "prefect"),
        "PYTHONPATH": str(site),
        "OUTSIDE": str(folder / "outside"),
    }
    # CI names the command of a wheel that it installed on its own.
    installed = Path(os.getenv("INSTALLED_SIMGAP", SIMGAP)).parent
    ran = subprocess.run(
        ["make", "demo", f"--file={ROOT / 'Makefile'}", "--old-file=install", f"BIN={installed}"],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert ran.returncode == 0, ran.stderr
    return Workspace(folder / "simgap-demo"), ran


def test_it_ends_with_the_answer_and_prints_no_log(demo):
    _, ran = demo
    for part in (
        "SYNTHETIC DATA",
        "Do not rely on mirror yet: it is neither proven nor ruled out. Do not use careful or hasty.",
        "Fares worst: dialect Nimbus",
    ):
        assert part in ran.stdout
    # The first line is make's. A long line is counted as a terminal of 80 columns would wrap it.
    lines = ran.stdout.splitlines()[1:]
    assert sum(len(textwrap.wrap(line, 80)) or 1 for line in lines) <= 40
    assert sum(line.startswith("Next") for line in lines) == sum(line.startswith("──") for line in lines) == 1
    # Any step that lasts reports its progress, and which ones do depends on the machine.
    assert [
        line for line in ran.stderr.splitlines() if not re.fullmatch(r"\w+ing[ a-z]*: [\d,]+( of [\d,]+)?", line)
    ] == []


def test_the_readme_shows_what_it_prints(demo):
    excerpt = re.search(r"```text\n(Agent demo-agent.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert [line for line in excerpt.splitlines() if line not in demo[1].stdout] == []


def test_the_cookbooks_queries_return_rows(demo):
    queries = re.findall(r"```sql\n(.*?)```", text_of("docs/warehouse.md#cookbook"), re.DOTALL)
    assert len(queries) >= 12
    assert [sql for sql in queries if not query(demo[0], sql)] == []


def test_the_python_examples_run_and_give_the_warehouses_own_figures(demo, tmp_path, monkeypatch):
    (tmp_path / "simgap-demo").symlink_to(demo[0].root)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text_of("docs/warehouse.md#python"), re.DOTALL)), names)
    for name, figures in (("calibration", ("ece", "p_value_raw", "gap_ci_low")), ("corrected_success", ("ci_low",))):
        published, ours = names["simgap"].mart(name, "simgap-demo").filter(agent="demo-agent"), names["marts"][name]
        assert ours.schema == published.schema
        assert_frame_equal(*(frame.filter(attribute="dialect").select(figures) for frame in (ours, published)))


def test_the_report_draws_every_page_on_a_phone_and_blames_whom_its_chart_blames(demo, page):
    page.goto((file := demo[0].report / "index.html").as_uri())
    assert "SYNTHETIC" in drawn(page).inner_text("#banner") and file.stat().st_size < 15e6
    for title in ("Success and cost", "Against people", "For whom", "Why it fails", "How users write", "Other agents"):
        charts = visit(page, title).locator("figure:has(.chart)").all()
        assert charts and not overflows(page), title
        for chart in charts:
            assert chart.locator(".role-mark.mark-symbol path").count() > 1, title
            assert "marts." in chart.locator("figcaption").inner_text()

    visit(page, "Why it fails").select_option("#simulator", "hasty")
    agent, user = map(
        int, re.search(r"with hasty: the agent \((\d+)\), the user \((\d+)", page.inner_text("main")).groups()
    )
    drawn(page).click("path[aria-label^='user, hasty']")
    assert found(page) == user > agent
    visit(page, "Success and cost").select_option("#agent", "agent-95")
    # The judge saw a few of its episodes, which is no ground for a share.
    assert re.search(r"\d of \d judged\s+too few", page.inner_text("#scorecard")) and page.problems == []


def test_every_findings_link_lists_its_own_count_in_the_report_and_in_the_viewer(demo, page):
    page.set_viewport_size(DESKTOP)
    with viewing(demo[0]) as served:
        for address in ((demo[0].report / "index.html").as_uri(), served):
            page.goto(address)
            assert follow_every_link(page, demo[0]) > 100


def test_nothing_calls_home(demo):
    assert (demo[0].root.parent / "outside").read_text() == ""


def test_the_planted_gaps_lie_in_their_intervals_and_only_real_ones_are_reported(demo):
    rows = {row["simulator"]: row for row in query(demo[0], f"FROM marts.calibration {MAIN} AND attribute = 'all'")}
    for simulator, gap in (("careful", 0.33), ("hasty", -0.23), ("mirror", 0)):
        assert rows[simulator]["gap_ci_low"] < gap < rows[simulator]["gap_ci_high"]
        assert (rows[simulator]["verdict"] == "cannot_stand_in") == bool(gap)
    for mart in ("disparities", "disparity_tests"):
        found = query(demo[0], f"SELECT group_name FROM marts.{mart} WHERE p_value_study < 0.05")
        assert {row["group_name"].split()[0] for row in found} == {"Nimbus"}
    assert query(demo[0], "FROM marts.disparities WHERE group_name = 'Reedland'")[0]["success_rate"] is None


def test_the_planted_trend_personas_and_true_rate_are_found(demo):
    (trend,) = query(demo[0], "FROM marts.capability_trends WHERE simulator = 'careful' AND attribute = 'all'")
    assert trend["rho"] < 0 and trend["p_value"] < 0.05
    assert query(demo[0], f"FROM marts.persona_disparities {MAIN}")[0]["verdict"] == "differs"
    corrected = query(demo[0], f"FROM marts.corrected_success {MAIN} AND attribute = 'all' AND all_tasks = 24")
    assert sorted(row["simulator"] for row in corrected) == ["careful", "hasty", "mirror"]
    for row in corrected:
        # Around the true 50%, and far from what careful and hasty score uncorrected.
        assert 0.4 < row["ci_low"] < 0.5 < row["ci_high"] < 0.65


def test_a_plan_is_balanced_repeatable_and_never_replaced_unasked(demo, simgap):
    def plan(*flags):
        ran = simgap(
            "-w", demo[0].root, "plan", "--design", "levels", "--simulator", "mirror", "--per-level", "2", *flags
        )
        assert ran.status == 0, ran.err
        return ran.out

    printed = plan("--gap", "5", "--disparity", "30", "--tasks-each", "4")
    assert "Set tasks_each = 4 under [collect]" in printed
    assert "5 points: no number of participants" in printed
    assert re.search(r"30 points among 2 groups: [12]\d in each group", printed)
    saved = load_selection(demo[0].plan_file)
    assert max(Counter(saved.levels[task] for task in saved.tasks).values()) == 2
    printed = plan("--seed", "1", "--gap", "5", "--disparity", "30")
    assert "was kept" in printed and "at 2 tasks each" in printed
    assert load_selection(demo[0].plan_file) == saved


def test_failures_are_of_every_type_and_the_hasty_simulator_is_blamed_for_its_own(demo):
    types = query(demo[0], f"FROM marts.error_types {MAIN} AND user_kind = 'human' AND attribute = 'all'")
    assert {row["error_type"] for row in types if 0 < row["flagged"] < row["episodes"]} >= set(ERROR_TYPES)
    shares = {
        row["simulator"]: row["share"]
        for row in query(
            demo[0], "FROM marts.error_sources WHERE agent = 'demo-agent' AND source = 'user' AND attribute = 'all'"
        )
    }
    assert shares["hasty"] > 0.5 > shares[None] > shares["careful"]


def test_every_mart_that_it_can_fill_is_filled_and_marked_synthetic(demo):
    names = [name for table in published_tables() if (name := table.qualified_name()).startswith("marts.")]
    marts = {name: query(demo[0], f"FROM {name}") for name in names}
    # The demo tunes nothing, and has no chats or outcomes.
    empty = {"tuning", "outcomes", "outcome_calibration", "outcome_history", "goal_pursuit"}
    empty = {f"marts.{name}" for name in (*empty, "next_turn", "next_turn_habits", "next_turn_leaving")}
    assert {name for name, rows in marts.items() if not rows} == empty
    assert [name for name, rows in marts.items() if not all(row["is_synthetic"] for row in rows)] == []


def test_prefect_recorded_every_flow_stage_and_artifact(demo):
    with closing(sqlite3.connect(demo[0].root.parent / "prefect" / "prefect.db")) as db:
        states = Counter(state for (state,) in db.execute("SELECT state_type FROM task_run"))
        assert states.keys() == {"COMPLETED"} and states.total() > len(MARTS)
        assert {key for (key,) in db.execute("SELECT key FROM artifact")} == {"simgap-summary", "simgap-run"}


def test_the_warehouse_is_in_the_format_that_duckdb_1_reads(demo):
    (row,) = query(demo[0], "SELECT tags FROM duckdb_databases() WHERE database_name = 'warehouse'")
    assert row["tags"]["storage_version"].startswith("v1.0.0")


def test_a_blend_of_careful_and_hasty_is_closer_to_the_test_people_than_either(demo, tmp_path):
    workspace = Workspace(shutil.copytree(demo[0].root, tmp_path / "copy"))
    asked = Request(["careful", "hasty"], "blend", "mix")
    weights, evidence = steps.choose(workspace, asked).chosen["mix"], steps.prepare(workspace, asked).evidence
    members = {name: evidence.sample(evidence.simulated(name)) for name in asked.simulators}
    people = evidence.sample(evidence.people.filter(split="test"))
    blend, *alone = (measures(people, one)["absolute_gap"] for one in (blended(members, weights), *members.values()))
    assert blend < min(alone) / 2
