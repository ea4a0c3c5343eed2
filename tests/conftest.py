import atexit
import gc
import inspect
import json
import os
import re
import shutil
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import pytest

# Our dependencies load a million objects that all stay. By default, walking them takes a third of the tests' time.
gc.set_threshold(200_000)
# Before Prefect or LiteLLM loads: no test may reach the developer's own server, keys or cloud.
for name in [name for name in os.environ if name.startswith("PREFECT_") or name.endswith(("_API_KEY", "_API_BASE"))]:
    del os.environ[name]
os.environ["PREFECT_HOME"] = tempfile.mkdtemp(prefix="simgap-tests-")
Path(os.environ["PREFECT_HOME"]).chmod(0o755)
os.environ["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = os.environ["PREFECT_LOGGING_INTERNAL_LEVEL"] = "CRITICAL"
# Several test processes share the cores, so more threads in each would only spin.
os.environ |= dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
os.environ["PREFECT_API_AUTH_STRING"] = "tests:open-sesame"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
atexit.register(shutil.rmtree, os.environ["PREFECT_HOME"], ignore_errors=True)

pytest.register_assert_rewrite("tests.browsing")

from hypothesis import settings  # noqa: E402
from prefect.settings import get_current_settings  # noqa: E402

from flows.cli import main  # noqa: E402
from flows.launcher import own_server  # noqa: E402
from simgap.demo.files import write_pack  # noqa: E402
from simgap.environment.packs import packs_in  # noqa: E402
from simgap.study.workspace import Workspace  # noqa: E402
from tests.commands import without_prefect  # noqa: E402
from tests.provider import Provider  # noqa: E402
from tests.support import leaving_out  # noqa: E402

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("quick")

# These groups start first, in this order, so that no core is left with a long one at the end.
LONGEST = (
    "test_demo", "prefect", "test_schedule", "test_untidy", "test_manual", "test_validity", "built", "test_erasing",
)  # fmt: skip
# What `make quick` leaves out, with all that needs Prefect's server or a browser: whole studies, and many processes.
SLOW = {
    "test_schedule", "test_work_pool", "test_dask", "test_workers_on_dask", "test_validity", "test_untidy",
    "test_manual", "test_demo", "test_launcher", "test_interruptions", "test_sequences", "test_recorded_runs",
    "test_strict_providers", "test_tune", "test_gate", "test_reuse",
}  # fmt: skip


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests go to one process, and so do all that share a costly fixture, which is then made once."""
    shared = {"prefect_url": "prefect", "built": "built"}
    groups = {
        item: next((group for name, group in shared.items() if name in item.fixturenames), item.path.stem)
        for item in items
    }
    for item, group in groups.items():
        item.add_marker(pytest.mark.xdist_group(group))
        if group == "prefect":
            item.add_marker(pytest.mark.prefect)
        if item.path.stem in SLOW or {"prefect_url", "browser"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: LONGEST.index(groups[item]) if groups[item] in LONGEST else len(LONGEST))


def pytest_sessionfinish():
    """pytest collects garbage five times over before it exits, and would walk all that the dependencies loaded."""
    gc.freeze()


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session")
def prefect_url():
    """One real Prefect server for all of a process's tests, and for the commands that they start."""
    # Each command watches it for itself. A watchdog for the whole session could end pytest.
    with own_server(None, lambda: None):
        os.environ["PREFECT_API_URL"] = url = get_current_settings().api.url
        yield url


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    # The headless shell is the same engine without the browser's own interface, and takes under half the CPU.
    names = ("chromium-headless-shell", "chromium", "chromium-browser")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.getenv("CI") else pytest.skip)("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A phone's page. `problems` gathers console errors, dialogs, and requests that would leave the machine."""
    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.problems = problems = []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.route(
        re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: (problems.append(route.request.url), route.abort())
    )
    yield page
    page.close()


@pytest.fixture
def pack(workspace):
    return packs_in(workspace)["demo-retail"]


class _EditedWorkspace(Workspace):
    """A test edits its study between steps, where a user would start another command."""

    study = property(Workspace.study.func)


@pytest.fixture
def workspace(tmp_path):
    place = _EditedWorkspace(tmp_path / "study")
    write_pack(place.benchmarks / "demo-retail")
    return place


@pytest.fixture
def tau2(workspace):
    """The demo's shop under tau2 rules. Task 1 has an assertion, and task 8 an output that must be said."""
    folder = workspace.benchmarks / "demo-retail"
    tasks = json.loads((folder / "tasks.json").read_text())
    tasks[1] |= {"assertions": ["The agent is polite."], "reward_basis": ["DB", "NL_ASSERTION"]}
    (folder / "tasks.json").write_text(json.dumps(tasks))
    (folder / "pack.json").write_text((folder / "pack.json").read_text().replace("tau1", "tau2"))
    return packs_in(workspace)["demo-retail"]


@pytest.fixture
def quick_builds():
    """Commands build as `quick_build` does."""
    with leaving_out():
        yield


@pytest.fixture
def provider():
    server = Provider()
    yield server
    server.close()


@pytest.fixture
def simgap(request, workspace, capsys, monkeypatch):
    """The command line, in this process and in the workspace's folder. With Prefect only if the test asks for it."""
    monkeypatch.chdir(workspace.root)
    # `simgap schedule` sets it for its process, and no later test may inherit that. Empty is the same as unset.
    monkeypatch.setenv("PYTHONSAFEPATH", "")
    engine = nullcontext if "prefect_url" in inspect.signature(request.function).parameters else without_prefect

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["simgap", *map(str, words)])
        with engine(), pytest.raises(SystemExit) as ending:
            main()
        return Ran(ending.value.code or 0, *capsys.readouterr())

    return run
