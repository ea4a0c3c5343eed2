"""`run`, `backfill`, `judge` and `build`."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import date, datetime
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any

import typer

from flows.cli.options import WorkspaceOption, checked_workspace, named
from flows.cli.terminal import print_summary, say
from simgap._util.workers import loading
from simgap.episode import MAIN_BATCH
from simgap.errors import InputError, SimgapError
from simgap.study.workspace import Workspace

if TYPE_CHECKING:
    from flows.outcome import Outcome
    from simgap.simulation.batch import PendingBatch

DryRun = Annotated[bool, typer.Option("--dry-run", help="List what is missing and estimate its cost. Call no model.")]


def _date_option(flag: str, help: str) -> Any:
    return typer.Option(flag, formats=["%Y-%m-%d"], metavar="DATE", help=help)


def run(
    context: typer.Context,
    batch: Annotated[
        str | None, typer.Option(metavar="NAME", callback=named, help="This pass over the study. Default: main.")
    ] = None,
    scratch: Annotated[
        bool, typer.Option("--scratch", help="Try something out, in a batch that only compare, show and view use.")
    ] = False,
    simulator: Annotated[str | None, typer.Option(metavar="NAME", help="Run only this simulator.")] = None,
    next_turn: Annotated[
        bool, typer.Option("--next-turn", help="Ask for single turns at points of people's chats. Needs no agent.")
    ] = False,
    turns: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="With --next-turn: how many points. Default: 600.")
    ] = None,
    dry_run: DryRun = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Run the missing episodes, then update the results."""
    from simgap.simulation.batch import other_batch, scratch_batch

    place = checked_workspace(context, workspace)
    if next_turn:
        if batch or scratch:
            raise InputError("next turns are in no batch of the study. Leave out --batch and --scratch.")
        _run_turns(place, simulator, turns, dry_run)
        return
    if turns:
        raise InputError("--turns needs --next-turn.")
    if simulator and not (batch or scratch) and (newest := other_batch(place, MAIN_BATCH)):
        say(f"This fills batch {MAIN_BATCH}. To set it beside the other simulators, give --batch {newest}.", "yellow")
    _run(place, scratch_batch(place, batch, simulator) if scratch else batch or MAIN_BATCH, simulator, dry_run, scratch)


def backfill(
    context: typer.Context,
    simulator: Annotated[str, typer.Argument(help="A simulator in study.toml.")],
    dry_run: DryRun = False,
    workspace: WorkspaceOption = None,
    first: Annotated[datetime | None, _date_option("--from", "Fill each nightly batch from this date on.")] = None,
    last: Annotated[datetime | None, _date_option("--to", "The last night to fill. Default: the newest.")] = None,
    budget: Annotated[
        float | None, typer.Option(min=0, help="Dollars for all those nights. Default: the study's `budget`.")
    ] = None,
) -> None:
    """Run a new simulator in a range of past nights. Then update the results."""
    from simgap.simulation.nights import newest_night

    place = checked_workspace(context, workspace)
    if not first:
        raise InputError(
            f"give the first night as --from DATE. For one batch, use `simgap run --simulator {simulator}`."
        )
    until = last.date() if last else max(first.date(), newest_night(place))
    _fill_nights(place, simulator, first.date(), until, budget, dry_run)


def judge(
    context: typer.Context,
    dry_run: DryRun = False,
    retry_void: Annotated[
        bool, typer.Option("--retry-void", help="Pay to ask again where a reply was unusable.")
    ] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Get the judge's missing rulings, then update the results."""
    from flows.cli.dry_run import print_judge_estimate
    from simgap.scoring.judge.pending import check_judge

    place = checked_workspace(context, workspace)
    if dry_run:
        print_judge_estimate(place, retry_void)
        return
    with load_flow("judge", lambda: check_judge(place)) as flow:
        print_outcome(place, lambda: flow(place, retry_void))


def build(
    context: typer.Context,
    full: Annotated[bool, typer.Option("--full", help="Grade every episode again, and reuse nothing.")] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Update the results and the report from what is stored. Calls no model."""
    from simgap.warehouse.connection import connect

    rebuild(place := checked_workspace(context, workspace), full)
    with connect(place.warehouse) as db:
        faults = db.execute("SELECT detail FROM marts.data_quality WHERE check_name LIKE 'marts/%'").fetchall()
    if faults:
        raise SimgapError(
            "\n  ".join(["some of your marts failed. The rest is published.", *(one for (one,) in faults)])
        )


def rebuild(workspace: Workspace, full: bool = False) -> None:
    with load_flow("build", calls_models=False) as flow:
        summary = flow(workspace, full)
    print_summary(summary, workspace.warehouse)


@contextmanager
def load_flow(name: str, meanwhile: Callable[[], object] = lambda: None, *, calls_models: bool = True) -> Iterator[Any]:
    """The flow of that name, ready to call. With no Prefect server set, only one that calls models gets one of ours."""
    from simgap._util.progress import progress

    # Prefect's log still goes to its server; the terminal gets our summary.
    for setting in ("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "PREFECT_LOGGING_INTERNAL_LEVEL"):
        os.environ.setdefault(setting, "CRITICAL")
    logging.raiseExceptions = False
    with ExitStack() as stack:
        with progress("Starting"), loading():
            from flows import launcher
            from tasks.stage import has_server

            if calls_models or has_server():
                stack.enter_context(
                    launcher.prefect_server(None, lambda: (meanwhile(), import_module(f"flows.{name}")))
                )
            flow: Any = launcher.runnable(getattr(import_module(f"flows.{name}"), name))
        yield flow


def check_before_spending(workspace: Workspace, batches: list[PendingBatch]) -> None:
    from simgap.scoring.judge.pending import check_judge
    from simgap.simulation.batch import check_runnable

    for pending in batches:
        check_runnable(workspace, pending)
    if workspace.study.judge:
        check_judge(workspace)


def print_outcome(workspace: Workspace, start: Callable[[], Outcome]) -> None:
    """Print how a run went, also when it fell short."""
    from flows.outcome import Incomplete

    try:
        outcome, shortfall = start(), None
    except Incomplete as error:
        outcome, shortfall = error.outcome, error
    for line in outcome.headlines():
        say(line)
    if outcome.summary and not outcome.is_scratch:
        print_summary(outcome.summary + (outcome.alerts.flags if outcome.alerts else []), workspace.warehouse)
    if shortfall:
        raise shortfall


def _run(workspace: Workspace, batch: str, simulator: str | None, dry_run: bool, scratch: bool = False) -> None:
    from flows.cli.dry_run import print_estimate
    from simgap.simulation.batch import pending_batch

    pending = pending_batch(workspace, batch, simulator)
    if dry_run:
        print_estimate(workspace, pending)
        return
    with load_flow("run", lambda: check_before_spending(workspace, [pending])) as flow:
        print_outcome(workspace, lambda: flow(workspace, batch, simulator, scratch))


def _run_turns(workspace: Workspace, simulator: str | None, turns: int | None, dry_run: bool) -> None:
    from flows.cli.dry_run import print_turns_estimate
    from simgap.simulation.next_turn import TURNS, pending_turns
    from simgap.store.connection import open_store

    with open_store(workspace) as db:
        pending = pending_turns(workspace, db, simulator, turns or TURNS)
    if dry_run:
        print_turns_estimate(pending)
        return
    with load_flow("next_turn", pending.check) as flow:
        print_outcome(workspace, lambda: flow(workspace, simulator, turns or TURNS))


def _fill_nights(
    workspace: Workspace, simulator: str, first: date, last: date, budget: float | None, dry_run: bool
) -> None:
    from flows.cli.dry_run import print_nights_estimate
    from simgap.simulation.batch import pending_batch
    from simgap.simulation.nights import plan_nights

    nights = plan_nights(workspace, simulator, first, last, budget)
    pending = [pending_batch(workspace, batch, simulator, part) for batch, part in nights.parts.items()]
    if dry_run:
        print_nights_estimate(workspace, nights, pending)
        return
    with load_flow("backfill", lambda: check_before_spending(workspace, pending)) as flow:
        print_outcome(workspace, lambda: flow(workspace.root.resolve(), simulator, first, last, budget))
