"""`compare`."""

from __future__ import annotations

import json
import math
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
    from simgap.compare.outcome import OutcomeComparison
    from simgap.compare.sides import Question, Side, Stored

_SIDE = "AGENT or AGENT@BATCH"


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
        typer.Option(
            help="The drop that does not matter: 0.05 is 5 points, or in --outcome's units. Default: the study's."
        ),
    ] = None,
    allow_undecided: Annotated[
        bool, typer.Option("--allow-undecided", help="Exit 0 and not 3 where there is only too little data.")
    ] = False,
    run: Annotated[bool, typer.Option("--run", help="Simulate what is missing, until the answer is known.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="With --run: give the most that it can cost.")] = False,
    form: Annotated[Literal["text", "json"], typer.Option("--format", help="JSON is for CI.")] = "text",
    benchmark: Annotated[str | None, typer.Option(help="Compare only on this benchmark.")] = None,
    simulator: Annotated[str | None, typer.Option(help="Compare only with this simulator.")] = None,
    outcome: Annotated[str | None, typer.Option(metavar="NAME", help="Compare this outcome, and not success.")] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Say whether agent B is better than agent A, or may be released. Gives the tasks that it fixed and broke."""
    from flows.cli.comparison import print_comparison
    from flows.cli.outcome_comparison import print_outcome_comparison
    from simgap.compare.answer import Comparison
    from simgap.compare.sides import Question

    place, asked = checked_workspace(context, workspace), Question(a, b, benchmark, simulator, margin, fail_if_worse)
    if allow_undecided and not fail_if_worse:
        raise InputError("--allow-undecided goes with --fail-if-worse")
    if margin is not None and not 0 < margin < (math.inf if outcome else 1):
        cause = "must be above 0" if outcome else "is a share between 0 and 1, as in study.toml: 0.05 means 5 points"
        raise typer.BadParameter(cause, param_hint="'--margin'")
    if outcome and (run or dry_run):
        raise InputError("--outcome compares what is stored. Simulate first with `simgap run`, and leave out --run.")
    if dry_run:
        if not run or fail_if_worse or form == "json":
            raise InputError("--dry-run goes with --run, and compares nothing: leave out --fail-if-worse and --format")
        _print_estimate(place, asked)
        return
    found = _on_outcome(place, asked, outcome) if outcome else _run(place, asked) if run else _stored(place, asked)
    if form == "json":
        print(json.dumps(msgspec.to_builtins(found), indent=1))
    elif isinstance(found, Comparison):
        print_comparison(found, fail_if_worse, allow_undecided)
    else:
        print_outcome_comparison(found, fail_if_worse)
    if fail_if_worse:
        raise typer.Exit(found.exit_status(allow_undecided))


def _read(workspace: Workspace, asked: Question) -> tuple[Stored, Side, Side]:
    from simgap.compare import sides

    a, b = sides.read_sides(workspace.warehouse, asked)
    if asked.is_gate:
        sides.refuse_stale(workspace, a, b)
    return sides.read_warehouse(workspace.warehouse, a, b), a, b


def _stored(workspace: Workspace, asked: Question) -> Comparison:
    from simgap.compare import result

    return result.compare(*_read(workspace, asked), asked, workspace.study)


def _on_outcome(workspace: Workspace, asked: Question, given: str) -> OutcomeComparison:
    from simgap.compare.outcome import compare_outcome, read_outcome
    from simgap.episode.participants import attribute_name

    (stored, a, b), name = _read(workspace, asked), attribute_name(given)
    return compare_outcome(stored, read_outcome(workspace.warehouse, name), a, b, asked, workspace.study, name)


def _run(workspace: Workspace, asked: Question) -> Comparison:
    from simgap.compare.sequential import plan_run

    planned = plan_run(workspace, asked)
    with load_flow("compare", lambda: check_before_spending(workspace, planned.pending())) as flow:
        found: Comparison = flow(workspace, *asked)
    return found


def _print_estimate(workspace: Workspace, asked: Question) -> None:
    from flows.cli.dry_run import print_estimate
    from simgap.compare.sequential import plan_run

    batches = plan_run(workspace, asked).pending()
    say("This is the most that it can take. It stops sooner if the answer is known.")
    for pending in batches:
        print_estimate(workspace, pending)
