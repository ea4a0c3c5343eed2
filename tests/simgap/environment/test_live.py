"""Live packs, on real SQLite databases and a real HTTP service."""

import signal
import sqlite3
import sys
from itertools import accumulate

import httpx
import pytest
from fastapi import FastAPI

from simgap.errors import InputError
from simgap.ingest.packs import add_pack, write_new_pack
from simgap.simulation.simulate import simulate_batch
from tests.collecting import Browser, serving, write_plan
from tests.dask_cluster import dask_cluster
from tests.live_packs import Shop
from tests.support import PRICES, ingest, process, query, quick_build, served, stored
from tests.waiting import wait_for

ONE = 'tasks = ["refund-1"]\ntrials = 1'


@pytest.fixture
def shop(workspace):
    shop = Shop(workspace).add()
    assert shop.counts() == {"open": 8, "close": 8, "refund": 8, "snapshot": 16}
    return shop


def rows(workspace, sql):
    return [tuple(row.values()) for row in query(workspace, sql)]


def most_open(events):
    return max(accumulate((event == "open") - (event == "close") for event in events))


def test_each_call_runs_once_and_nothing_but_a_conversation_opens_a_backend(workspace, shop, simgap, quick_builds):
    shop.study("good", "by_calls", "tenfold").add()
    assert simulate_batch(workspace, "main").tally.scored == 24
    assert shop.counts() == dict.fromkeys(("open", "close", "refund", "snapshot"), 24)
    quick_build(workspace, gate=True, report=True)
    assert rows(workspace, "SELECT agent, successes FROM marts.success ORDER BY 1") == [
        ("by_calls", 8),
        ("good", 8),
        ("tenfold", 0),
    ]
    failure = "FROM core.episodes JOIN core.{} USING (episode_id) WHERE task_id = 'refund-1'"
    assert rows(
        workspace, f"SELECT argument_error, error_source, path, expected, actual {failure.format('state_differences')}"
    ) == [(True, "agent", "refunded", "21.0", "210.0")]
    # 21 of 400 is no breach. The rule would see one in 150 too, if it were asked after the write.
    breaches = "SELECT task_id FROM core.policy_violations JOIN core.episodes USING (episode_id) ORDER BY 1"
    assert rows(workspace, breaches) == [("refund-1",), ("refund-4",), ("refund-6",)]
    ((failed,),) = rows(workspace, "SELECT min(episode_id) FROM core.episodes WHERE NOT success")
    for words in (["build", "--full"], ["show", failed], ["status"], ["run", "--dry-run"], ["benchmark", "check"]):
        assert simgap(*words).status == 0
    assert shop.events() == []


def test_an_export_of_live_episodes_keeps_their_verdicts(workspace, shop, simgap, tmp_path_factory):
    simulate_batch(shop.study("good", "tenfold", top=ONE).workspace, "main")
    assert simgap("export", "episodes.jsonl").status == 0
    other = type(workspace)(tmp_path_factory.mktemp("other"))
    add_pack(other, shop.folder, allow_code=True)
    ingest(other, workspace.root / "episodes.jsonl")
    quick_build(other)
    assert rows(other, "SELECT agent, success FROM core.episodes ORDER BY 1") == [("good", True), ("tenfold", False)]


def test_32_conversations_at_once_share_no_state(workspace, shop):
    assert simulate_batch(shop.study("together", top="trials = 4").workspace, "main").tally.scored == 32
    assert most_open(shop.events()) == 32
    assert [one.end_state.differing for one in stored(workspace)] == [()] * 32


def test_a_shared_system_is_open_for_one_conversation_at_a_time(workspace, shop):
    assert simulate_batch(shop.study("good", more="[backend]\nconcurrency = 1").workspace, "main").tally.scored == 8
    assert most_open(shop.events()) == 1


def test_a_backend_that_keeps_failing_stops_the_run_and_is_nobodys_failure(workspace, shop):
    shop.study("good", top="trials = 9\nconcurrency = 2").log.with_suffix(".log.down").touch()
    tally = simulate_batch(workspace, "main").tally
    assert "no database" in tally.failure
    assert {(one.status, one.reason) for one in stored(workspace)} == {("error", "backend_error")}
    assert len(stored(workspace)) < 20


def test_a_backend_is_closed_after_its_agent_or_its_tool_hangs(workspace, shop):
    simulate_batch(shop.study("hangs", top=ONE, each="timeout = 0.3").workspace, "main")
    shop.study("by_calls", top=ONE, more="[backend]\ntimeout = 0.3").log.with_suffix(".log.slow").touch()
    simulate_batch(workspace, "main")
    assert shop.events() == ["open", "refund", "close"] * 2
    assert sorted(one.reason for one in stored(workspace)) == ["agent_timeout", "backend_error"]


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_after_a_signal_no_half_run_backend_is_graded(workspace, shop, how):
    shop.study("hangs", "good", top=ONE)
    script = "from simgap.simulation import dispatcher, simulate; dispatcher.GRACE_AFTER_SIGNAL = 0.5\n"
    script += "from simgap.study.workspace import Workspace; import pathlib\n"
    with process(
        sys.executable, "-c", f"{script}simulate.simulate_batch(Workspace(pathlib.Path()), 'main')", cwd=workspace.root
    ) as run:
        wait_for(lambda: shop.log.exists() and shop.log.read_text().count("refund") == 2 and stored(workspace))
        run.send_signal(how)
        run.wait(20)
    assert shop.counts()["close"] == (2 if how == signal.SIGINT else 1)
    assert [one.agent for one in stored(workspace)] == ["good"]
    workspace.study_file.write_text(workspace.study_file.read_text().replace("py:hangs", "py:good"))
    assert simulate_batch(workspace, "main").tally.scored == 1
    assert [one.end_state.differing for one in stored(workspace)] == [(), ()]


def test_an_agent_that_reports_no_calls_gets_a_verdict_and_no_made_up_cause(workspace, shop):
    simulate_batch(shop.study("silent").workspace, "main")
    quick_build(workspace)
    assert rows(workspace, "SELECT task_id, missing_action, error_source FROM core.episodes WHERE NOT success") == [
        ("refund-1", False, "undetermined")
    ]
    assert rows(workspace, "SELECT expected, actual FROM core.state_differences") == [("21.0", "22.0")]
    assert rows(workspace, "FROM marts.data_quality WHERE check_name IN ('no_tool_calls', 'hangs_up')") == []


ASYNC = """
import asyncio
import simgap

@simgap.backend
async def ledger(task):
    queue, refunds = asyncio.Queue(), []
    async def book():
        while True:
            refunds.append(await queue.get())
            queue.task_done()
    async with asyncio.TaskGroup() as group:
        clerk = group.create_task(book())
        yield queue, refunds
        clerk.cancel()

@simgap.tool(writes=True)
async def refund(ledger, order_id: str, amount: float):
    await ledger[0].put(amount)

@simgap.check
async def refunded(ledger, order_id: str, amount: float):
    await ledger[0].join()
    return ledger[1] == [amount]
"""


def test_an_async_backend_with_only_checks_is_graded_by_them(workspace):
    (shop := Shop(workspace)).folder.joinpath("domain.py").write_text(ASYNC)
    with pytest.raises(InputError, match="task refund-2: nothing would show that its writes were made"):
        shop.add()
    simulate_batch(shop.edit_tasks(lambda tasks: tasks[:1]).add().study("good", "tenfold").workspace, "main")
    quick_build(workspace, gate=True)
    assert rows(workspace, "SELECT agent, success, state_match, argument_error FROM core.episodes ORDER BY 1") == [
        ("good", True, None, False),
        ("tenfold", False, None, True),
    ]


def test_a_snapshot_that_differs_each_time_is_warned_of(workspace, simgap):
    varying = "import uuid\n@simgap.snapshot\ndef state(db):\n    return _state(db) | {'id': str(uuid.uuid4())}"
    Shop(workspace, varying).study("good", top=ONE)
    assert "If that differs each time" in simgap("benchmark", "add", "shop", "--allow-code").out
    simulate_batch(workspace, "main")
    quick_build(workspace)
    assert rows(workspace, "SELECT affected FROM marts.data_quality WHERE check_name = 'snapshot_varies'") == [(1,)]


def test_a_pack_that_is_not_live_and_writes_elsewhere_is_stopped_after_one_ground_truth(workspace, tmp_path, simgap):
    write_new_pack(folder := tmp_path / "hire")
    (real := sqlite3.connect(tmp_path / "real.db", isolation_level=None)).execute("CREATE TABLE writes (days)")
    code = (folder / "domain.py").read_text()
    write = (
        f"sqlite3.connect({str(tmp_path / 'real.db')!r}, isolation_level=None).execute('INSERT INTO writes VALUES (1)')"
    )
    (folder / "domain.py").write_text(
        code.replace("import simgap", "import simgap, sqlite3").replace('rental["days"] += days', write)
    )
    ran = simgap("benchmark", "add", folder, "--allow-code")
    assert ran.status == 2 and "@simgap.backend" in ran.err
    assert real.execute("SELECT count(*) FROM writes").fetchone() == (1,)


@pytest.mark.parametrize("is_live", [True, False])
def test_a_pack_that_an_idle_agent_passes_throughout_is_refused(workspace, tmp_path, is_live):
    write_new_pack(folder := tmp_path / "pack", is_live)
    (folder / "tasks.json").write_text(
        '[{"id": "a", "instruction": "Say hello.", "actions": [], "data": {"orders": {}}}]'
    )
    with pytest.raises(InputError, match="does nothing passes every task"):
        add_pack(workspace, folder, allow_code=True)


OVER_HTTP = """
import httpx, simgap
http = httpx.Client(trust_env=False)

@simgap.backend
def tenant(task):
    address = URL + http.post(URL, json=task.data).json()
    yield {"url": address}
    http.delete(address)

@simgap.tool(writes=True)
def refund(tenant, order_id: str, amount: float):
    return http.post(tenant["url"], json={"order_id": order_id, "amount": amount}).json()

@simgap.snapshot
def state(tenant):
    return {"refunds": http.get(tenant["url"]).json()}
"""
AGENT = """
import json, re, httpx
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
http = httpx.Client(trust_env=False)

class Agent(BaseHTTPRequestHandler):
    def do_POST(self):
        given = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        order, dollars = re.search(r"(A\\d+).*?(\\d+)", given["messages"][-1]["content"]).groups()
        arguments = {"order_id": order, "amount": int(dollars) * (10 if self.path == "/tenfold" else 1)}
        result = http.post(given["context"]["backend"]["url"], json=arguments).json()
        reply = {"tool_calls": [{"name": "refund", "arguments": arguments, "result": result}]}
        if self.path == "/good":
            call = {"id": "c", "function": {"name": "refund", "arguments": json.dumps(arguments)}}
            reply = {"messages": [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": result}]}
        self.send_response(502 if self.path == "/drops" else 200)
        self.end_headers()
        self.wfile.write(json.dumps(reply | {"content": "Done."}).encode())

    def log_message(self, *_):
        pass

server = ThreadingHTTPServer(("127.0.0.1", 0), Agent)
server.socket.listen(64)
print(server.server_port, flush=True)
server.serve_forever()
"""


def service(path):
    app, db = FastAPI(), sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    db.executescript(
        "PRAGMA synchronous = OFF; CREATE TABLE tenants (open); CREATE TABLE refunds (tenant, id, amount REAL)"
    )

    @app.post("/")
    async def create():
        return str(db.execute("INSERT INTO tenants VALUES (1)").lastrowid)

    @app.post("/{tenant}")
    async def refund(tenant: int, given: dict):
        db.execute("INSERT INTO refunds VALUES (?, ?, ?)", [tenant, given["order_id"], given["amount"]])
        return "refunded"

    @app.get("/{tenant}")
    async def refunds(tenant: int):
        return [
            {"id": id_, "amount": n}
            for id_, n in db.execute("SELECT id, amount FROM refunds WHERE tenant = ?", [tenant])
        ]

    @app.delete("/{tenant}")
    async def close(tenant: int):
        db.execute("UPDATE tenants SET open = 0 WHERE rowid = ?", [tenant])

    return app, db


def test_an_agent_in_another_process_that_calls_the_service_itself_is_gated(workspace, tmp_path, simgap, quick_builds):
    app, db = service(tmp_path / "service.db")
    with served(app) as url, process(sys.executable, "-c", AGENT) as agent:
        (shop := Shop(workspace)).folder.joinpath("domain.py").write_text(f"URL = {url!r}\n{OVER_HTTP}")
        port = int(agent.stdout.readline())
        agents = "".join(
            f'[agents.{name}]\nurl = "http://127.0.0.1:{port}/{name}"\n' for name in ("good", "tenfold", "drops")
        )
        shop.edit_tasks(lambda tasks: [task | {"env_assertions": []} for task in tasks]).study(more=agents).add()
        assert simulate_batch(workspace, "main").tally.scored == 16
    # One for each ground truth and each conversation: the turn that ended in a 502 was not sent again.
    assert db.execute("SELECT count(*), count(DISTINCT tenant) FROM refunds").fetchone() == (32, 32)
    assert db.execute("SELECT sum(open) FROM tenants").fetchone() == (0,)
    quick_build(workspace)
    assert simgap("compare", "good", "tenfold", "--fail-if-worse").status == 1
    found = "SELECT DISTINCT agent, success, error_source, tool_calls FROM core.episodes WHERE success NOT NULL"
    assert sorted(rows(workspace, found)) == [("good", True, None, 1), ("tenfold", False, "agent", 1)]


@pytest.mark.slow
def test_dask_plays_a_live_pack_within_the_limit_on_backends(workspace, shop, tmp_path):
    with dask_cluster(tmp_path, 2) as (table, _):
        shop.study("good", "tenfold", more=f"{table}\n[backend]\nconcurrency = 2")
        assert simulate_batch(workspace, "main").tally.scored == 16
    assert most_open(events := shop.events()) <= 2 and events.count("close") == 16
    assert sorted(bool(one.end_state.differing) for one in stored(workspace)) == [False] * 8 + [True] * 8


def test_a_person_is_graded_on_their_backend_and_never_on_a_second_one(workspace, shop):
    collect = '[collect]\nconsent = "Agree?"\ntasks_each = 1\nagent = "good"'
    shop.study("good", each=PRICES, more=collect)
    write_plan(workspace, "shop", "refund-1")
    with serving(workspace) as link:
        finishes, is_cut_off = Browser(link).begin(), Browser(link).begin()
        for person in (finishes, is_cut_off):
            person.say("A1, 21 dollars please")
        assert finishes.post("end", place=0).is_success
    with serving(workspace, httpx.URL(link).port):
        assert is_cut_off.post("end", place=0).is_success
    assert shop.counts() == {"open": 2, "refund": 2, "close": 2, "snapshot": 1}
    quick_build(workspace)
    assert rows(workspace, "SELECT reason, success FROM core.episodes ORDER BY 1") == [
        ("backend_error", None),
        ("user_stop", True),
    ]


def test_an_agents_prompt_can_be_replaced_or_added_to(workspace, shop):
    (workspace.root / "brief.md").write_text("Be brief.\n{policy}")
    shop.study("good", top=ONE, each='prompt_file = "brief.md"\nprompt_addition = "Thank them."')
    simulate_batch(workspace, "main")
    policy = (shop.folder / "policy.md").read_text().rstrip()
    assert stored(workspace)[0].messages[0].content == f"Be brief.\n{policy}\n\nThank them."
    (workspace.root / "brief.md").write_text("Be wordy.")
    with pytest.raises(InputError, match="other settings"):
        simulate_batch(workspace, "main")


ON_FILES = """
import random, sqlite3, time
from pathlib import Path
import simgap

@simgap.backend
def database(task):
    (path := Path(__file__).parent / "scratch.db").unlink(missing_ok=True)
    db = sqlite3.connect(path, isolation_level=None)
    db.executescript(Path(__file__).with_suffix(".sql").read_text())
    yield db
    db.close()
    print("closed")

@simgap.tool(writes=True)
def refund(db, order_id: str, amount: float):
    time.sleep(0.6 * (amount == 210))
    db.execute("INSERT INTO refunds VALUES (?)", [amount])

@simgap.snapshot
def state(db):
    return {"refunds": db.execute("SELECT * FROM refunds ORDER BY random()").fetchall()}
"""


def test_a_backend_on_files_beside_its_code_with_rows_in_any_order(workspace, capsys):
    (shop := Shop(workspace)).folder.joinpath("domain.py").write_text(ON_FILES)
    (shop.folder / "domain.sql").write_text(
        "CREATE TABLE refunds (amount); INSERT INTO refunds VALUES (1), (2), (3), (4)"
    )
    shop.edit_tasks(lambda tasks: [tasks[0] | {"env_assertions": []}])
    shop.study("good", "tenfold", top="trials = 2", more="[backend]\nconcurrency = 1\ntimeout = 0.4").add()
    for batch in ("one", "two"):
        assert simulate_batch(workspace, batch).tally.failure is None
    # Once for the ground truth, and once for each conversation, though half of them timed out.
    assert capsys.readouterr().out.count("closed") == 9
    assert {(one.agent, one.end_state and one.end_state.differing) for one in stored(workspace)} == {
        ("good", ()),
        ("tenfold", None),
    }
