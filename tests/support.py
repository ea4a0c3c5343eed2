"""Builders that many tests share."""

import io
import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest
import uvicorn
from hypothesis import strategies as st

from simgap.demo.shop import shop
from simgap.episode.origins import Names, SourceFile
from simgap.ingest.formats import chat_logs
from simgap.ingest.storing import ingest_files
from simgap.scoring.replayed import Replayed
from simgap.store.connection import open_store
from simgap.store.rows import from_row
from simgap.warehouse.connection import connect, records
from tests.commands import without_prefect
from tests.provider import calls

ROOT = Path(__file__).resolve().parents[1]
SIMGAP = str(Path(sys.executable).with_name("simgap"))
PRICES = "input_cost_per_token = 1e-5\noutput_cost_per_token = 1e-4"


def shared(*parts):
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        (pytest.fail if os.getenv("CI") else pytest.skip)("needs the τ-bench data in ../shared")
    return folder.joinpath(*parts)


def write_study(workspace, provider, top='tasks = ["0"]\ntrials = 1', agent="", simulator="", more=""):
    workspace.study_file.write_text(f"""
benchmark = "demo-retail"
{top}
[retries]
attempts = 3
first_wait = 0.01
[agents.bot]
model = "openai/bot"
api_base = "{provider.url}"
{agent}
[simulators.sim]
model = "openai/sim"
api_base = "{provider.url}"
{simulator}
{more}
""")


def said(*turns):
    """Chat messages. Text is the user and the agent in turn; a pair is a call, with a third item its result."""
    messages = []
    for turn in turns:
        if isinstance(turn, str):
            after_user = messages and messages[-1]["role"] in ("user", "tool")
            messages.append({"role": "assistant" if after_user else "user", "content": turn})
        else:
            result = turn[2] if turn[2:] else "{}"
            messages += [
                {"role": "assistant", **calls(turn[:2])},
                {"role": "tool", "tool_call_id": "c0", "content": result},
            ]
    return messages


def truth(task_id):
    """A demo task's ground-truth calls, as `said` takes them."""
    return [(action.name, dict(action.arguments)) for action in shop().errands[task_id].task.actions]


def task_of(instruction):
    return next(errand.task for errand in shop().errands if errand.task.instruction == instruction)


def log(task_id, succeeds=True, **fields):
    outputs = " ".join(shop().errands[task_id].task.outputs)
    work = [*truth(task_id), f"Done. {outputs}"] if succeeds else ["I cannot help."]
    return {"task_id": task_id, "messages": said("Yes, go ahead.", *work), **fields}


def episode(task_id, *turns, **fields):
    record = {"task_id": task_id, "messages": said(*turns), **fields}
    return chat_logs.read(record, SourceFile(Path("log"), "")).episode


def write_logs(path, logs):
    path.write_text("".join(json.dumps(one) + "\n" for one in logs))
    return path


def ingest(workspace, *paths, participants=None, **flags):
    return ingest_files(workspace, paths, Names(**flags), participants)


def ingest_both_sides(workspace):
    """Six tasks, each by a person who succeeds and by a simulator that does on every other one."""
    logs = [one for task in range(6) for one in (log(task, task % 2, simulator="sim"), log(task, participant_id=task))]
    ingest(workspace, write_logs(workspace.root / "logs.jsonl", logs), agent="bot")


def stored(workspace, table="episodes"):
    with open_store(workspace) as db:
        return [from_row(db, row).episode for row in db.execute(f"SELECT * FROM {table} ORDER BY episode_id")]


def query(workspace, sql):
    with connect(workspace.warehouse) as db:
        return records(db, sql)


@st.composite
def damaged(draw, content):
    """The bytes with a few stretches cut out or overwritten."""
    marks = st.sampled_from([b"", b'"', b",", b"\n", b"{", b"[", b"}", b"null", b"\0", b"\xff", b"-1", b"<|tool|>"])
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        content = content[:start] + draw(marks) + content[start + draw(st.sampled_from([0, 1, 5, 10**6])) :]
    return content


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@contextmanager
def process(*command, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | options
    with subprocess.Popen([str(word) for word in command], **options) as started:
        try:
            yield started
        finally:
            started.kill()


@contextmanager
def served(app, port=0):
    """A web app on loopback, in this process. Yields its address."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1))
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()


def prefect_client(url):
    """Prefect's server answers 503 while its database is busy. Its own client then asks again, and raises on errors."""
    from prefect.client.base import PrefectHttpxSyncClient

    return PrefectHttpxSyncClient(
        base_url=url, timeout=60, auth=tuple(os.environ["PREFECT_API_AUTH_STRING"].split(":"))
    )


@contextmanager
def mock_llm(*flags, program="mock_llm.py", pack="tau1-retail"):
    # -B leaves no compiled files in the shared folder.
    with process(sys.executable, "-B", shared("tools", program), shared("benchmarks", pack), *flags) as mock:
        yield mock.stdout.readline().strip()


@contextmanager
def leaving_out(*, gate=False, report=False, comments=False):
    """Within, a build has Great Expectations, the report and the tables' comments only where they are asked for."""
    with ExitStack() as stack:
        for is_wanted, name, instead in (
            (gate, "tasks.check.run_checkpoint", lambda *_: ([], False)),
            (report, "flows.build.report", lambda *_: None),
            (report, "flows.build.prepare_charts", lambda *_: None),
            (comments, "simgap.warehouse.writing.Writer._comment", lambda *_: None),
        ):
            if not is_wanted:
                stack.enter_context(patch(name, instead))
        yield


def quick_build(workspace, **wanted):
    """The build flow with no Prefect, and with only the `wanted` of the parts that `leaving_out` names."""
    from flows.build import build

    with without_prefect(), leaving_out(**wanted):
        return build.fn(workspace)


def build_and_show(workspace, **options):
    """Build, and return the findings as the terminal shows them."""
    from flows.cli.terminal import print_summary

    with redirect_stdout(io.StringIO()) as shown:
        print_summary(quick_build(workspace, **options), workspace.warehouse)
    return shown.getvalue()


def audited(grader, episode):
    return (replayed := Replayed(grader, episode)).verdict, replayed.audit
