"""`compare`."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
import typer

from flows.cli.options import WorkspaceOption, checked_workspace
from flows.cli.pipeline import check_before_spending, load_flow
from flows.cli.terminal import say
from simgap.errors import InputError
from simgap.study.workspace import Workspace

if TYPE_CHECKING:
    from simgap.compare.answer import Comparison
    from simgap.compare.sides import Question

_SIDE = "AGENT or AGENT@BATCH"


def _share(value: float | None) -> float | None:
    if value is not None and not 0 < value < 1:
        raise typer.BadParameter("is a share between 0 and 1, as in study.toml: 0.05 means 5 points")
    return value


def compare(
    context: typer.Context,
    a: Annotated[str, typer.Argument(metavar="A", help=f"The baseline: {_SIDE}.")],
    b: Annotated[str, typer.Argument(metavar="B", help=f"The new one: {_SIDE}.")],
    fail_if_worse: Annotated[
        bool,
        typer.Option("--fail-if-worse", help="Exit 0 if B is shown to be within the margin, 1 if worse, and else 3."),
    ] = False,
    margin: Annotated[
        float | None,
        typer.Option(callback=_share, help="The drop that does not matter: 0.05 is 5 points. Default: the study's."),
    ] = None,
    allow_undecided: Annotated[
        bool, typer.Option("--allow-undecided", help="Exit 0 and not 3 where there is only too little data.")
    ] = False,
    run: Annotated[bool, typer.Option("--run", help="Simulate what is missing, until the answer is known.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="With --run: give the most that it can cost.")] = False,
    form: Annotated[Literal["text", "json"], typer.Option("--format", help="JSON is for CI.")] = "text",
    benchmark: Annotated[str | None, typer.Option(help="Compare only on this benchmark.")] = None,
    simulator: Annotated[str | None, typer.Option(help="Compare only with this simulator.")] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Say whether agent B is better than agent A, or may be released. Gives the tasks that it fixed and broke."""
    from flows.cli.comparison import print_comparison
    from simgap.compare.sides import Question

    place, asked = checked_workspace(context, workspace), Question(a, b, benchmark, simulator, margin, fail_if_worse)
    if allow_undecided and not fail_if_worse:
        raise InputError("--allow-undecided goes with --fail-if-worse")
    if dry_run:
        if not run or fail_if_worse or form == "json":
            raise InputError("--dry-run goes with --run, and compares nothing: leave out --fail-if-worse and --format")
        _print_estimate(place, asked)
        return
    found = _run(place, asked) if run else _stored(place, asked)
    if form == "json":
        print(json.dumps(msgspec.to_builtins(found), indent=1))
    else:
        print_comparison(found, fail_if_worse, allow_undecided)
    if fail_if_worse:
        raise typer.Exit(found.exit_status(allow_undecided))


def _stored(workspace: Workspace, asked: Question) -> Comparison:
    from simgap.compare import result, sides

    a, b = sides.read_sides(workspace.warehouse, asked)
    if asked.is_gate:
        sides.refuse_stale(workspace, a, b)
    return result.compare(sides.read_warehouse(workspace.warehouse, a, b), a, b, asked, workspace.study)


def _run(workspace: Workspace, asked: Question) -> Comparison:
    from simgap.compare.sequential import plan_run

    planned = plan_run(workspace, asked)
    with load_flow("compare", lambda: check_before_spending(workspace, planned.pending())) as flow:
        found: Comparison = flow(workspace, *asked)
    return found


def _print_estimate(workspace: Workspace, asked: Question) -> None:
    from flows.cli.dry_run import print_estimate
    from simgap.compare.sequential import plan_run

    say("This is the most that it can take. It stops sooner if the answer is known.")
    for pending in plan_run(workspace, asked).pending():
        print_estimate(workspace, pending)
