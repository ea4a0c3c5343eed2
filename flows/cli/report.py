"""`report`."""

import os
import sys
import webbrowser
from typing import Annotated

import typer

from flows.cli.options import WorkspaceOption, workspace_of
from flows.cli.terminal import say
from simgap.errors import InputError


def report(
    context: typer.Context,
    include_people: Annotated[bool, typer.Option("--include-people", help="A copy with people's transcripts.")] = False,
    show: Annotated[bool, typer.Option("--open/--no-open", help="Open it in a browser.")] = True,
    workspace: WorkspaceOption = None,
) -> None:
    """Open the report. It is one file that works offline, and can be mailed."""
    from simgap.report.writing import write_report
    from simgap.warehouse.connection import connect

    place = workspace_of(context, workspace)
    if place.root.is_file():
        raise InputError("the report is written into a workspace. Put the file in a folder, as warehouse.duckdb.")
    connect(place.warehouse).close()
    # Under the build's lock, or a person who is being forgotten could be written out again.
    with place.lock("build"):
        path = write_report(place, include_people)
    say(str(path) + (" (it holds people's transcripts)" if include_people else ""))
    say("Open that file in a browser. It holds only the episodes that fit; `simgap view` shows them all.")
    if show:
        open_in_browser(path.resolve().as_uri())


def open_in_browser(address: str) -> None:
    # Without a screen, a text browser would take over the terminal.
    if sys.platform != "linux" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        webbrowser.open(address)
