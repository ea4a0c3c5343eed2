"""`tune`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from flows.cli.options import WorkspaceOption, checked_workspace
from flows.cli.pipeline import load_flow
from flows.cli.terminal import print_summary, say
from simgap._util.figures import dollars
from simgap.errors import InputError, SimgapError
from simgap.study.workspace import Workspace

if TYPE_CHECKING:
    from simgap.store.tunings import Method
    from simgap.tuning.steps import Request


def tune(
    context: typer.Context,
    simulators: Annotated[
        list[str], typer.Argument(metavar="SIMULATOR...", help="Simulators that have run on people's tasks.")
    ],
    name: Annotated[str, typer.Option(metavar="NEW", help="The tuned simulator's name.")],
    mix: Annotated[bool, typer.Option("--mix", help="Blend them. Calls no model.")] = False,
    personas: Annotated[bool, typer.Option("--personas", help="Give the best of them personas. The default.")] = False,
    prompt: Annotated[bool, typer.Option("--prompt", help="Search for a better prompt, which [judge] writes.")] = False,
    episodes: Annotated[int, typer.Option(min=1, help="About how many episodes a prompt search may play.")] = 400,
    benchmark: Annotated[str | None, typer.Option(help="Which benchmark. Default: the one with most people.")] = None,
    agent: Annotated[str | None, typer.Option(help="Which agent. Default: the one with most people.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count people and cost. Call no model.")] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Bring a simulator closer to people. Then test it on people that the search never saw."""
    from msgspec.structs import replace

    from simgap.tuning.steps import Request, prepare

    if mix + personas + prompt > 1:
        raise InputError("give one of --mix, --personas and --prompt. To use two, tune the result again.")
    method: Method = "mix" if mix else "prompt" if prompt else "personas"
    place, asked = checked_workspace(context, workspace), Request(simulators, name, method, benchmark, agent, episodes)
    if dry_run:
        _print_estimate(place, asked)
        return
    with load_flow("tune", lambda: prepare(place, asked)) as flow:
        try:
            summary = flow(place, *asked)
        except (SimgapError, KeyboardInterrupt):
            if spent := _search_cost(place, name):
                say(f"The search's priced calls have cost {dollars(spent)} so far.")
            raise
    _print_choice(place, name)
    ours = [replace(one, in_terminal=True) for one in summary if (one.kind, one.simulator) == ("tuning", name)]
    print_summary(ours, place.warehouse)


def _search_cost(workspace: Workspace, name: str) -> float:
    from simgap.store.connection import open_store
    from simgap.tuning.trials import spent_on_search

    with open_store(workspace) as db:
        return spent_on_search(db, name)


def _print_choice(workspace: Workspace, name: str) -> None:
    from simgap.store.connection import open_store
    from simgap.store.tunings import stored_tunings

    with open_store(workspace) as db:
        (tuning,) = (one for one in stored_tunings(db).done if one.name == name)
    if weights := tuning.chosen.get("mix"):
        what = ", ".join(f"{weight:.0%} {member}" for member, weight in weights.items()) + ". No model was called"
    else:
        change = f"{len(tuning.chosen['personas'])} personas" if tuning.method == "personas" else "a new prompt"
        spent = dollars(_search_cost(workspace, name))
        what = f"{tuning.baseline} with {change}. The search's priced calls cost {spent}"
    say(f"{name} is {what}. Its files are in {workspace.tuned / name}.")


def _print_estimate(workspace: Workspace, asked: Request) -> None:
    from simgap.simulation.batch import PendingBatch, estimate_costs, pending_batch
    from simgap.store.tunings import SPLITS
    from simgap.study.cells import Cell
    from simgap.tuning.personas import SIZES
    from simgap.tuning.search import VALIDATED_ON
    from simgap.tuning.steps import prepare, to_simulate

    evidence, baseline, begun, test_use = prepare(workspace, asked)
    sizes = ", ".join(f"{evidence.people.filter(split=split)['who'].n_unique():,} {split}" for split in SPLITS)
    say(f"People who met {evidence.agent} on {evidence.benchmark}: {sizes}. The best simulator so far is {baseline}.")
    if begun and begun.verdict:
        say(f"{asked.name} is tuned and tested already. Without --dry-run, the command prints its result.")
        return
    say("The search sees only the first two groups. The result is then tested on the third.")
    if test_use > 1:
        say(f"These test people would be used {test_use} times in all, so `better` needs stronger evidence.")
    if asked.method == "mix":
        say("A mix calls no model. Next: the same command without --dry-run.")
        return
    batch, part = to_simulate(workspace, evidence, baseline)
    pending = pending_batch(workspace, batch, baseline, part)
    cells: list[Cell] = [cell for one in pending.planned for cell in one.cells() if part.wants(cell)]
    costs = estimate_costs(workspace, PendingBatch(pending.config, batch, [], cells, 0))
    # A prompt search finishes the round that it is in.
    searched = (
        0 if begun else len(SIZES) * VALIDATED_ON if asked.method == "personas" else asked.episodes + 2 * VALIDATED_ON
    )
    each = [costs[cell.series].dollars for cell in cells]
    total = None if None in each or not each else sum(filter(None, each)) * (1 + searched / len(each))
    say(f"The search plays up to {searched:,} episodes, and the result up to {len(cells):,}, in batch {batch}.")
    if total is None:
        say("The cost is unknown. Set input_cost_per_token and output_cost_per_token where there is no price.")
    else:
        say(
            f"Estimated cost: {dollars(total)}"
            + (", without the judge's proposals" if asked.method == "prompt" else "")
            + "."
        )
    if (budget := pending.config.study.budget) is not None:
        say(f"The budget of {dollars(budget)} holds for the search, and for that batch, each on its own.")
    say("No model was called. Next: the same command without --dry-run.")
