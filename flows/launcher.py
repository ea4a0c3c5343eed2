"""The Prefect server that a command's flows report to: the configured one, or else one of our own on loopback.

Prefect can start a temporary one itself, but that one dies of the Ctrl-C meant for the flow, outlives a `kill -9`,
and takes requests from every account on the machine.
"""

import contextvars
import logging
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, ParamSpec, TypeVar

import httpx
from filelock import FileLock
from prefect import Flow, settings
from prefect.client.orchestration import get_client

from simgap._util.plain_text import safe
from simgap._util.progress import console
from simgap._util.signals import stop_paid_work
from simgap._util.workers import loading
from simgap.errors import InputError, SimgapError
from simgap.models.failures import describe
from tasks.stage import has_server

P = ParamSpec("P")
R = TypeVar("R")

START_SECONDS, STOP_SECONDS = 180, 10
# Long enough for a busy server, or a quick restart. With the time that paid work gets to stop, it is under 30.
SILENT_SECONDS, GRACE_SECONDS, ASK_EVERY = 15.0, 6.0, 2.0
# By default each change of a task's state is a transaction, which costs a build seconds. Stopping writes what is left.
_BATCHED = {
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}
_LOST = httpx.TransportError, ConnectionError
_SAFE = "What was stored is safe, and the same command does only what is missing."
_OR_UNSET = "Start it, or unset PREFECT_API_URL to use a temporary one."


def runnable(flow: Flow[P, R]) -> Callable[P, R]:
    """With no server set, the flow's own function."""
    return flow if has_server() else flow.fn


@contextmanager
def prefect_server(port: int | None = None, meanwhile: Callable[[], object] = lambda: None) -> Iterator[str]:
    """Yields the API's address. With `port`, a server of our own has the scheduler and the UI. Its loss ends us."""
    with ExitStack() as stack:
        if has_server():
            meanwhile()
            if problem := _ask_health():
                raise SimgapError(f"the configured Prefect server does not answer. {_OR_UNSET} {describe(problem)}")
        own = None if has_server() else stack.enter_context(own_server(port, meanwhile))
        yield stack.enter_context(_watched(own))


@contextmanager
def own_server(port: int | None, meanwhile: Callable[[], object]) -> Iterator[subprocess.Popen[bytes]]:
    """It takes seconds to start, which `meanwhile` can use."""
    try:
        with socket.create_server(("127.0.0.1", port or 0)) as probe:
            bound = probe.getsockname()[1]
    except OSError:
        way_out = "Give another --port; or, if a Prefect server is there, set PREFECT_API_URL to use it."
        raise InputError(f"port {port} is taken. {way_out}") from None
    url, home = f"http://127.0.0.1:{bound}/api", settings.get_current_settings().home.absolute()
    # Whoever can change a deployment can run code as this account.
    login = os.getenv("PREFECT_API_AUTH_STRING") or f"simgap:{secrets.token_urlsafe(18)}"
    os.environ["no_proxy"] = ",".join(filter(None, [os.getenv("no_proxy") or os.getenv("NO_PROXY"), "127.0.0.1"]))
    environment = _BATCHED | os.environ | {"PREFECT_UI_API_URL": url, "PREFECT_SERVER_API_AUTH_STRING": login}
    home.mkdir(parents=True, exist_ok=True)
    if is_misread := "?" in str(home):
        # Prefect puts its home in a URL as it is, where a `?` would cut the path short.
        environment.setdefault("PREFECT_SERVER_DATABASE_CONNECTION_URL", "sqlite+aiosqlite:///prefect.db")
    # -P keeps a flows/ in the current folder from being taken for ours. In its own session, it gets no Ctrl-C.
    command = [sys.executable, "-P", "-m", "flows.launcher", str(bound), "full" if port else "temporary"]
    where: dict[str, Any] = {"cwd": home if is_misread else None, "env": environment | {"PREFECT_HOME": str(home)}}
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True, **where
        )
        try:
            meanwhile()
            deadline = time.monotonic() + START_SECONDS
            while not _is_listening(bound):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    said = " ".join(log.read().decode(errors="replace").strip().splitlines()[-3:])
                    way_out = "Point PREFECT_HOME at an empty folder, or PREFECT_API_URL at a running server."
                    raise SimgapError(f"Prefect's server did not start. {way_out} It said: {said}")
                time.sleep(0.05)
            with settings.temporary_settings({settings.PREFECT_API_URL: url, settings.PREFECT_API_AUTH_STRING: login}):
                yield server
        finally:
            with suppress(subprocess.TimeoutExpired):
                server.communicate(timeout=STOP_SECONDS)
            server.kill()


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _ask_health() -> Exception | None:
    """What is wrong with the current server."""
    try:
        with (
            settings.temporary_settings({settings.PREFECT_CLIENT_MAX_RETRIES: 0}),
            get_client({"timeout": SILENT_SECONDS}, sync_client=True) as client,
        ):
            problem = client.api_healthcheck()
    except Exception as error:
        problem = error
    # One that limits our rate is still there.
    is_limited = isinstance(problem, httpx.HTTPStatusError) and problem.response.status_code == 429
    return None if is_limited else problem


@contextmanager
def _watched(own: subprocess.Popen[bytes] | None) -> Iterator[str]:
    """Without their server, flows repeat their last requests for minutes, and cannot be cancelled from outside."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    url, ended = str(settings.get_current_settings().api.url), threading.Event()
    whose = "Prefect's server" if own else "the configured Prefect server"

    def watch() -> None:
        silent = 0.0
        while not ended.wait(ASK_EVERY) and not (own and own.poll() is not None):
            asked = time.monotonic()
            problem = _ask_health()
            silent = silent + ASK_EVERY + time.monotonic() - asked if problem else 0
            if problem and silent >= SILENT_SECONDS and not ended.is_set():
                _exit(f"{whose} has not answered for {silent:.0f} seconds ({describe(problem)}). {_SAFE}")
        if own and not ended.is_set():
            _exit(f"{whose} ended with status {own.returncode}. {_SAFE}")

    # `simgap schedule` shows Prefect's log, where these tracebacks would bury the cause.
    for handler in logging.getLogger().handlers:
        handler.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], _LOST)))
    # Prefect's settings are in context variables, which a thread does not inherit.
    (watcher := threading.Thread(target=contextvars.copy_context().run, args=[watch], daemon=True)).start()
    try:
        yield url
    except Exception as error:
        if failed := _failed_request(error, url):
            raise SimgapError(f"{whose} failed a request ({describe(failed)}). {_SAFE}") from None
        raise
    finally:
        # Prefect would send the rest at exit, when nothing watches the server any more.
        for worker in (EventsWorker, APILogWorker):
            worker.drain_all(timeout=STOP_SECONDS)
        ended.set()
        # Python ends a daemon thread wherever it is, and inside pydantic's native code that aborts the process.
        watcher.join(GRACE_SECONDS)


def _exit(message: str) -> None:
    try:
        stop_paid_work(GRACE_SECONDS)
        console.show_cursor()
        print(f"error: {safe(message)}", file=sys.stderr, flush=True)
        sys.stdout.flush()
    finally:
        os._exit(SimgapError.exit_status)


def _failed_request(error: BaseException | None, url: str) -> httpx.HTTPError | None:
    while error:
        # An error that no request is attached to raises RuntimeError when asked for it.
        with suppress(RuntimeError):
            if isinstance(error, httpx.HTTPError) and error.request.url.netloc == httpx.URL(url).netloc:
                return error
        error = error.__cause__
    return None


def _serve(port: int, is_temporary: bool) -> None:
    with loading():
        import uvicorn
        from prefect.server.api.server import create_app

        app = create_app(ephemeral=is_temporary, final=True)
    server = uvicorn.Server(uvicorn.Config(app, "127.0.0.1", port, log_level="error", timeout_graceful_shutdown=2))
    serving = threading.Thread(target=server.run, daemon=True)
    # Two servers must not both set up a new database.
    with loading(), FileLock(settings.get_current_settings().home / "simgap-server.lock"):
        serving.start()
        while serving.is_alive() and not server.started:
            time.sleep(0.05)
    if server.started:
        # The pipe closes when the parent ends, however it ends.
        sys.stdin.read()
    server.should_exit = True
    serving.join(STOP_SECONDS)
    os._exit(0)


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2] == "temporary")
