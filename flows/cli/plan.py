"""`plan` and `sweep`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from flows.cli.options import WorkspaceOption, checked_workspace, workspace_of
from flows.cli.pipeline import load_flow
from flows.cli.terminal import say, table
from simgap._util.figures import SYNTHETIC, listed, percent

if TYPE_CHECKING:
    from simgap.stats.power import Design
    from simgap.warehouse.task_selection import Picked


_SUITS = {
    "levels": 'This design suits "is the simulator right about which tasks are hard?" and comparing groups of people.\n'
    'For "can it stand in for people on this benchmark?", and for people\'s overall success, use --design spread.',
    "spread": 'This design suits "can the simulator stand in for people on this benchmark?" and overall success.\n'
    "To compare groups with few people, or test each level of difficulty, use --design levels.",
}
# With fewer, the success rate is hardly known, and one near 0 or 100% makes any gap look easy to find.
FEW_EPISODES = 50


def _points(value: float) -> float:
    if not 1 <= value <= 60:
        raise typer.BadParameter("is in percentage points, from 1 to 60: 10 means 10 points")
    return value


def plan(
    context: typer.Context,
    kind: Annotated[
        Literal["spread", "levels"],
        typer.Option("--design", help="spread: people over all tasks. levels: a few tasks of each difficulty."),
    ] = "spread",
    gap: Annotated[float, typer.Option(callback=_points, help="The simulator's gap to detect, in points.")] = 15,
    disparity: Annotated[
        float, typer.Option(callback=_points, help="The gap between groups to detect, in points.")
    ] = 10,
    groups: Annotated[int, typer.Option(min=2, help="How many groups of people you will compare.")] = 2,
    power: Annotated[float, typer.Option(min=0.5, max=0.99, help="The chance of detecting it.")] = 0.8,
    per_level: Annotated[int, typer.Option(min=1, help="For levels: tasks from each of the six.")] = 3,
    tasks_each: Annotated[
        int | None, typer.Option(min=1, max=50, help="Tasks for each participant. Default: as under [collect].")
    ] = None,
    person_sd: Annotated[float, typer.Option(min=0, max=3, help="How much people differ, in logits.")] = 1.0,
    benchmark: Annotated[str | None, typer.Option(help="Which benchmark, if there are several.")] = None,
    agent: Annotated[str | None, typer.Option(help="Which agent, if there are several.")] = None,
    simulator: Annotated[
        str | None, typer.Option(help="The one whose success sets the levels. Default: reference_simulator, or all.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Another number picks other tasks.")] = 0,
    overwrite: Annotated[bool, typer.Option("--replace", help="Overwrite a different plan.json.")] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Plan a study with people: which tasks, and how many people."""
    from simgap._util.progress import progress
    from simgap.study.settings import CollectSettings
    from simgap.study.task_selection import load_selection
    from simgap.warehouse.task_selection import pick_tasks, save_selection

    place = checked_workspace(context, workspace)
    saved = None if overwrite else load_selection(place.plan_file)
    collect = place.study.collect or CollectSettings(consent="–")
    tasks_each = tasks_each or collect.tasks_each
    picked = pick_tasks(place, benchmark, agent or collect.agent, simulator, per_level, seed, kind == "spread")
    _print_tasks(picked, per_level)
    design = replace(picked.design, tasks_each=tasks_each, person_sd=person_sd)
    with progress("Simulating the study"):
        needs = _needs(design, gap, disparity, groups, power)
        if design.spread and len(design.chosen) > 1:
            needs.insert(0, _to_accept(design, place.study.analysis.margin, power, picked))
    each = min(tasks_each, len(design.chosen))
    say(f"\nPeople needed, at {each} tasks each, to find an effect {power:.0%} of the time (at the 5% level):", "bold")
    for line in needs:
        say(line)
    if (episodes := int(design.trials.sum())) < FEW_EPISODES:
        say(f"These numbers rest on only {episodes} simulated episodes, and may be far too low.", "yellow")
    if each != collect.tasks_each:
        say(f"`simgap collect` gives {collect.tasks_each} each. Set tasks_each = {each} under [collect].", "yellow")
    say(f"\n{_SUITS[kind]}")
    if saved and saved != picked.selection:
        say(f"\n{place.plan_file} holds another plan, and was kept. If no one is on it, add --replace.")
    else:
        save_selection(place, picked.selection)
        first = "" if place.study.collect else "add a [collect] table to study.toml, and "
        say(f"\nSaved {place.plan_file}. Next: {first}`simgap collect`.")


def sweep(
    context: typer.Context,
    steps: Annotated[int, typer.Option(min=1, max=1000, help="Steps from the weakest agent to the best.")] = 10,
    workspace: WorkspaceOption = None,
) -> None:
    """Explore a made-up model of how gaps change as agents improve. It is synthetic: see [sweep] in study.toml."""
    from simgap.warehouse.marts.capability_sweep import sweep as run

    columns = {
        "people": "human_rate",
        "simulated": "simulated_rate",
        "gap": "calibration_gap",
        "human disparity": "human_disparity",
        "simulated disparity": "simulated_disparity",
        "cross-disparity": "cross_disparity",
    }
    place = workspace_of(context, workspace)
    rows = [row for row in run(place.study.sweep, steps) if row["group_name"] == "all"]
    say(f"{SYNTHETIC}\n", "bold yellow")
    table(
        ["θ", *columns], [[f"{row['theta']:.3f}", *(percent(row[name]) for name in columns.values())] for row in rows]
    )
    say(
        "\nθ is the made-up agent's capability. The gap is between its success with people and with simulated users. "
        "A disparity is the best group's success minus the worst's, and cross-disparity is how far the two differ."
    )
    if place.store_file.exists():
        place.mark_swept()
        with load_flow("build", calls_models=False) as build:
            build(place)
        say(f"The report and `marts.capability_sweep` now have it too. To take it out again, delete {place.swept}.")
    say("Next: change [sweep] in study.toml to try other groups. For your real agents, see `marts.capability`.")


def _print_tasks(picked: Picked, per_level: int) -> None:
    selection = picked.selection
    if picked.is_synthetic:
        say(f"{SYNTHETIC}\n", "bold yellow")
    where = f"{selection.agent} on {selection.benchmark}"
    if picked.design.spread:
        say(f"People are spread over {len(selection.tasks)} tasks for {where}", "bold")
        if left := picked.all_tasks - len(selection.tasks):
            say(f"{left} more have no simulated episode, and are left out. `simgap run` them first to cover all.")
    else:
        say(f"{len(selection.tasks)} tasks for {where}, by success with {listed(picked.simulators)}\n", "bold")
        _print_levels(picked, per_level)
    if picked.trivial:
        say(
            f"An agent that does nothing passes {listed(picked.trivial, 20)}. They stay in, so that the sample is fair."
        )


def _print_levels(picked: Picked, per_level: int) -> None:
    selection, rows = picked.selection, []
    for level in (step / 5 for step in range(6)):
        tasks = [task_id for task_id in selection.tasks if selection.levels[task_id] == level]
        rows.append([f"{level:.0%}", str(list(selection.levels.values()).count(level)), ", ".join(tasks) or "none"])
    table(["level", "tasks at it", "picked"], rows)
    say("\nA task's level is the agent's success on it with those simulators, to the nearest 20%.")
    if len(selection.tasks) < 6 * per_level:
        few = " With under 5 trials a task, some levels cannot occur." if picked.design.trials.max() < 5 else ""
        say(f"Some levels have fewer than {per_level} tasks.{few}")


def _to_accept(design: Design, margin: float, power: float, picked: Picked) -> str:
    """With the fewest trials that let any number of people do it."""
    question = f"To show that a good simulator is within ±{100 * margin:g} points on this benchmark"
    if len(design.chosen) < (1 - margin) * picked.all_tasks:
        return f"{question}: no number of participants is enough, until every task is simulated."
    now = max(1, round(float(design.trials.mean()) / len(picked.simulators)))
    for trials in (now, *(more for more in (10, 20, 40, 80, 160) if more > now)):
        if people := design.to_accept(margin, power, picked.all_tasks, trials).participants:
            return f"{question}: {people} participants, with trials = {trials}."
    return f"{question}: no number of participants or trials is enough. Simulate every task, or widen `margin`."


def _needs(design: Design, gap: float, disparity: float, groups: int, power: float) -> list[str]:
    from simgap.stats.power import SIZES

    rate = float((design.successes / design.trials)[design.chosen].mean())
    if len(design.chosen) < 2:
        return ["One task is too few to say."]
    # In the direction that has more room.
    found = design.for_gap(gap / 100 * (1 if rate >= 0.5 else -1), power)
    hopeless = (
        f"no number of participants is enough. Even {SIZES[-1]:,} find it only {found.power:.0%} of the time, "
        "because there are too few tasks or trials. "
        f"{'Simulate' if design.spread else 'Raise --per-level, or simulate'} more trials"
    )
    people = f"{found.participants} participants" if found.participants else hopeless
    lines = [f"A simulator's gap of {gap:g} points: {people}."]
    found = design.for_disparity(disparity / 100, power, groups - 1)
    size = found.participants
    needed = f"{size} in each group, {size * groups:,} in all" if size else f"over {SIZES[-1]:,} in each group"
    return [*lines, f"A disparity of {disparity:g} points among {groups} groups: {needed}."]
