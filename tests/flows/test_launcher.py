"""A command whose Prefect server goes ends soon, with the cause, and loses nothing."""

import os
import signal
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import psutil
import pytest
from prefect.settings import PREFECT_API_URL, temporary_settings

from flows import launcher
from flows.launcher import prefect_server
from simgap.errors import SimgapError
from tests.commands import Command
from tests.support import SIMGAP, log, process, query, stored, write_logs, write_study
from tests.waiting import wait_for


@pytest.fixture
def server(monkeypatch):
    """A configured server that answers every request with the next of its `statuses`, and then with 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(made.statuses.pop(0) if made.statuses else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as made:
        made.statuses, made.url = [], f"http://127.0.0.1:{made.server_port}/api"
        threading.Thread(target=made.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(launcher, "ASK_EVERY", 0.01)
        with temporary_settings({PREFECT_API_URL: made.url}):
            yield made
        made.shutdown()


@pytest.mark.parametrize(
    ("statuses", "ends"),
    [([503, 502, 200] * 20, False), ([429] * 60, False), ([503] * 60, True)],
    ids=["away briefly", "limits our rate", "stays away"],
)
def test_only_a_server_that_stays_away_ends_the_command(server, monkeypatch, statuses, ends):
    """Sixty answers take longer than the patience, however quickly they come."""
    ended = []
    monkeypatch.setattr(launcher, "_exit", ended.append)
    monkeypatch.setattr(launcher, "SILENT_SECONDS", 50 * launcher.ASK_EVERY)
    monkeypatch.setattr(launcher, "time", SimpleNamespace(monotonic=lambda: 0))
    with prefect_server():
        server.statuses += statuses
        wait_for(lambda: not server.statuses, every=0.01)
    assert bool(ended) == ends


def test_a_server_of_our_own_answers_nobody_without_its_password(prefect_url):
    assert httpx.post(f"{prefect_url}/deployments/filter", json={}, trust_env=False).status_code == 401


def test_with_no_server_set_a_command_that_calls_no_model_starts_none_and_is_still_checked(workspace, tmp_path):
    logs, home = write_logs(tmp_path / "logs", [log(0, simulator="sim", agent="bot")]), tmp_path / "prefect"
    environment = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    with process(SIMGAP, "-w", workspace.root, "ingest", logs, env=environment | {"PREFECT_HOME": str(home)}) as ran:
        assert ran.wait(120) == 0 and "prefect" not in ran.stdout.read().lower()
    assert len(query(workspace, "FROM marts.data_quality WHERE severity = 'gate' AND passed")) == 7
    assert not list(home.glob("*.db"))


def test_a_request_that_the_server_fails_is_an_error_with_its_cause_and_other_errors_are_left_alone(server):
    def fail(url):
        with prefect_server():
            raise RuntimeError("Failed to reach API") from httpx.ReadError("reset", request=httpx.Request("GET", url))

    with pytest.raises(SimgapError, match=r"Prefect server failed a request \(ReadError: reset\)"):
        fail(f"{server.url}/flow_runs")
    with pytest.raises(RuntimeError):
        fail("http://127.0.0.1:1/hook")


def test_a_configured_server_that_accepts_and_never_answers_is_refused_at_the_start(monkeypatch):
    monkeypatch.setattr(launcher, "SILENT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        settings = temporary_settings({PREFECT_API_URL: f"http://127.0.0.1:{frozen.getsockname()[1]}/api"})
        with settings, pytest.raises(SimgapError, match=r"does not answer.*Timeout"), prefect_server():
            pass


def test_when_the_server_is_killed_its_own_command_and_one_that_shares_it_end_and_keep_what_was_paid_for(
    workspace, provider, prefect_url, monkeypatch
):
    """`prefect_url` is only for its home, whose database is then already set up."""
    provider.latency = 0.1
    write_study(workspace, provider, "tasks = [0]\ntrials = 900\nconcurrency = 2")
    monkeypatch.delenv("PREFECT_API_URL")
    with Command(workspace.root, "run") as run:
        run.wait_for(lambda: stored(workspace))
        (own,) = (child for child in psutil.Process(run.pid).children() if "flows.launcher" in child.cmdline())
        monkeypatch.setenv("PREFECT_API_URL", f"http://127.0.0.1:{own.cmdline()[-2]}/api")
        with Command(workspace.root, "run", "--batch", "other", patience=4) as sharing:
            sharing.wait_for(lambda: "Waiting for it" in sharing.output)
            own.send_signal(signal.SIGKILL)
            assert (run.wait(), sharing.wait()) == (1, 1)
    assert run.output.splitlines()[-1].startswith("error: Prefect's server ended with status -9.")
    assert sharing.output.splitlines()[-1].startswith("error: the configured Prefect server has not answered")
    assert "Traceback" not in run.output + sharing.output
    assert len(provider.requests) == 4 * len(stored(workspace)) < 4 * 900


def test_no_check_of_the_server_is_under_way_when_python_ends(monkeypatch):
    asked, answered = threading.Event(), threading.Event()

    def ask_slowly():
        asked.set()
        time.sleep(0.5)
        answered.set()

    monkeypatch.setattr(launcher, "ASK_EVERY", 0.01)
    monkeypatch.setattr(launcher, "_ask_health", ask_slowly)
    with launcher._watched(None):
        assert asked.wait(10)
    assert answered.is_set()
