"""`schedule`."""

import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from flows.cli.options import WorkspaceOption, checked_workspace
from flows.cli.terminal import say

SIX_FIELDS = (
    "Warning: Prefect reads the first field as minutes and the sixth as seconds, where * means 60 runs in a minute. "
    "If the times below are not what you meant, give five fields, such as “0 2 * * *”."
)


def schedule(
    context: typer.Context,
    port: Annotated[
        int, typer.Option(min=1, max=65535, help="For the Prefect server, when none is configured.")
    ] = 4200,
    workspace: WorkspaceOption = None,
) -> None:
    """Run the study every night, until stopped. The time is set by [schedule] in study.toml."""
    import asyncio

    from flows.cron import next_runs
    from simgap._util.jsontext import digest
    from simgap.simulation.batch import check_runnable, pending_batch

    place = checked_workspace(context, workspace)
    root, settings = place.root.resolve(), place.study.schedule
    # Each night runs in a new Python, which would otherwise import a tasks.py or flows/ from this folder.
    os.environ["PYTHONSAFEPATH"] = "1"
    # Nobody watches this terminal, so it gets Prefect's log: that is what systemd keeps.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "INFO")
    os.environ.setdefault("PREFECT_LOGGING_INTERNAL_LEVEL", "CRITICAL")
    pending = pending_batch(place, next_runs(place, datetime.now(UTC))[0].date().isoformat())
    from flows.launcher import prefect_server
    from tasks.stage import has_server

    is_ours = not has_server()
    # A missing key should show now, and not at two in the morning.
    with prefect_server(port, lambda: check_runnable(place, pending)) as url:
        from prefect.exceptions import TerminationSignal
        from prefect.runner import Runner
        from prefect.schedules import Cron
        from prefect.settings import get_current_settings
        from prefect.types.entrypoint import EntrypointType

        from flows.backfill import backfill
        from flows.nightly import nightly

        (root / settings.inbox).mkdir(parents=True, exist_ok=True)
        say(f"Serving {pending.size:,} episodes at “{settings.cron}” in {settings.timezone}. Stop with Ctrl-C.")
        if has_seconds := len(settings.cron.split()) > 5:
            say(SIX_FIELDS, "yellow")
        runs = next_runs(place, datetime.now(UTC))
        first, *later = (run.strftime("%Y-%m-%d %H:%M:%S" if has_seconds else "%Y-%m-%d %H:%M") for run in runs)
        say(f"Next run: {first}. Then: {', '.join(later)}.")
        say(f"Inbox: {root / settings.inbox}. Prefect: {url.removesuffix('/api')}")
        if (
            is_ours
            and "PREFECT_API_AUTH_STRING" not in os.environ
            and (login := get_current_settings().api.auth_string)
        ):
            say(f"Its password is {login.get_secret_value()}. Set PREFECT_API_AUTH_STRING to choose your own.")
        say("To fill past nights for a new simulator, start the deployment simgap-backfill there.")
        # Several studies may share one server.
        name = f"{re.sub(r'[^A-Za-z0-9.-]', '-', root.name)}-{digest(str(root))[:6]}"
        alike: dict[str, Any] = {"parameters": {"workspace": str(root)}, "entrypoint_type": EntrypointType.MODULE_PATH}
        # Two at once, so that a long backfill does not hold up a night. They take turns by the workspace's locks.
        runner = Runner(name=name, pause_on_shutdown=True, limit=2)
        # Unlike `prefect.serve`, this hands each run the flow itself, so none is imported from the working folder.
        runner.add_flow(nightly, name=name, schedule=Cron(settings.cron, timezone=settings.timezone), **alike)
        runner.add_flow(backfill, name=name, **alike)
        with suppress(KeyboardInterrupt, TerminationSignal):
            asyncio.run(runner.start())
