"""A command whose Prefect server goes ends soon, with the cause, and loses nothing."""

import signal
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import psutil
import pytest
from prefect.settings import PREFECT_API_URL, temporary_settings

from flows import watchdog
from flows.server import prefect_api
from simgap.errors import SimgapError
from tests.commands import Command
from tests.support import stored, write_study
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
        monkeypatch.setattr(watchdog, "ASK_EVERY", 0.01)
        with temporary_settings({PREFECT_API_URL: made.url}):
            yield made
        made.shutdown()


def test_a_server_that_is_away_briefly_or_limits_our_rate_ends_nothing(server):
    with prefect_api() as ready:
        ready()
        server.statuses += [503, 502, 429]
        wait_for(lambda: not server.statuses, every=0.01)
    assert server.statuses == []


def test_a_request_that_the_server_fails_is_an_error_with_its_cause_and_other_errors_are_left_alone(server):
    def fail(url):
        with prefect_api() as ready:
            ready()
            raise RuntimeError("Failed to reach API") from httpx.ReadError("reset", request=httpx.Request("GET", url))

    with pytest.raises(SimgapError, match=r"Prefect server failed a request \(ReadError: reset\)"):
        fail(f"{server.url}/flow_runs")
    with pytest.raises(RuntimeError):
        fail("http://127.0.0.1:1/hook")


def test_a_configured_server_that_accepts_and_never_answers_is_refused_at_the_start(monkeypatch):
    monkeypatch.setattr(watchdog, "SILENT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        settings = temporary_settings({PREFECT_API_URL: f"http://127.0.0.1:{frozen.getsockname()[1]}/api"})
        with settings, prefect_api() as ready, pytest.raises(SimgapError, match=r"does not answer.*Timeout"):
            ready()


def test_when_the_server_is_killed_its_own_command_and_one_that_shares_it_end_and_keep_what_was_paid_for(
    workspace, provider, prefect_url, monkeypatch
):
    """`prefect_url` is only for its home, whose database is then already set up."""
    provider.latency = 0.1
    write_study(workspace, provider, "tasks = [0]\ntrials = 900\nconcurrency = 2")
    monkeypatch.delenv("PREFECT_API_URL")
    with Command(workspace.root, "run") as run:
        run.wait_for(lambda: stored(workspace))
        (own,) = (child for child in psutil.Process(run.pid).children() if "flows.server" in child.cmdline())
        monkeypatch.setenv("PREFECT_API_URL", f"http://127.0.0.1:{own.cmdline()[-2]}/api")
        with Command(workspace.root, "run", "--batch", "other", patience=4) as sharing:
            sharing.wait_for(lambda: "Waiting for it" in sharing.output)
            own.send_signal(signal.SIGKILL)
            assert (run.wait(), sharing.wait()) == (1, 1)
    assert run.output.splitlines()[-1].startswith("error: Prefect's server was killed by signal 9.")
    assert sharing.output.splitlines()[-1].startswith("error: the configured Prefect server has not answered")
    assert "Traceback" not in run.output + sharing.output
    assert len(provider.requests) == 4 * len(stored(workspace)) < 4 * 900
