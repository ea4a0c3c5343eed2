"""`schedule`."""

import os
import re
from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from flows.cli.options import WorkspaceOption, checked_workspace
from flows.cli.terminal import say
from flows.server import prefect_api


def schedule(
    context: typer.Context,
    port: Annotated[
        int, typer.Option(min=1, max=65535, help="For the Prefect server, when none is configured.")
    ] = 4200,
    workspace: WorkspaceOption = None,
) -> None:
    """Serve the nightly run on the cron and time zone in study.toml, until stopped."""
    from cronsim import CronSim

    from simgap.jsontext import digest
    from simgap.simulation.batch import check_runnable, pending_batch

    place = checked_workspace(context, workspace)
    root, settings = place.root.resolve(), place.study().schedule
    upcoming = next(CronSim(settings.cron, datetime.now(ZoneInfo(settings.timezone))))
    pending = pending_batch(place, upcoming.date().isoformat())
    # Each night runs in a new Python, which would otherwise import a tasks.py or flows/ from this folder.
    os.environ["PYTHONSAFEPATH"] = "1"
    # Nobody watches this terminal, so it gets Prefect's log: that is what systemd keeps.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "INFO")
    with prefect_api(port) as ready:
        # A missing key should show now, and not at two in the morning.
        check_runnable(place, pending)
        from prefect.schedules import Cron
        from prefect.types.entrypoint import EntrypointType

        from flows.nightly import nightly

        url = ready()
        (root / settings.inbox).mkdir(parents=True, exist_ok=True)
        say(f"Serving {pending.size:,} episodes a night at “{settings.cron}” in {settings.timezone}. Stop with Ctrl-C.")
        say(f"Next run: {upcoming:%Y-%m-%d %H:%M}. Inbox: {root / settings.inbox}. Prefect: {url.removesuffix('/api')}")
        nightly.serve(
            # Several studies may share one server.
            name=f"{re.sub(r'[^A-Za-z0-9.-]', '-', root.name)}-{digest(str(root))[:6]}",
            schedule=Cron(settings.cron, timezone=settings.timezone),
            parameters={"workspace": str(root)},
            limit=1,
            entrypoint_type=EntrypointType.MODULE_PATH,
            print_starting_message=False,
        )
