"""Every command in the manual's fenced blocks is run, or is listed in `NOT_RUN` with the reason.

Each page or section has a test, which sets up what it takes as given. Models and downloads are mocks on loopback.
"""

import csv
import gzip
import json
import random
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

import simgap as api
from simgap.demo.files import study_text
from simgap.environment.pack import Pack
from simgap.environment.upstream.catalogue import TAU1
from simgap.simulation.simulate import simulate_batch
from simgap.study.secrets import load_secrets
from simgap.study.task_selection import load_selection
from simgap.study.workspace import Workspace
from tests.chats import AGENT, chat, terse
from tests.collecting import Browser
from tests.manual import NOT_RUN, PAGES, RUN_ELSEWHERE, Reader, blocks_in, lines_of, lines_to_type, steps_in, text_of
from tests.support import (
    PRICES,
    ROOT,
    ingest,
    leaving_out,
    log,
    query,
    quick_build,
    shared,
    stored,
    write_logs,
    write_study,
)
from tests.upstream import Files, publish, serving, write_checkout

FOLLOWED = set()


def follows(page):
    FOLLOWED.add(page)
    return pytest.mark.parametrize("reader", [page], indirect=True)


@pytest.fixture
def reader(request, simgap, provider, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    # No page's figures rest on these draws.
    monkeypatch.setattr("simgap.stats.power.STUDIES", 10)
    monkeypatch.setattr("simgap.stats.likeness.DRAWS", 10)
    with serving(tmp_path, monkeypatch):
        yield (reader := Reader(request.param, simgap, monkeypatch))
    assert reader.typed == lines_to_type(reader.page), "the test did not follow its page to the end"


@pytest.fixture
def quick_builds():
    """Without a build's checks and its report, which take half its time. The tutorial has both."""
    with leaving_out(comments=True):
        yield


@pytest.fixture
def empty_folder(reader, tmp_path, monkeypatch):
    (folder := tmp_path / "empty").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def retail_upstream(reader, pack, tmp_path, monkeypatch):
    """A download of tau1-retail gives the demo's pack, whose tasks the mock model can play."""
    return publish(tmp_path, TAU1, lambda root: write_checkout(root, pack), monkeypatch)


@pytest.fixture(scope="module")
def demo_home(tmp_path_factory):
    return tmp_path_factory.mktemp("manual")


@pytest.fixture
def demo(reader, simgap, quick_builds, demo_home, tmp_path, monkeypatch):
    """In a copy of what docs/demo.md makes, with fewer people, tasks and agents. Its first user makes it."""
    if not (made := demo_home / "simgap-demo").exists():
        small = (
            study_text().replace('tasks = "all"', "tasks = [0, 1, 2, 9, 10, 11]").replace("trials = 5", "trials = 1")
        )
        sizes = {"PEOPLE": 32, "EASIER": range(3), "HARDER": range(9, 12), "OTHER_AGENTS": {}, "PERSONA_TRIALS": 0}
        with monkeypatch.context() as patch:
            patch.chdir(demo_home)
            patch.setattr("tasks.demo.study_text", lambda: small.replace("fidelity_sample = 30", "fidelity_sample = 1"))
            for name, size in sizes.items():
                patch.setattr(f"simgap.demo.population.{name}", size)
            (first := Reader("docs/demo.md#run-the-demo", simgap, patch)).follow()
        (demo_home / "printed.json").write_text(json.dumps([first.typed, first.printed]))
    monkeypatch.chdir(folder := shutil.copytree(made, tmp_path / "simgap-demo"))
    return Workspace(folder)


def block(page, language):
    return next(text for kind, text in blocks_in(text_of(page)) if kind == language)


def test_every_page_with_a_command_has_a_test_and_every_listed_line_is_on_its_page():
    pages = [path.relative_to(ROOT).as_posix() for path in PAGES]
    followed = Counter((part.partition("#")[0], line) for part in FOLLOWED for line in lines_to_type(part))
    assert followed == Counter((page, line) for page in pages for line in lines_to_type(page))
    listed = [(page, line) for page, lines in NOT_RUN.items() for line in lines]
    assert [(page, line) for page, line in listed if line not in lines_of(page) or line.startswith("simgap")] == []
    elsewhere = Counter(page for page in pages for line in lines_of(page) if line.startswith(RUN_ELSEWHERE))
    assert elsewhere == {"README.md": 1, "docs/operations.md": 5}


def test_a_command_is_found_in_any_kind_of_block():
    blocks = {
        "bash": "# A comment.\none \\\n--flag && two   # Another.",
        "console": "$ three\nits output",
        "yaml": "steps:\n  - run: four\n  - uses: other",
        "ini": "ExecStart=/bin/five",
        "": "simgap six\nits output",
    }
    page = (
        "".join(f"```{language}\n{text}\n```\n" for language, text in blocks.items())
        + "- In a list:\n  ```sh\n  seven\n  ```"
    )
    found = {" ".join(step.line.split()): step.shown for step in steps_in(page)}
    assert list(found) == ["one --flag", "two", "three", "four", "five", "simgap six", "seven"]
    assert found["three"] == ["its output"]


@follows("docs/own-code.md#tutorial")
def test_the_tutorial_leads_from_a_new_pack_to_a_report_in_under_100_lines(reader, empty_folder):
    reader.follow()
    assert sum(len(text.splitlines()) for _, text in blocks_in(text_of(reader.page))) < 100
    assert api.mart("success", empty_folder).select("episodes", "successes", "is_synthetic").row(0) == (12, 8, True)
    assert ["extend", "days", "2", "1"] in [line.split() for line in reader.out("simgap sql").splitlines()]
    assert "extend_rental" in (empty_folder / "report" / "index.html").read_text(encoding="utf-8")


@follows("docs/packs.md#a-real-backend")
def test_a_newcomer_gets_from_a_live_pack_to_a_gate_that_catches_a_tenfold_refund(reader, empty_folder):
    reader.statuses["simgap compare"] = 1
    reader.follow()
    assert sum(len(text.splitlines()) for _, text in blocks_in(text_of(reader.page))) < 100
    assert api.mart("success", empty_folder).select("agent", "successes").sort("agent").rows() == [
        ("next", 0),
        ("today", 16),
    ]
    assert re.search(r"agent +The user said .*\$21 back.*amount is 210", reader.out("simgap sql"))


@follows("docs/results.md")
def test_a_newcomer_gets_results_from_a_file_and_real_ones_from_one_download(
    reader, quick_builds, empty_folder, retail_upstream, simgap, tmp_path, monkeypatch
):
    airline = Pack.open(shared("benchmarks", "tau1-airline"))
    root = publish(tmp_path, TAU1, lambda root: write_checkout(root, airline), monkeypatch)
    # These are upstream's own bytes, checked against the real pin.
    (root / "historical_trajectories").mkdir()
    real = gzip.decompress(shared("runs", "upstream-airline", "gpt-4o-airline.json.gz").read_bytes())
    (root / "historical_trajectories" / "gpt-4o-airline.json").write_bytes(real)

    def download_again():
        Files.seen.clear()
        assert "200 unchanged" in simgap("download", "gpt-4o-airline", "--no-build").out
        assert Files.seen == []

    def bring_people():
        write_logs(Path("people.jsonl"), [log(0, participant_id="P1")])
        Path("people.csv").write_text("participant_id,age\nP1,30\n")

    reader.before["simgap ingest results.json"] = lambda: shutil.copy(ROOT / "data/tau-results.json", "results.json")
    reader.before["simgap ingest people.jsonl"] = bring_people
    reader.before["python"] = download_again
    reader.follow()
    assert "of agent my-agent with simulator gpt-4o on tau1-retail" in reader.out("simgap ingest results.json")
    assert "42.0%, 27.3%, 22.0%, 20.0%" in reader.out("simgap download")

    # The page's "people" are trials 2 and 3 of the same simulator, so it must be within the noise floor.
    (row,) = query(workspace := Workspace(Path()), "FROM marts.calibration")
    assert (row["attribute"], row["group_name"], row["human_episodes"]) == ("all", "all", 100)
    assert row["ece"] == pytest.approx(0.140)
    assert row["ece_floor"] == pytest.approx(0.186, abs=0.005)
    assert row["p_value"] == pytest.approx(0.95, abs=0.02)
    hardest = query(workspace, "FROM marts.calibration_levels WHERE level = 0")[0]
    assert hardest["human_rate"] == pytest.approx(0.158, abs=0.001)
    assert hardest["expected_low"] <= hardest["human_rate"] <= hardest["expected_high"]
    assert "there is too little data" in reader.out("simgap ingest later.json")


@follows("docs/running.md")
def test_the_first_study_with_models_is_checked_priced_and_run(reader, quick_builds, empty_folder, retail_upstream):
    reader.follow()
    assert "6 of 6 episodes are missing" in reader.out("simgap run --dry-run")
    assert api.mart("success").select("agent", "simulator", "successes").row(0) == ("support", "plain", 6)


@follows("docs/chats.md#compare-a-simulator-with-your-customers")
def test_chats_become_tasks_that_a_simulator_plays(reader, quick_builds, workspace, provider):
    write_logs(workspace.root / "chats.jsonl", map(chat, range(12)))
    (workspace.root / "agent.py").write_text(AGENT)
    provider.user = lambda request: (
        "Good day! Could you find it, please?" if len(request["messages"]) < 3 else "###STOP###"
    )
    reader.follow()
    assert "A classifier tells mine from people" in reader.printed["simgap run"]


@follows("docs/tuning.md#test-next-turns")
def test_chats_with_no_agent_end_in_a_verdict_on_a_trained_simulator(reader, quick_builds, workspace, provider):
    write_logs(workspace.root / "chats.jsonl", map(chat, range(30)))
    provider.user = lambda request: terse(random.Random(str(request))) if "ft:" in request["model"] else "Good day!"
    reader.follow()
    assert "A classifier tells mine's next turns from people's" in reader.printed["simgap run --next-turn"]
    assert "Simulator trained:" in reader.out("simgap tune mine --test")


@follows("docs/chats.md#outcomes")
def test_chats_with_outcomes_give_a_verdict_on_a_simulator(reader, quick_builds, workspace, provider):
    meta = ({"topic": "parcels", "country": "Peru", "solved": at % 3 > 0} for at in range(24))
    logs = (chat(at) | {"created_at": "2026-03-01", "meta": one} for at, one in enumerate(meta))
    write_logs(workspace.root / "chats.jsonl", logs)
    (workspace.root / "agent.py").write_text(AGENT)

    def answer(request):
        if "Answer one question" in request["messages"][0]["content"]:
            return '{"verdict": "yes"}'
        return "Good day! Could you find my parcel?" if len(request["messages"]) < 3 else "###STOP###"

    provider.user = answer
    reader.follow()
    shown = reader.printed["simgap run"]
    assert "stand in for your customers on resolved" in shown and "corrected by 24 labels, from 100.0%" in shown
    assert query(workspace, block(reader.page, "sql"))[0]["mean"] == pytest.approx(2 / 3)


@follows("docs/chats.md#formats")
def test_the_example_logs_are_read_by_the_commands_beside_them(reader, quick_builds, workspace):
    Path("threads.jsonl").write_text(block(reader.page, "json"))
    Path("logs").mkdir()
    shutil.copy(ROOT / "tests" / "traces" / "inspect.eval", "logs")
    reader.follow()
    (thread,) = (one for one in stored(workspace) if one.benchmark == "shop")
    assert (thread.participant_id, [message.role for message in thread.messages]) == ("7", ["user", "assistant"])
    assert query(workspace, "FROM marts.success WHERE simulator = 'my-user' AND reward_trusted")


@follows("docs/privacy.md")
def test_a_chat_is_redacted_and_its_customer_erased(reader, quick_builds, workspace):
    Path("chats.csv").write_text(
        block("docs/chats.md#formats", "csv").replace("my lamp", "ORD-123456 for ana@example.org")
    )
    reader.follow()
    assert "where is [redacted] for [email]" in reader.out("simgap sql")
    assert stored(workspace) == []


@follows("docs/collecting.md")
def test_a_study_is_planned_served_and_completed(reader, simgap, workspace, provider):
    write_study(workspace, provider, agent=PRICES)
    logs = [log(task, task % 2, simulator="sim") for task in range(4)]
    ingest(workspace, write_logs(workspace.root / "logs", logs), agent="bot")
    quick_build(workspace)
    ended = []

    def take_part(address):
        person = Browser(f"{address}?token={load_secrets(workspace.secrets_file).link_token}")
        assert person.entry.history[0].status_code == 303
        # Behind --url, cookies are only for https.
        if not ended:
            ended.append(person.begin(age="55+").finish())

    def get_their_code():
        reader.values["C0DE1234"] = re.search(r"\w{5}-\w{5}", reader.printed["simgap codes"])[0]

    reader.visit, reader.before = take_part, {"simgap codes C0DE": get_their_code}
    reader.follow()
    assert len(load_selection(workspace.plan_file).tasks) == 4 and "C1A2B3C4" in json.dumps(ended)
    assert "Link: https://study.example.org/?token=" in reader.out("simgap collect --url")
    assert re.search(r"age: 55\+ +1 +0 +0 +40", reader.out("simgap status"))


@follows("docs/compare.md")
def test_two_agents_are_compared_by_hand_and_two_commits_in_ci(reader, quick_builds, workspace, provider):
    new = f'[agents.new]\nmodel = "openai/new"\napi_base = "{provider.url}"'
    write_study(workspace, provider, "tasks = [0, 1]\ntrials = 1", more=f"{new}\n[analysis]\nmargin = 0.9")
    both = workspace.study_file.read_text().replace("agents.bot", "agents.old")
    more_tasks = both.replace("[0, 1]", "[0, 1, 2]")
    shutil.copytree(workspace.benchmarks, "study/benchmarks")
    Path("study/study.toml").write_text(more_tasks.replace(new, "").replace("agents.old", "agents.ours"))
    workspace.study_file.write_text(both)
    simulate_batch(workspace, "main")
    quick_build(workspace)
    workspace.study_file.write_text(more_tasks)
    reader.values = {"$BASE": "first", "$GITHUB_SHA": "second"}
    reader.follow()
    assert "This ran 2 episodes" in reader.printed["simgap compare old new --run"]
    assert json.loads(reader.out("simgap -w study compare"))["gate"] == "pass"


@follows("docs/operations.md")
def test_past_nights_are_backfilled(reader, quick_builds, workspace, provider):
    write_study(workspace, provider, agent=PRICES, simulator=PRICES)
    for night in ("2026-03-01", "2026-03-31"):
        simulate_batch(workspace, night)
    newcomer = f'[simulators.newcomer]\nmodel = "openai/new"\napi_base = "{provider.url}"\n{PRICES}'
    write_study(workspace, provider, agent=PRICES, simulator=PRICES, more=newcomer)
    reader.follow()
    assert len(query(workspace, "FROM marts.history WHERE simulator = 'newcomer' AND complete")) == 2


@follows("docs/demo.md#run-the-demo")
def test_the_demo_makes_the_folder_that_the_guides_use(reader, demo, demo_home):
    reader.typed, reader.printed = json.loads((demo_home / "printed.json").read_text())
    assert "SYNTHETIC DATA" in reader.out("simgap demo") and demo.warehouse.exists()


@follows("data/README.md")
def test_the_example_files_fit_the_demo(reader, demo, monkeypatch):
    monkeypatch.chdir(demo.root.parent)
    Path("data").symlink_to(ROOT / "data")
    reader.follow()
    assert query(demo, "FROM core.episodes WHERE participant_id = 'synthetic-a' AND success IS NOT NULL")
    assert query(demo, "FROM marts.success WHERE simulator = 'example' AND is_synthetic")


@follows("docs/demo.md#read-the-results")
def test_the_report_is_written_and_the_viewer_opens_two_of_the_demos_episodes(reader, demo):
    reader.follow()
    assert (demo.report / "index.html").exists() and "&beside=" in reader.out("simgap view ")


@follows("docs/failures.md#find-the-source")
def test_failures_are_listed_judged_and_labelled(reader, demo):
    def fill_in():
        with Path("sample.csv").open(encoding="utf-8-sig", newline="") as file:
            rows = [row | {"source": "both"} for row in csv.DictReader(file)]
        with Path("sample.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])

    reader.before["simgap labels import"] = fill_in
    reader.follow()
    assert [line for line, out in reader.printed.items() if "No rows" in out] == []
    assert "labelled failures, and agreed on" in reader.out("simgap labels import")


@follows("docs/failures.md#catch-the-simulators-own-faults")
def test_faults_are_listed_and_an_episode_is_forked(reader, demo):
    (row,) = query(
        demo, "FROM core.episodes WHERE simulator = 'hasty' AND NOT success AND user_turns > 3 ORDER BY 1 LIMIT 1"
    )
    reader.values = {"EPISODE": row["episode_id"], "demo-agent": row["agent"]}
    reader.follow()
    assert "No rows" not in reader.out("simgap sql") and "of 5 forks pass" in reader.out("simgap fork")


@follows("docs/tuning.md#tune-a-simulator")
def test_the_demos_simulators_are_blended(reader, demo):
    reader.follow()
    assert (demo.tuned / "blend" / "simulator.toml").exists() and query(demo, "FROM marts.tuning WHERE split = 'test'")


@follows("docs/methods.md")
def test_a_study_is_planned_by_level(reader, demo):
    reader.follow()
    assert "A disparity of 10 points among 2 groups" in reader.out("simgap plan") and demo.plan_file.exists()


@follows("docs/warehouse.md")
def test_the_warehouse_is_queried_and_exported(reader, demo):
    reader.values["8f9018f58b"] = query(demo, "FROM core.episodes")[0]["episode_id"][:10]
    reader.follow()
    assert "demo-agent" in reader.out('simgap sql "FROM') and "Verdict: " in reader.out("simgap show")
    assert all(map(Path.exists, map(Path, ("marts/success.parquet", "shared.duckdb", "runs", "episodes.jsonl.gz"))))
