"""`compare`."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
import typer
from msgspec.structs import astuple

from flows.cli.options import WorkspaceOption, checked_workspace
from flows.cli.pipeline import check_before_spending, started
from flows.cli.terminal import say, table
from simgap.errors import InputError
from simgap.figures import SYNTHETIC, dollars, listed, percent, points
from simgap.workspace import Workspace

if TYPE_CHECKING:
    from simgap.compare.result import Comparison, WithUser
    from simgap.compare.sides import Question

# Of each user's fixed and of its broken tasks. JSON has them all.
MOST_TASKS = 10
_SIDE = "AGENT or AGENT@BATCH"


def compare(
    context: typer.Context,
    a: Annotated[str, typer.Argument(metavar="A", help=f"The baseline: {_SIDE}.")],
    b: Annotated[str, typer.Argument(metavar="B", help=f"The new one: {_SIDE}.")],
    fail_if_worse: Annotated[bool, typer.Option("--fail-if-worse", help="Exit 1 if B is worse beyond noise.")] = False,
    run: Annotated[bool, typer.Option("--run", help="Simulate what is missing, until the answer is known.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="With --run: give the most that it can cost.")] = False,
    form: Annotated[Literal["text", "json"], typer.Option("--format", help="JSON is for CI.")] = "text",
    benchmark: Annotated[str | None, typer.Option(help="Compare only on this benchmark.")] = None,
    simulator: Annotated[str | None, typer.Option(help="Compare only with this simulator.")] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Say whether agent B is better than agent A. Gives the difference by user, and the tasks fixed and broken."""
    from simgap.compare.sides import Question

    place, asked = checked_workspace(context, workspace), Question(a, b, benchmark, simulator)
    if dry_run:
        if not run or fail_if_worse or form == "json":
            raise InputError("--dry-run goes with --run, and compares nothing: leave out --fail-if-worse and --format")
        _print_estimate(place, asked)
        return
    found = _run(place, asked) if run else _stored(place, asked)
    if form == "json":
        print(json.dumps(msgspec.to_builtins(found), indent=1))
    else:
        _print(found)
    if fail_if_worse and found.is_worse:
        raise typer.Exit(1)


def _stored(workspace: Workspace, asked: Question) -> Comparison:
    from simgap.compare import result, sides

    stored = sides.read_warehouse(workspace.warehouse)
    a, b = (sides.side_of(text, set(stored.episodes["agent"])) for text in asked[:2])
    return result.compare(stored, a, b, asked, workspace.study().analysis.margin)


def _run(workspace: Workspace, asked: Question) -> Comparison:
    from simgap.compare.sequential import plan_run

    planned = plan_run(workspace, asked)
    with started("compare", lambda: check_before_spending(workspace, planned.pending())) as flow:
        found: Comparison = flow(workspace, *asked)
    return found


def _print_estimate(workspace: Workspace, asked: Question) -> None:
    from flows.cli.dry_run import print_estimate
    from simgap.compare.sequential import plan_run

    say("This is the most that it can take. It stops sooner if the answer is known.")
    for pending in plan_run(workspace, asked).pending():
        print_estimate(workspace, pending)


def _print(found: Comparison) -> None:
    if found.is_synthetic:
        say(f"{SYNTHETIC}\n", "bold yellow")
    say(f"{_answer(found)}\n", "bold")
    header = ["benchmark", "user", "tasks", "A", "B", "B − A in points", "95% interval", "p", "B is"]
    table(header, map(_line, found.users))
    say(f"\nA is {found.a}, and B is {found.b}. The intervals cover other tasks like these too.")
    if len(found.users) > 1:
        say(f"With {len(found.users)} users, one p may be low by luck, so the last column asks for stronger evidence.")
    if found.simulators_agree is not None:
        agree = "agree on which is ahead" if found.simulators_agree else "disagree on which is ahead"
        say(
            f"The simulators {agree}" + (", though some of the differences may be noise." if _undecided(found) else ".")
        )
    if found.stopped_because:
        saved = f", and saved {found.episodes_saved:,}" if found.episodes_saved else ""
        say(f"{found.stopped_because} This ran {found.episodes_run:,} episodes{saved}. Cost: {dollars(found.cost)}.")
        say("The intervals and p allow for stopping early.")
    for caveat in found.caveats:
        say(caveat, "yellow")
    for one in found.users:
        _print_tasks(one)
    say("\nWhat to do next", "bold")
    for step in _next_steps(found):
        say(step)


def _line(one: WithUser) -> list[str]:
    rates = percent(one.a_success_rate), percent(one.b_success_rate)
    difference = points(one.difference), f"{points(one.ci_low)} to {points(one.ci_high)}", f"{one.p_value:.3f}"
    return [one.benchmark, one.user, str(one.tasks), *rates, *difference, one.verdict]


def _undecided(found: Comparison) -> list[WithUser]:
    return [one for one in found.users if one.verdict == "undecided"]


def _answer(found: Comparison) -> str:
    def users(verdict: str) -> str:
        return listed(list(dict.fromkeys(one.user for one in found.users if one.verdict == verdict)))

    a, b = found.a, found.b
    return {
        "better": f"{b} is better than {a} with {users('better')}, beyond noise.",
        "worse": f"{b} is worse than {a} with {users('worse')}, beyond noise.",
        "mixed": f"{b} is better than {a} with {users('better')}, but worse with {users('worse')}.",
        "same": f"{b} is as good as {a}, within ±{100 * found.margin:g} points.",
        "undecided": f"There is too little data to say whether {b} is better or worse than {a}.",
    }[found.verdict]


def _print_tasks(one: WithUser) -> None:
    if not (one.broken or one.fixed):
        return
    say(f"\nWith {one.user} on {one.benchmark}: {len(one.broken)} broken, {len(one.fixed)} fixed", "bold")
    rows = [
        [change, task_id, f"{a_rate:.0%}", f"{b_rate:.0%}", a_episode[:10], b_episode[:10]]
        for change, tasks in (("broken", one.broken), ("fixed", one.fixed))
        for task_id, a_rate, b_rate, a_episode, b_episode in map(astuple, tasks[:MOST_TASKS])
    ]
    table(["change", "task", "A", "B", "A's episode", "B's episode"], rows)
    if left := len(one.broken) + len(one.fixed) - len(rows):
        say(f"{left} more are in --format json.")


def _next_steps(found: Comparison) -> list[str]:
    steps = []
    if broken := [task for one in found.users for task in one.broken]:
        a, b = broken[0].a_episode_id[:10], broken[0].b_episode_id[:10]
        both = f"`simgap view {a} {b}` puts both agents side by side"
        steps.append(f"Read a broken task: `simgap show {b}`; {both}. With few trials, some flip by chance.")
    for one in _undecided(found) if found.verdict == "undecided" else ():
        cost = "" if one.cost_to_settle is None else f", for about {dollars(one.cost_to_settle)}"
        how = "Raise `trials` or add tasks, and give --run." if one.simulator else "`simgap collect` gathers them."
        steps.append(f"With {one.user}, settling it takes at least {one.episodes_needed:,} more episodes{cost}. {how}")
    if all(one.simulator for one in found.users):
        steps.append("No people are in this comparison. `simgap report` says how far to trust each simulator.")
    return steps or ["`simgap report` sets both agents beside the others."]
