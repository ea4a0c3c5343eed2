"""The `simgap` command. Commands import what they need when they run, so that `--help` is quick."""

import errno
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from flows.cli import (
    benchmark,
    check,
    collect,
    compare,
    export,
    fork,
    ingest,
    labels,
    pipeline,
    plan,
    report,
    schedule,
    setup,
    show,
    sql,
    status,
    tune,
    view,
    withdraw,
)
from flows.cli.options import WorkspaceOption
from flows.cli.terminal import complain
from simgap.errors import SimgapError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"simgap {version('simgap')}")
        raise typer.Exit


@app.callback()
def simgap(
    context: typer.Context,
    workspace: WorkspaceOption = None,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """How far to trust simulated users on τ-bench, for whom, and why not. Start with `simgap demo`."""
    context.obj = workspace


COMMANDS: tuple[Callable[..., None], ...] = (
    setup.demo, setup.init, ingest.ingest, ingest.download, check.check, pipeline.run, report.report, view.view,
    compare.compare, fork.fork, tune.tune, plan.plan, collect.collect, collect.codes, schedule.schedule,
    pipeline.backfill, status.status, pipeline.judge, pipeline.build, sql.sql, show.show, export.export,
    withdraw.retract, withdraw.forget, plan.sweep,
)  # fmt: skip
for command in COMMANDS:
    app.command()(command)
app.add_typer(benchmark.app, name="benchmark")
app.add_typer(labels.app, name="labels")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except SimgapError as error:
        complain(str(error))
        sys.exit(error.exit_status)
    except OSError as error:
        way_out = "Free some space and run again; what was stored is safe." if error.errno == errno.ENOSPC else ""
        complain(f"{error.filename or 'system error'}: {error.strerror or error}. {way_out}")
        sys.exit(1)
    except SystemExit as ending:
        # Typer's status for Ctrl-C.
        if ending.code == 130:
            complain("stopped on request. What was stored is safe, and the old warehouse stays.")
            sys.exit(1)
        raise
