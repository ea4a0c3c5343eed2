"""`view`."""

from __future__ import annotations

import getpass
import html
import secrets
import socket
import threading
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlencode

import typer

from flows.cli.options import WorkspaceOption, named, workspace_of
from flows.cli.report import open_in_browser
from flows.cli.serving import serve
from flows.cli.terminal import say
from simgap._util.figures import SYNTHETIC
from simgap.errors import InputError

if TYPE_CHECKING:
    from simgap.report.view.viewer import Viewer

HOST, PORT = "127.0.0.1", 8710


def view(
    context: typer.Context,
    episodes: Annotated[
        list[str] | None, typer.Argument(metavar="[EPISODE]...", help="An id to open, or two to put side by side.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help=f"The port. Default: {PORT}, or a free one.")
    ] = None,
    labeller: Annotated[
        str | None, typer.Option(callback=named, help="The name to store labels under. Default: your login name.")
    ] = None,
    show: Annotated[bool, typer.Option("--open/--no-open", help="Open it in a browser.")] = True,
    workspace: WorkspaceOption = None,
) -> None:
    """Serve the report with every episode, to search and label."""

    from simgap.report.view.app import create_app
    from simgap.report.view.viewer import Viewer

    place = workspace_of(context, workspace)
    if len(episodes := episodes or []) > 2:
        raise InputError("give one episode to open, or two to put side by side.")
    labeller = labeller or _login_name()
    with closing(Viewer(place, labeller)) as viewer:
        _describe(viewer, labeller)
        opened = dict(zip(("episode", "beside"), map(viewer.id_starting, episodes), strict=False))
        token, fragment = secrets.token_urlsafe(24), f"#{urlencode(opened)}" if opened else ""
        with _listening(port) as listener, TemporaryDirectory() as private:
            address = f"http://{HOST}:{listener.getsockname()[1]}/?token={token}{fragment}"
            print(f"Open {address}\nCtrl-C stops it. Builds and runs can go on meanwhile.", flush=True)
            if show:
                # By way of a file that only this account can read, because every account sees a browser's arguments.
                page = Path(private, "simgap-view.html")
                page.write_text(
                    f'<meta http-equiv="refresh" content="0; url={html.escape(address)}">', encoding="utf-8"
                )
                # Some browsers' commands return only when they are closed.
                threading.Thread(target=open_in_browser, args=[page.as_uri()], daemon=True).start()
            serve(create_app(viewer, token), listener)


def _describe(viewer: Viewer, labeller: str) -> None:
    snapshot = viewer.current()
    if snapshot.data["build"]["synthetic"]:
        say(SYNTHETIC, "bold yellow")
    people = " People's transcripts are among them." if snapshot.data["has_people"] else ""
    say(f"Serving {len(snapshot.ids):,} episodes on this machine, to whoever has the address below.{people}")
    if viewer.can_label:
        say(f"Labels are stored as {labeller}'s. `simgap build` puts them into the figures.")


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "viewer"


def _listening(port: int | None) -> socket.socket:
    try:
        listener = socket.create_server((HOST, PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listening(0)
        raise InputError(f"cannot listen on port {port}: {error.strerror}. Give another --port.") from None
    # Inherited by each connection. Without it, a reply in two parts waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
