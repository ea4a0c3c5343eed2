"""`status`."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from flows.cli.options import WorkspaceOption, checked_workspace
from flows.cli.terminal import say, table
from simgap._util.figures import SYNTHETIC, dollars, spend
from simgap.episode import MAIN_BATCH

if TYPE_CHECKING:
    from simgap.report.status import Status

RECENT, FILES = 5, 10


def status(
    context: typer.Context,
    everything: Annotated[bool, typer.Option("--all", help=f"Every batch, and not only the last {RECENT}.")] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Show what is done, what is missing and what it cost. Works during a run."""
    from simgap.report.status import read_status

    found = read_status(place := checked_workspace(context, workspace))
    if found.is_synthetic:
        say(f"{SYNTHETIC}\n", "bold yellow")
    batches = list(dict.fromkeys(row.batch for row in found.progress))
    shown = [name for name in batches if everything or name in (*batches[-RECENT:], found.latest_batch)]
    if shown:
        header = ["batch", "benchmark", "agent", "simulator", "planned", "done", "errored", "missing", "spend"]
        rows = []
        for row in (row for row in found.progress if row.batch in shown):
            numbers = (f"{n:,}" for n in (row.planned, row.done, row.errored, row.missing))
            rows.append([row.batch, *row.series, *numbers, spend(row.cost, row.unpriced)])
        table(header, rows)
        total = spend(sum(row.cost for row in found.progress), any(row.unpriced for row in found.progress))
        hidden = f" ({len(batches) - len(shown)} others are shown with --all)" if shown != batches else ""
        say(f"\nSpend over all batches{hidden}: {total}")
        if unplanned := sum(row.unplanned for row in found.progress):
            say(f"{unplanned:,} more episodes are stored, of tasks or trials that their batch no longer plans.")
        if retracted := dict.fromkeys(row.batch for row in found.progress if row.retracted and row.batch in shown):
            say(f"Retracted, and in no result: {', '.join(retracted)}")
    else:
        say(f"Nothing is planned to run. {found.why_no_plan}")
    others = {
        "the judge": found.judging,
        "checking models": found.checking,
        "next turns, tuning and erased episodes": found.tuning,
    }
    for purpose, spent in others.items():
        if spent:
            say(f"Spend on {purpose}: {spend(*spent)}")
    if found.budget is not None:
        say(f"Budget for each batch: {dollars(found.budget)}")
    if found.recruited:
        say()
        counts = ((row.group, row.finished, row.under_way, row.left, row.quota) for row in found.recruited)
        table(
            ["collected", "finished", "under way", "left", "quota"],
            [["–" if n is None else str(n) for n in row] for row in counts],
        )
        say(f"\nTurned away: {found.turned_away:,}. Spend on collecting: {spend(*found.collecting or (0, False))}")
    episodes = f"{found.human:,} episodes with people, {found.recorded:,} with simulators"
    say(f"Ingested and collected: {episodes}, {found.participants:,} people in participant tables")
    if again := found.to_ingest_again:
        say(f"An older simgap may have misread {len(again):,} files. Ingest each again, with the same flags:", "yellow")
        for path in again if everything else again[:FILES]:
            say(f"  {path}")
        more = f"--all lists the other {len(again) - FILES:,}. " if len(again) > FILES and not everything else ""
        say(f"{more}If one is now refused, `simgap retract FILE` takes out what was read from it.")
    _print_publish(found, place.awaits_rebuild)


def _print_publish(found: Status, erased: bool) -> None:
    """The last publish, and what to do next."""
    if found.published_at is None:
        say(f"Last publish: {'deleted, to erase a person' if erased else 'none'}. Run `simgap build`.")
    else:
        line = f"Last publish: {found.published_at:%Y-%m-%d %H:%M:%S} UTC."
        if found.unpublished:
            line += f" {found.unpublished:,} episodes were stored since: `simgap build` adds them."
        if found.withdrawn:
            line += f" {found.withdrawn:,} of its episodes no longer count: `simgap build` takes them out."
        say(line)
    if found.failed_check:
        say(f"A later build failed its checks: see {found.failed_check}", "yellow")
    latest = [row for row in found.progress if row.batch == found.latest_batch and not row.retracted]
    if left := sum(row.planned - row.done for row in latest):
        flag = "" if found.latest_batch == MAIN_BATCH else f" --batch {shlex.quote(latest[0].batch)}"
        say(f"`simgap run{flag}` runs the {left:,} missing or errored episodes, unless a run is at work on them.")
    elif found.published_at and not (found.unpublished or found.withdrawn or found.failed_check):
        say("Next: `simgap report` opens the results, and `simgap run` runs any episodes that are missing.")
