"""`status`."""

from typing import Annotated

import typer

from flows.cli.options import WorkspaceOption, checked_workspace
from flows.cli.terminal import say, table
from simgap.figures import SYNTHETIC, dollars

RECENT = 5


def status(
    context: typer.Context,
    everything: Annotated[bool, typer.Option("--all", help=f"Every batch, and not only the last {RECENT}.")] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Show planned, done and errored cells, spend, and the last publish. Works during a run."""
    from simgap.status import read_status

    found = read_status(checked_workspace(context, workspace))
    if found.is_synthetic:
        say(f"{SYNTHETIC}\n", "bold yellow")
    batches = list(dict.fromkeys(row.batch for row in found.progress))
    shown = batches if everything else batches[-RECENT:]
    if shown:
        header = ["batch", "benchmark", "agent", "simulator", "planned", "done", "errored", "missing", "spend"]
        rows = []
        for row in (row for row in found.progress if row.batch in shown):
            numbers = (f"{n:,}" for n in (row.planned, row.done, row.errored, row.missing))
            rows.append([row.batch, *row.series, *numbers, _spend(row.cost, row.unpriced)])
        table(header, rows)
        total = _spend(sum(row.cost for row in found.progress), any(row.unpriced for row in found.progress))
        hidden = f" ({len(batches) - len(shown)} earlier ones are shown with --all)" if shown != batches else ""
        say(f"\nSpend over all batches{hidden}: {total}")
    else:
        say(f"Nothing is planned: {found.why_no_plan}")
    for purpose, spent in (("the judge", found.judging), ("checking models", found.checking)):
        if spent:
            say(f"Spend on {purpose}: {_spend(*spent)}")
    if found.budget is not None:
        say(f"Budget for each batch: {dollars(found.budget)}")
    if found.recruited:
        say()
        counts = ((row.group, row.finished, row.under_way, row.left, row.quota) for row in found.recruited)
        table(
            ["collected", "finished", "under way", "left", "quota"],
            [["–" if n is None else str(n) for n in row] for row in counts],
        )
        say(f"\nTurned away: {found.turned_away:,}. Spend on collecting: {_spend(*found.collecting or (0, False))}")
    episodes = f"{found.human:,} episodes with people, {found.recorded:,} with simulators"
    say(f"Ingested and collected: {episodes}, {found.participants:,} participants")
    if found.published_at is None:
        say("Last publish: none. Run `simgap build`.")
    else:
        behind = (
            f" {found.unpublished:,} episodes were stored since: `simgap build` adds them." if found.unpublished else ""
        )
        say(f"Last publish: {found.published_at:%Y-%m-%d %H:%M:%S} UTC.{behind}")
    if found.failed_check:
        say(f"A later build failed its checks: see {found.failed_check}", "yellow")
    elif found.published_at and not found.unpublished:
        say("`simgap run` does any cells that are missing or errored, and `simgap report` writes the report.")


def _spend(cost: float, unpriced: bool) -> str:
    return dollars(cost) if not unpriced else f"{dollars(cost)} + unknown" if cost else "unknown"
