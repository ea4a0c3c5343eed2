"""Report: write the page for the published warehouse."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from simgap.errors import InputError, SimgapError
from simgap.report.findings.summary import Summary, summarise
from simgap.report.page import chart_library, render
from simgap.scoring.behaviour.words import load_word_lists
from simgap.study.workspace import Workspace

WITH_PEOPLE = "with-people.html"


def write_report(workspace: Workspace, include_people: bool = False, summary: Summary | None = None) -> Path:
    """Asked for once, people's transcripts go in a file of their own, so that the usual one stays fit to share.

    A build gives its `summary`, so that the findings are not worked out twice.
    """
    by_study = workspace.study.report.include_people
    if summary is None:
        summary = published_summary(workspace)
    path = workspace.report / (WITH_PEOPLE if include_people and not by_study else "index.html")
    try:
        _write(path, render(workspace.warehouse, charts_of(workspace), include_people or by_study, summary))
    except OSError as error:
        raise SimgapError(f"{path} cannot be written: {error.strerror}. The warehouse is published.") from None
    return path


def prepare_charts(workspace: Workspace) -> None:
    """A workspace's first report needs seconds of another process's time, which can pass while its build runs."""
    if not _kept_charts(workspace).exists():
        # If this fails, the report meets the same error, once the warehouse is published.
        ThreadPoolExecutor(1).submit(chart_library)


def published_summary(workspace: Workspace) -> Summary:
    words = None
    # No figure rests on them here, only the choice of a quote. It is the next build that refuses a bad file.
    with suppress(InputError):
        words = load_word_lists(workspace.word_lists_file(workspace.study))
    return summarise(workspace.warehouse, words)


def _kept_charts(workspace: Workspace) -> Path:
    return workspace.scratch / f"vega-{version('vl-convert-python')}.js"


def charts_of(workspace: Workspace) -> str:
    if not (kept := _kept_charts(workspace)).exists():
        _write(kept, chart_library())
    return kept.read_bytes().decode()


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(exist_ok=True)
    partial = path.with_suffix(".part")
    partial.write_bytes(text.encode())
    partial.replace(path)
