"""`fork`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from flows.cli.options import WorkspaceOption, checked_workspace
from flows.cli.pipeline import DryRun, check_before_spending, load_flow
from flows.cli.terminal import say, table
from simgap.study.workspace import Workspace

if TYPE_CHECKING:
    from simgap.simulation.batch import PendingBatch


def fork(
    context: typer.Context,
    episode: Annotated[str, typer.Argument(help="An episode_id, or its first few characters.")],
    at: Annotated[int, typer.Option(metavar="POSITION", help="The first message to play anew, as `show` numbers it.")],
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the episode's own.")] = None,
    simulator: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the episode's own.")] = None,
    trials: Annotated[int, typer.Option(min=1, metavar="N", help="How many times to play on.")] = 5,
    dry_run: DryRun = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Play on from any turn of an episode, and count the passes."""
    from flows.cli.dry_run import print_estimate
    from simgap.simulation.fork import pending_forks

    place = checked_workspace(context, workspace)
    pending, _ = pending_forks(place, episode, at, agent, simulator, trials)
    if dry_run:
        print_estimate(place, pending)
        return
    with load_flow("fork", lambda: check_before_spending(place, [pending])) as flow:
        from flows.outcome import Incomplete

        try:
            outcome, shortfall = flow(place, episode, at, agent, simulator, trials), None
        except Incomplete as error:
            outcome, shortfall = error.outcome, error
    # Not that the results leave the batch out, which goes without saying.
    outcome.unused_by = []
    for line in outcome.headlines():
        say(line)
    if outcome.summary is not None:
        _print_forks(place, pending)
    if shortfall:
        raise shortfall


def _print_forks(workspace: Workspace, pending: PendingBatch) -> None:
    from simgap._util.figures import SYNTHETIC
    from simgap.report.findings.forks import how_forks_went

    assert pending.config.fork is not None
    found = how_forks_went(workspace.warehouse, pending.planned[0], pending.config.fork)
    if found.is_synthetic:
        say(SYNTHETIC, "bold yellow")
    say(f"\n{found.claim}", "bold")
    if found.table:
        table(found.table.header, found.table.rows)
    for line in (*found.caveats, *filter(None, [found.next_step])):
        say(line)
