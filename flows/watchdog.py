"""Ending a command whose Prefect server has gone.

Left alone, each flow would repeat its last calls for minutes, and Prefect's threads would then keep Python from
exiting. Neither can be cancelled from outside, so this ends the process. The store is made to outlast that.
"""

import contextvars
import logging
import os
import ssl
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx

from simgap.errors import SimgapError
from simgap.models.failures import describe
from simgap.plain_text import safe
from simgap.progress import console
from simgap.signals import stop_paid_work

# Long enough for a busy server, or a quick restart. With the time that paid work gets to stop, it is under 30.
SILENT_SECONDS = 15.0
GRACE_SECONDS = 6.0
ASK_EVERY = 2.0
_TICK = 0.25
_SAFE = "What was stored is safe, and `simgap status` shows it."


def ask_health(seconds: float) -> Exception | None:
    """What is wrong with the current server, from one request that waits this long."""
    from prefect.client.orchestration import get_client
    from prefect.context import SettingsContext, get_settings_context

    # `temporary_settings` would read every settings file again, every two seconds.
    current = get_settings_context()
    no_retries = current.settings.client.model_copy(update={"max_retries": 0})
    once = SettingsContext(profile=current.profile, settings=current.settings.model_copy(update={"client": no_retries}))
    options: dict[str, object] = {"timeout": seconds}
    if (current.settings.api.url or "").startswith("http://"):
        # Prefect would read every trusted certificate for each request, though plain HTTP needs none.
        options["verify"] = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        with once, get_client(options, sync_client=True) as client:
            return client.api_healthcheck()
    except Exception as error:
        # Making the client can fail too, as when files run out, and the thread that asks must go on asking.
        return error


@contextmanager
def watching(url: str, own: subprocess.Popen[bytes] | None = None) -> Iterator[None]:
    """If the current server goes silent, or its process ends, say so and exit with 1. `own` is one that we started."""
    watchdog = _Watchdog(own)
    for handler in logging.getLogger().handlers:
        handler.addFilter(_without_traceback_of_lost_connection)
    try:
        yield
    except Exception as error:
        # The server was away too briefly to count as gone, or it answers only with errors.
        if failed := _failed_request(error, url):
            raise SimgapError(watchdog.message(f"failed a request ({describe(failed)})")) from None
        raise
    finally:
        watchdog.close()


class _Watchdog:
    def __init__(self, own: subprocess.Popen[bytes] | None) -> None:
        self._own, self._silent = own, 0.0
        self._problem: Exception | None = None
        self._closing, self._closed = threading.Event(), threading.Event()
        # Prefect's settings are in context variables, which a thread does not inherit.
        threading.Thread(target=contextvars.copy_context().run, args=[self._ask], daemon=True).start()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def close(self) -> None:
        """Returns only if the server answers once more. An error that its loss caused is then never shown."""
        self._closing.set()
        self._watcher.join()

    def message(self, what: str) -> str:
        if self._own:
            return f"Prefect's server {what}. {_SAFE} Run the command again: it does only what is missing."
        way_out = "Start it, or unset PREFECT_API_URL to use a temporary one, then run the command again."
        return f"the configured Prefect server {what}. {_SAFE} {way_out}"

    def _ask(self) -> None:
        while True:
            is_last = self._closing.is_set()
            self._problem = problem = ask_health(SILENT_SECONDS)
            # One that limits our rate is still there.
            if problem is None or (isinstance(problem, httpx.HTTPStatusError) and problem.response.status_code < 500):
                self._silent = 0
                if is_last:
                    self._closed.set()
                    return
            (self._closed if is_last else self._closing).wait(ASK_EVERY)

    def _watch(self) -> None:
        # In ticks and not by the clock, so that time in which this process was suspended is not held against it.
        while not self._closed.wait(_TICK):
            self._silent += _TICK
            if self._own and (status := self._own.poll()) is not None:
                self._end(f"was killed by signal {-status}" if status < 0 else f"ended with status {status}")
            if self._silent > SILENT_SECONDS:
                why = f" ({describe(self._problem)})" if self._problem else ""
                self._end(f"has not answered for {SILENT_SECONDS:.0f} seconds{why}")

    def _end(self, what: str) -> None:
        try:
            stop_paid_work(GRACE_SECONDS)
            if self._own:
                self._own.kill()
            with suppress(OSError):
                sys.stdout.flush()
            console.show_cursor()
            print(f"error: {safe(self.message(what))}", file=sys.stderr, flush=True)
        finally:
            os._exit(SimgapError.exit_status)


def _without_traceback_of_lost_connection(record: logging.LogRecord) -> bool:
    """`simgap schedule` shows Prefect's log, where one would bury the cause."""
    error = record.exc_info and record.exc_info[1]
    if isinstance(error, httpx.TransportError | ConnectionError) or type(error).__module__.startswith("websockets."):
        record.exc_info = record.exc_text = None
    return True


def _failed_request(error: BaseException | None, url: str) -> httpx.HTTPError | None:
    while error:
        # An error that no request is attached to raises RuntimeError when asked for it.
        with suppress(RuntimeError):
            if isinstance(error, httpx.HTTPError) and error.request.url.netloc == httpx.URL(url).netloc:
                return error
        error = error.__cause__
    return None
