"""`tune`."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from flows.cli.options import WorkspaceOption, checked_workspace
from flows.cli.pipeline import load_flow
from flows.cli.terminal import print_summary, say
from simgap._util.figures import dollars, spend
from simgap.errors import InputError, SimgapError
from simgap.study.workspace import Workspace

if TYPE_CHECKING:
    from simgap.store.tunings import Method
    from simgap.tuning.request import Prepared, Request


def tune(
    context: typer.Context,
    simulators: Annotated[list[str], typer.Argument(metavar="SIMULATOR...", help="The simulators to start from.")],
    name: Annotated[str | None, typer.Option(metavar="NEW", help="The tuned simulator's name.")] = None,
    mix: Annotated[bool, typer.Option("--mix", help="Blend them. Calls no model.")] = False,
    personas: Annotated[bool, typer.Option("--personas", help="Give the best of them personas. The default.")] = False,
    prompt: Annotated[bool, typer.Option("--prompt", help="Search for a better prompt, which [judge] writes.")] = False,
    examples: Annotated[bool, typer.Option("--examples", help="Show it a few real turns for each message.")] = False,
    test: Annotated[
        str | None, typer.Option(metavar="OTHER", help="Search for nothing, and test this simulator against them.")
    ] = None,
    next_turn: Annotated[
        bool, typer.Option("--next-turn", help="Work on single turns of people's chats. The default with no agent.")
    ] = False,
    turns: Annotated[int, typer.Option(min=20, metavar="N", help="How many next turns the test has.")] = 600,
    episodes: Annotated[int, typer.Option(min=1, help="About how many episodes a prompt search may play.")] = 400,
    benchmark: Annotated[str | None, typer.Option(help="Which benchmark. Default: the one with most people.")] = None,
    agent: Annotated[str | None, typer.Option(help="Which agent. Default: the one with most people.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count people and cost. Call no model.")] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Bring a simulator closer to people. Then test it on people that the search never saw."""
    from msgspec.structs import replace

    from simgap.tuning.request import Request, prepare

    flags: dict[Method, object] = {
        "mix": mix,
        "personas": personas,
        "prompt": prompt,
        "examples": examples,
        "test": test,
    }
    method, *more = [one for one, given in flags.items() if given] or ["personas"]
    if more:
        raise InputError(f"give one of --{method} and --{more[0]}. To use two, tune the result again.")
    if bool(name) == bool(test) or not (name := name or test):
        raise InputError("give either --name NEW, for the simulator to make, or --test OTHER, for one that you have.")
    place = checked_workspace(context, workspace)
    asked = Request(simulators, name, method, benchmark, agent, episodes, next_turn, turns)
    if dry_run:
        _print_estimate(place, asked)
        return
    with load_flow("tune", lambda: prepare(place, asked)) as flow:
        try:
            summary = flow(place, *asked)
        except (SimgapError, KeyboardInterrupt):
            if any(spent := _search_cost(place, name)):
                say(f"So far the search has cost {spend(*spent)}.")
            raise
    _print_choice(place, name)
    ours = [replace(one, in_terminal=True) for one in summary if (one.kind, one.simulator) == ("tuning", name)]
    print_summary(ours, place.warehouse)


def _search_cost(workspace: Workspace, name: str) -> tuple[float, bool]:
    """Known dollars, and whether any call had no price."""
    from simgap.store.charges import charged
    from simgap.store.connection import open_store
    from simgap.tuning.trials import search_batch, spent_on_search

    with open_store(workspace) as db:
        _, has_unpriced = charged(db, "user", search_batch(name)) or (0, False)
        return spent_on_search(db, name), has_unpriced


def _print_choice(workspace: Workspace, name: str) -> None:
    from simgap.store.connection import open_store
    from simgap.store.tunings import stored_tunings

    with open_store(workspace) as db:
        (tuning,) = (one for one in stored_tunings(db).done if one.name == name)
    calls = "The search with its test" if tuning.on_turns else "The search"
    cost = spend(*_search_cost(workspace, name))
    spent = f"{calls} cost {cost}"
    if tuning.method == "test":
        if tuning.on_turns:
            say(f"The test cost {cost}.")
        return
    if weights := tuning.chosen.get("mix"):
        what = ", ".join(f"{weight:.0%} {member}" for member, weight in weights.items()) + ". No model was called"
    elif tuning.method == "examples":
        what = f"{tuning.baseline} with {tuning.chosen['examples']['count']} real turns for each message. {spent}"
    else:
        change = f"{len(tuning.chosen['personas'])} personas" if tuning.method == "personas" else "a new prompt"
        what = f"{tuning.baseline} with {change}. {spent}"
    say(f"{name} is {what}. Its files are in {workspace.tuned / name}.")


def _print_estimate(workspace: Workspace, asked: Request) -> None:
    from simgap.store.tunings import SPLITS
    from simgap.tuning.request import prepare

    evidence, baseline, begun, test_use, turns = prepared = prepare(workspace, asked)
    if turns:
        people = Counter(split for _, split in {(who, turns.splits[chat]) for chat, who in turns.chats.people.items()})
        sizes = ", ".join(f"{people[split]:,} {split}" for split in SPLITS)
        say(f"People with chats on {evidence.benchmark}: {sizes}. This works on next turns, with no agent.")
    else:
        sizes = ", ".join(f"{evidence.people.filter(split=split)['who'].n_unique():,} {split}" for split in SPLITS)
        say(
            f"People who met {evidence.agent} on {evidence.benchmark}: {sizes}. "
            f"The best simulator so far is {baseline}."
        )
    if begun and begun.verdict:
        say(f"{asked.name} is tuned and tested already. Without --dry-run, the command prints its result.")
        return
    if asked.method == "test":
        say(f"{asked.name} is tested on the third group.")
    else:
        say("The search sees only the first two groups. The result is then tested on the third.")
    if test_use > 1:
        say(f"These test people would be used {test_use} times in all, so `better` needs stronger evidence.")
    if asked.method == "mix" or (asked.method == "test" and asked.name not in workspace.study.to_run().simulators):
        say(f"{'A mix' if asked.method == 'mix' else 'This'} calls no model. Next: the same command without --dry-run.")
        return
    # A prompt search finishes the round that it is in. The other methods each try two candidates.
    searched = 0 if begun or asked.method == "test" else 2 * evidence.validated_on
    searched += asked.episodes if searched and asked.method == "prompt" else 0
    total, budgeted = (_estimate_turns if turns else _estimate_episodes)(workspace, asked, prepared, searched)
    if total is None:
        say("The cost is unknown. Set input_cost_per_token and output_cost_per_token where there is no price.")
    else:
        left_out = {"prompt": ", without the judge's proposals", "examples": ", without the examples' own tokens"}
        say(f"Estimated cost: {dollars(total)}{left_out.get(asked.method, '')}.")
    if (budget := workspace.study.budget) is not None:
        say(f"The budget of {dollars(budget)} holds for {budgeted}.")
    say("No model was called. Next: the same command without --dry-run.")


def _estimate_episodes(
    workspace: Workspace, asked: Request, prepared: Prepared, searched: int
) -> tuple[float | None, str]:
    from simgap.simulation.batch import PendingBatch, estimate_costs, pending_batch
    from simgap.tuning.steps import to_simulate

    batch, part = to_simulate(workspace, prepared.evidence, prepared.baseline)
    pending = pending_batch(workspace, batch, asked.name if asked.method == "test" else prepared.baseline, part)
    cells = [cell for one in pending.planned for cell in one.cells() if part.wants(cell)]
    costs = estimate_costs(workspace, PendingBatch(pending.config, batch, [], cells, 0))
    each = [costs[cell.series].dollars for cell in cells]
    say(f"The search plays up to {searched:,} episodes, and the result up to {len(cells):,}, in batch {batch}.")
    total = None if None in each or not each else sum(filter(None, each)) * (1 + searched / len(each))
    return total, "the search, and for that batch, each on its own"


def _estimate_turns(
    workspace: Workspace, asked: Request, prepared: Prepared, searched: int
) -> tuple[float | None, str]:
    from simgap.store.connection import open_store
    from simgap.tuning.steps import asked_first
    from simgap.tuning.trials import with_candidate
    from simgap.tuning.turns import SEARCHED

    turns, study, baseline = prepared.turns, workspace.study, prepared.baseline
    assert turns is not None
    if asked.name not in study.simulators:
        study = with_candidate(study, baseline, asked.name, {})
    with open_store(workspace) as db:
        first = turns.pending(db, study, asked_first(asked) if searched else [], turns.points(SEARCHED), "")
        test = turns.pending(db, study, [baseline, asked.name], turns.points(["test"]), "")
    say(f"The search asks for up to {searched + len(first.missing):,} turns, and the test for {len(test.missing):,}.")
    costs = [*first.costs().values(), *test.costs().values()]
    known = len(first.missing) + len(test.missing)
    return None if None in costs else sum(filter(None, costs)) * (1 + searched / max(known, 1)), "both together"
