"""`ingest`, `run`, `backfill` and `build`."""

from __future__ import annotations

import gc
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from flows.commands.options import BatchOption, WorkspaceOption, checked_workspace, named
from flows.commands.terminal import print_summary, say
from flows.server import prefect_api
from simgap.episode import MAIN_BATCH
from simgap.errors import InputError
from tasks.workspace import Workspace

if TYPE_CHECKING:
    from tasks.outcome import Outcome

DryRun = Annotated[bool, typer.Option("--dry-run", help="List what is missing and estimate its cost. Call no model.")]


def _name(help_text: str) -> Any:
    return typer.Option(metavar="NAME", callback=named, help=help_text)


def ingest(
    context: typer.Context,
    paths: Annotated[list[Path] | None, typer.Argument(help="τ-bench results or chat logs, gzipped or not.")] = None,
    benchmark: Annotated[str | None, _name("The pack. Default: the one that the episodes fit.")] = None,
    agent: Annotated[str | None, _name("The agent. Default: what the file says.")] = None,
    simulator: Annotated[str | None, _name("The simulator. Default: what the file says.")] = None,
    human: Annotated[bool, typer.Option("--human", help="The users were people.")] = False,
    participants: Annotated[Path | None, typer.Option(metavar="FILE", help="A CSV with one row a person.")] = None,
    batch: BatchOption = MAIN_BATCH,
    no_build: Annotated[bool, typer.Option("--no-build", help="Only store; build later.")] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Store recorded episodes and participants, then build.

    Repeating an ingest changes nothing. Repeating it with corrected flags relabels the episodes.
    """
    from simgap.formats.episodes import format_of
    from simgap.formats.participants import read_participants
    from simgap.formats.recorded import Names

    if human and simulator:
        raise InputError("give --simulator or --human, not both")
    if not paths and not participants:
        raise InputError("give at least one file of episodes, or --participants")
    place = checked_workspace(context, workspace)
    # What can be refused at a glance is refused before the wait for Prefect.
    for path in paths or ():
        format_of(path)
    if participants:
        read_participants(participants)

    with started("ingest") as flow:
        flags = Names(benchmark, agent, simulator, human)
        ingested, summary = flow(place, paths or [], flags, batch, participants, not no_build)
    for file in ingested.files:
        for (pack, its_agent, its_simulator), count in file.labels.items():
            user = f"simulator {its_simulator}" if its_simulator else "people"
            say(f"{file.name}: {count:,} episodes ({file.format}) of agent {its_agent} with {user} on {pack}")
    for what, changes in (("Episodes", ingested.episodes), ("Participants", ingested.participants)):
        if changes:
            say(f"{what}: {_listed(changes)}.")
    print_summary(summary, place.warehouse) if summary else say("Not built. Publish with `simgap build`.")


def run(
    context: typer.Context, batch: BatchOption = MAIN_BATCH, dry_run: DryRun = False, workspace: WorkspaceOption = None
) -> None:
    """Simulate what the batch lacks, then build."""
    _run(checked_workspace(context, workspace), batch, None, dry_run)


def backfill(
    context: typer.Context,
    simulator: Annotated[str, typer.Argument(help="A simulator in study.toml.")],
    batch: BatchOption = MAIN_BATCH,
    dry_run: DryRun = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Simulate one simulator's missing cells and nothing else, then build."""
    _run(checked_workspace(context, workspace), batch, simulator, dry_run)


def build(context: typer.Context, workspace: WorkspaceOption = None) -> None:
    """Grade, attribute, aggregate, check and publish what is stored. Calls no model."""
    place = checked_workspace(context, workspace)
    with started("build") as flow:
        summary = flow(place)
    print_summary(summary, place.warehouse)


@contextmanager
def started(name: str, meanwhile: Callable[[], object] = lambda: None) -> Iterator[Any]:
    """The flow of that name, with a Prefect server ready for it."""
    from tasks.progress import progress

    with prefect_api() as ready:
        with progress("Starting Prefect"):
            # Our dependencies load a million objects that all stay. Spare the collector from walking them.
            gc.disable()
            try:
                meanwhile()
                flow = getattr(import_module(f"flows.{name}"), name)
            finally:
                gc.freeze()
                gc.enable()
            ready()
        yield flow


def tell(workspace: Workspace, start: Callable[[], Outcome]) -> None:
    """Print how a run went, also when it fell short."""
    from tasks.outcome import Incomplete

    try:
        outcome, shortfall = start(), None
    except Incomplete as error:
        outcome, shortfall = error.outcome, error
    say(outcome.headline())
    if outcome.summary:
        print_summary(outcome.summary, workspace.warehouse)
    for flag in outcome.flags():
        say(f"Flag: {flag}", "bold yellow")
    if shortfall:
        raise shortfall


def _run(workspace: Workspace, batch: str, simulator: str | None, dry_run: bool) -> None:
    from flows.commands.dry_run import print_plan
    from tasks.planning import check_runnable, plan_batch

    plan = plan_batch(workspace, batch, simulator)
    if dry_run:
        print_plan(workspace, plan)
        return
    with started("run", lambda: check_runnable(workspace, plan)) as flow:
        tell(workspace, lambda: flow(workspace, batch, simulator))


def _listed(changes: Counter[str]) -> str:
    return ", ".join(f"{count:,} {change}" for change, count in changes.items())
