"""Ways to run a command that spare a test the seconds that Prefect and the imports take."""

import gc
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest.mock import patch

from tests.waiting import wait_for


@contextmanager
def without_prefect():
    """Every flow runs as one that calls no model does with no server set: as its own function."""
    from prefect.logging import disable_run_logger
    from prefect.settings import PREFECT_API_URL, temporary_settings

    def run_own_function(flow, *given, **named):
        return flow.fn(*given, **named)

    with (
        temporary_settings({PREFECT_API_URL: ""}),
        patch("flows.launcher.prefect_server", lambda _, meanwhile: nullcontext(meanwhile())),
        patch("prefect.Flow.__call__", run_own_function),
        disable_run_logger(),
    ):
        yield


class Command:
    """`simgap` in a process of its own, forked from one that has done the imports."""

    def __init__(self, folder, *words, largest_file=None, patience=None):
        """`patience` is the seconds for which it bears a silent Prefect server."""
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["tests.preload"])
        self._output = Path(tempfile.mkdtemp(dir=folder.parent), "output")
        self._output.touch()
        arguments = folder, [str(word) for word in words], dict(os.environ), self._output, largest_file, patience
        self._process = context.Process(target=_run, args=arguments)

    def __enter__(self):
        # The server that forks is a new Python, and one of our dependencies installs a package named `tests` too.
        with patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parents[1])):
            self._process.start()
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.join()

    @property
    def output(self):
        return self._output.read_text()

    @property
    def pid(self):
        return self._process.pid

    def send(self, number):
        os.kill(self._process.pid, number)

    def wait_for(self, condition, every=0.1):
        """Fails at once if the command ends first, and shows what it printed."""

        def holds():
            # Read first, because the command may meet the condition and then end.
            status = self._process.exitcode
            if not (value := condition()):
                assert status is None, f"it ended with status {status}, and printed:\n{self.output}"
            return value

        wait_for(holds, every=every, explain=lambda: f"It printed:\n{self.output}")

    def wait(self):
        self._process.join(240)
        return self._process.exitcode


def _run(folder, words, environment, output, largest_file, patience):
    from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

    from flows import launcher
    from flows.cli import main

    gc.enable()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    file = os.open(output, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(file, stream)
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    if patience:
        launcher.SILENT_SECONDS = patience
    sys.argv = ["simgap", *words]
    # Prefect read its settings before the fork.
    with temporary_settings({one: environment.get(one.name) for one in (PREFECT_API_URL, PREFECT_API_AUTH_STRING)}):
        main()
