"""A Prefect server on loopback, for users who have configured none.

Prefect can start a temporary one itself, but that one dies of the Ctrl-C meant for the flow, outlives
a `kill -9`, and prints to our terminal. This one runs in its own session and ends when we do.
"""

import logging
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

from flows.unrecorded import unrecorded_api
from simgap.errors import InputError, SimgapError

START_SECONDS = 180
STOP_SECONDS = 10
_SQLITE = "sqlite+aiosqlite:///"
# By default each change of a task's state is a transaction, which costs a build seconds. Stopping writes what is left.
_BATCHED = {
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}


@contextmanager
def prefect_api(port: int | None = None, *, watched: bool = True, recorded: bool = True) -> Iterator[Callable[[], str]]:
    """Yields a function that waits until the API answers, and returns its address.

    The server takes seconds to start, which the caller can spend on its own imports. With `port`, it
    is a full one, with scheduler and UI. If `watched`, the loss of the server then ends the process.
    Unless `recorded`, none is started, and only a configured server keeps the history of a flow.
    """
    # Prefect's log still goes to its server; the terminal gets our summary.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    # Its threads would each complain, again and again, of a server that has gone. The watchdog says it once.
    os.environ.setdefault("PREFECT_LOGGING_INTERNAL_LEVEL", "CRITICAL")
    logging.raiseExceptions = False
    from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

    if configured := get_current_settings().api.url:
        with ExitStack() as in_use:

            def require() -> str:
                _require_configured()
                in_use.enter_context(_using(configured, None, watched))
                return configured

            yield require
        return

    os.environ["no_proxy"] = ",".join(filter(None, [os.getenv("no_proxy") or os.getenv("NO_PROXY"), "127.0.0.1"]))
    if not recorded:
        with unrecorded_api() as address:
            yield lambda: address
        return

    url = f"http://127.0.0.1:{(bound := _free_port(port))}/api"
    # -P keeps a flows/ in the current folder from being taken for ours.
    command = [sys.executable, "-P", "-m", __name__, str(bound), "full" if port else "temporary"]
    with tempfile.TemporaryFile() as log:
        environment = _BATCHED | os.environ | {"PREFECT_UI_API_URL": url}
        if folder := _folder_of_misread_database():
            environment |= {
                "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"{_SQLITE}prefect.db",
                "PREFECT_HOME": str(folder),
            }
        server = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=log, stderr=log, cwd=folder, env=environment, start_new_session=True
        )
        in_use = ExitStack()

        def wait() -> str:
            deadline = time.monotonic() + START_SECONDS
            while not _listening(bound):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    said = log.read().decode(errors="replace").strip().splitlines()[-3:]
                    way_out = "Point PREFECT_HOME at an empty folder, or PREFECT_API_URL at a running server."
                    raise SimgapError(f"Prefect's server did not start. {way_out} It said: {' '.join(said)}")
                time.sleep(0.05)
            in_use.enter_context(_using(url, server, watched))
            return url

        try:
            with temporary_settings({PREFECT_API_URL: url}), in_use:
                yield wait
        finally:
            try:
                server.communicate(timeout=STOP_SECONDS)
            except subprocess.TimeoutExpired:
                server.kill()
                server.wait()


def _folder_of_misread_database() -> Path | None:
    """Prefect puts its home in a URL as it is, so a `?` cuts the path short. The server must then start there."""
    from prefect.settings import get_current_settings

    home, url = get_current_settings().home, get_current_settings().server.database.connection_url
    if "?" not in str(home) or not url or url.get_secret_value() != f"{_SQLITE}{home}/prefect.db":
        return None
    home.mkdir(parents=True, exist_ok=True)
    return home.absolute()


def _require_configured() -> None:
    from flows import watchdog
    from simgap.models.failures import describe

    if problem := watchdog.ask_health(watchdog.SILENT_SECONDS):
        way_out = "Start it, or unset PREFECT_API_URL to use a temporary one."
        raise SimgapError(f"the configured Prefect server does not answer. {way_out} {describe(problem)}")


@contextmanager
def _using(url: str, own: subprocess.Popen[bytes] | None, watched: bool) -> Iterator[None]:
    from flows.watchdog import watching

    with watching(url, own) if watched else nullcontext():
        try:
            yield
        finally:
            # Prefect would send the rest at exit, when nothing watches the server any more.
            _flush_history()


def _flush_history() -> None:
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    for worker in (EventsWorker, APILogWorker):
        worker.drain_all(timeout=STOP_SECONDS)


def _free_port(port: int | None) -> int:
    try:
        with socket.create_server(("127.0.0.1", port or 0)) as probe:
            return int(probe.getsockname()[1])
    except OSError:
        way_out = "Give another --port; or, if a Prefect server is there, set PREFECT_API_URL to use it."
        raise InputError(f"port {port} is taken. {way_out}") from None


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _serve(port: int, temporary: bool) -> None:
    import gc

    # Starting builds millions of objects that all stay.
    gc.disable()
    import uvicorn
    from filelock import FileLock
    from prefect.server.api.server import create_app
    from prefect.settings import get_current_settings

    app = create_app(ephemeral=temporary, final=True)
    server = uvicorn.Server(
        uvicorn.Config(app, host="127.0.0.1", port=port, log_level="error", timeout_graceful_shutdown=2)
    )

    def run() -> None:
        server.run()
        os._exit(0)

    home = get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    # Two servers must not both set up a new database.
    with FileLock(home / "simgap-server.lock"):
        threading.Thread(target=run, daemon=True).start()
        while not server.started:
            time.sleep(0.05)
    gc.freeze()
    gc.enable()
    # The pipe closes when the parent ends, however it ends.
    sys.stdin.read()
    server.should_exit = True
    time.sleep(STOP_SECONDS)


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2] == "temporary")
