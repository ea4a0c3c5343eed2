"""`collect` and `codes`."""

import gc
import re
import socket
from typing import Annotated

import typer

from flows.cli.options import WorkspaceOption, checked_workspace
from flows.cli.serving import serve
from flows.cli.terminal import say, table
from simgap._util.figures import SYNTHETIC, dollars
from simgap.errors import InputError, SimgapError

PROLIFIC = "&PROLIFIC_PID={{%PROLIFIC_PID%}}&STUDY_ID={{%STUDY_ID%}}&SESSION_ID={{%SESSION_ID%}}"


def collect(
    context: typer.Context,
    host: Annotated[str, typer.Option(help="The address to listen on. Put a TLS proxy in front.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on. 0 takes any free one.")] = 8700,
    url: Annotated[str | None, typer.Option(help="The proxy's public address, for the links and cookies.")] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Serve a web page on which people play the customer."""

    from simgap.collect.app import create_app
    from simgap.collect.service import CollectService
    from simgap.collect.setup import prepare, settings_of
    from simgap.store.connection import open_store

    if url is not None and not re.fullmatch(r"https?://[^\s/?#]+[^\s?#]*", url, re.IGNORECASE):
        raise InputError(f"--url must be an address such as https://study.example.org, with no ? or #, not {url!r}")
    place = checked_workspace(context, workspace)
    settings = settings_of(place)
    with place.lock("collect", wait=False), _listening(host, port) as listener, open_store(place, create=True) as db:
        setup = prepare(place, db)
        address = url or f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        link = f"{address.rstrip('/')}/?token={setup.secrets.link_token}"
        if setup.pack.manifest.synthetic:
            say(SYNTHETIC, "bold yellow")
        tasks = f"{settings.tasks_each} of {len(setup.selection.tasks)} tasks each"
        say(f"Collecting for {setup.agent.name} on {setup.pack.name}: {tasks}, within {dollars(settings.budget)}.")
        if host not in ("127.0.0.1", "::1", "localhost"):
            say("This port is open to other machines, without encryption.", "yellow")
        if settings.return_url and settings.quotas and not (settings.screened_out_code or settings.screened_out_url):
            say("People whose quota is full will get no code. To give one, set collect.screened_out_code.", "yellow")
        print(f"Link: {link}\nFor Prolific: {link}{PROLIFIC}", flush=True)
        say("`simgap status` shows progress, and `simgap build` publishes it. Ctrl-C stops; nothing is lost.")
        # Collecting what the imports left would stall every conversation at once.
        gc.freeze()
        serve(create_app(CollectService(setup, db), url), listener)


def codes(
    context: typer.Context,
    given: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CODE]...", help="Completion codes, participant codes or Prolific ids to check."),
    ] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """List or check participants' completion codes. Exits 1 if one of those has not completed."""
    from simgap.collect.code_list import HEADER, CodeList
    from simgap.store.connection import snapshot

    place = checked_workspace(context, workspace)
    with snapshot(place) as db:
        listed = CodeList(place, db)
        found = [listed.check(code) for code in given] if given else listed.everyone()
    if listed.is_synthetic:
        say(SYNTHETIC, "bold yellow")
    if not found:
        say("Nobody has taken part yet. `simgap collect` serves the study.")
        return
    if rows := [one.row for one in found if one.row]:
        table(HEADER, rows)
        say("`simgap forget CODE` erases a person, by either of their own codes.")
    if given and (problems := [one.problem for one in found if one.problem]):
        raise SimgapError("\n".join(problems))


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=512
        )
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}. Give another --port.") from None
    # Inherited by each connection. Without it, a reply in two parts waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
