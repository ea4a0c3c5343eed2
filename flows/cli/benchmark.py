"""`benchmark new`, `benchmark add`, `benchmark add-task`, `benchmark from-chats` and `benchmark check`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flows.cli.options import WorkspaceOption, checked_workspace, local, workspace_of
from flows.cli.terminal import say
from simgap._util.figures import listed
from simgap.environment.upstream.catalogue import PACKS
from simgap.errors import InputError

if TYPE_CHECKING:
    from simgap.environment.pack import Pack

app = typer.Typer(
    no_args_is_help=True, help="Add, write or check a benchmark: its tasks, policy and tools.", rich_markup_mode=None
)

OWN_WORDING = (
    "The agent will get simgap's own tool descriptions or prompt wrapper, so its scores are not comparable with "
    "published ones. For upstream's, add a whole checkout, with its source files."
)


@app.command()
def new(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder. The pack takes its name.")],
    live: Annotated[bool, typer.Option("--live", help="With a real backend, on SQLite, in place of db.json.")] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Write a small pack that runs, to edit into your own domain."""
    from simgap.ingest.packs import write_new_pack

    write_new_pack(local(folder), live)
    what, data = ("shop on SQLite", "") if live else ("bicycle hire", " db.json,")
    say(f"Wrote a made-up {what} to {folder}: domain.py,{data} policy.md, tasks.json and pack.json.")
    say('Edit them. Once the data is your own, set "synthetic" to false in pack.json.')
    say(f"Next: simgap benchmark add {shlex.quote(str(folder))} --allow-code")


@app.command()
def add(
    context: typer.Context,
    source: Annotated[
        str, typer.Argument(help=f"A pack folder, a checkout, or a name to download: {', '.join(PACKS)}.")
    ],
    domain: Annotated[str | None, typer.Option(help="One domain of a checkout, such as retail. Default: all.")] = None,
    name: Annotated[str | None, typer.Option(help="Its name in this workspace. Give a fork its own.")] = None,
    split: Annotated[
        str | None,
        typer.Option(help="Which tasks: test, dev, train, base, small or full. Default: as in published scores."),
    ] = None,
    allow_code: Annotated[
        bool, typer.Option("--allow-code", help="Let the pack's own Python run, now and in every later command.")
    ] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Add a pack to the workspace. A checkout's code is read, and never run."""
    from simgap.environment.pack_checks import examine_pack
    from simgap.environment.packs import packs_in
    from simgap.ingest.packs import add_packs, has_own_wording

    place = workspace_of(context, workspace)
    before = {name: pack.suite for name, pack in packs_in(place).items()}
    for pack in add_packs(place, source, name, domain, split, allow_code):
        mark = ", synthetic" if pack.manifest.synthetic else ""
        what = f"tasks and {len(pack.domain.tools)} tools" if pack.has_code else f"{pack.manifest.domain} tasks"
        say(f"Added {pack.name}: {len(pack.tasks)} {what}, {pack.manifest.rules} rules{mark}.")
        if old := pack.earlier.get(before.get(pack.name, "")):
            _print_changes(old, pack)
        if has_own_wording(pack) and not pack.manifest.synthetic:
            say(OWN_WORDING, "yellow")
        if pack.has_code:
            tried = (
                "on a backend of its own" if pack.is_live else "and each tool that was tried twice gave the same result"
            )
            say(f"  Every task's correct calls work, {tried}.")
            _list_weak_tasks(pack)
            for warning in examine_pack(pack):
                say(f"  Warning: {warning}", "yellow")
            if pack.folder.resolve() != Path(source).resolve():
                say(f"The workspace uses its own copy, in {pack.folder}. After an edit to {source}, add it again.")
    say(f'Next: set benchmark = "{pack.name}" in study.toml and `simgap run`, or `simgap ingest` recorded runs.')


@app.command()
def add_task(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="The pack to add to.")],
    episodes: Annotated[list[str], typer.Argument(metavar="EPISODE...", help="Ids, or their first few characters.")],
    draft: Annotated[bool, typer.Option("--draft", help="The agent got these wrong, whatever their verdict.")] = False,
    like: Annotated[str | None, typer.Option(metavar="TASK", help="Start from this task's data and set-up.")] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Make a task from each episode. A good one's writes are the ground truth. A bad one gives a draft to fill in."""
    from simgap.ingest.episode_tasks import add_tasks
    from simgap.warehouse.connection import connect, quoted

    def published(episode_id: str) -> bool | None:
        with connect(place.warehouse) as db:
            found = db.execute(f"SELECT success FROM core.episodes WHERE episode_id = {quoted(episode_id)}").fetchone()
        return found[0] if found else None

    place = checked_workspace(context, workspace)
    made, also_in = add_tasks(place, name, episodes, draft, like, published)
    for one in made:
        if one.draft:
            say(f"Wrote a draft, {one.draft}. {one.task['fill_in']}", "yellow")
        elif one.task:
            say(f"Added {one.task_id} to {name}. Its ground truth was run, and works.\n  {one.task['instruction']}")
        else:
            say(f"{name} has {one.task_id} already.")
    if also_in:
        say(f"They are in {also_in} too.")
    elif any(one.task and not one.draft for one in made):
        say(f"They are only in {place.benchmarks / name}. Adding {name} again from elsewhere would retire them.")
    if any(one.is_assumed for one in made):
        say("An episode with no verdict is taken to be good. If its agent was wrong, mend that task in tasks.json.")
    if any(one.draft for one in made):
        say("Next: fill each draft in, put it in the pack's tasks.json, and `simgap benchmark add` the pack again.")
    else:
        listing = "" if place.study.tasks == "all" else "add their ids to `tasks` in study.toml. Then "
        say(f"Next: {listing}`simgap run` plays what is new.")


@app.command()
def from_chats(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="The new pack's name. It may be the chats' own --benchmark.")],
    source: Annotated[str | None, typer.Option("--from", help="The chats' benchmark, if there are several.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="A random sample of so many chats. Default: all.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count the goals to write. Call no model.")] = False,
    retry_void: Annotated[bool, typer.Option("--retry-void", help="Pay again for unusable goals.")] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Make a task from each ingested chat's goal. A simulator can then play the same customers."""
    from flows.cli.chat_tasks import print_made
    from simgap.tuning.chat_tasks import make_tasks

    place = checked_workspace(context, workspace)
    print_made(place, name, make_tasks(place, name, source, limit, dry_run, retry_void), dry_run)


@app.command()
def check(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(help="A pack. Default: all of them.")] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """List weak tasks. Those are passed by doing nothing, or have correct calls that fail."""
    from simgap.environment.pack_checks import examine_pack
    from simgap.environment.packs import pack_named, packs_in

    packs = packs_in(place := workspace_of(context, workspace))
    if not packs:
        raise InputError("this workspace has no benchmark. Add one with `simgap benchmark add`.")
    for pack in [pack_named(name, packs)] if name else packs.values():
        warnings = examine_pack(pack, place.study.backend.timeout if pack.is_live else 0)
        say(f"{pack.name}: {len(pack.tasks)} tasks{', synthetic' if pack.manifest.synthetic else ''}", "bold")
        _list_weak_tasks(pack)
        for warning in warnings:
            say(f"  Warning: {warning}", "yellow")
    say("Tasks that are named above still count. To leave any out, list the others under `tasks` in study.toml.")


def _print_changes(old: Pack, new: Pack) -> None:
    from simgap.environment.suites import changed_tasks

    changed = changed_tasks(old, new)
    kinds = {
        "new": [task_id for task_id in new.tasks if task_id not in old.tasks],
        "changed": [task_id for task_id in changed if task_id in new.tasks],
        "retired": [task_id for task_id in changed if task_id not in new.tasks],
    }
    found = [f"{len(ids):,} {kind} ({listed(ids, 6)})" for kind, ids in kinds.items() if ids]
    say(f"  Tasks: {'; '.join(found) or 'none has changed'}. Stored episodes keep the version that they ran on.")
    if any(old.tasks[task_id] == new.tasks[task_id] for task_id in kinds["changed"]):
        say("  A task also changes with the policy, the data, and a live pack's checks: see docs/packs.md.")


def _list_weak_tasks(pack: Pack) -> None:
    from simgap.scoring.attribution.weaknesses import weaknesses

    if pack.manifest.chats_of:
        graded = sum(bool(task.reward_basis) for task in pack.tasks.values())
        say(f"  They are chats' goals. Only the {graded:,} with assertions or another ground truth are graded.")
        return
    found = weaknesses(pack)
    _list("An agent that does nothing passes", [id_ for id_, weak in found.items() if weak.passes_idle])
    if undecided := [id_ for id_, weak in found.items() if weak.passes_idle is None]:
        _list("Only a judge's verdict keeps it from passing", undecided)
    if by_transfer := [id_ for id_, weak in found.items() if weak.passes_by_transfer]:
        _list("An agent that only transfers also passes", by_transfer)
    if trivial := [id_ for id_, weak in found.items() if weak.trivial_outputs]:
        _list("A required output is one character, which nearly any reply holds, in", trivial)
    if unchecked := sum("DB" not in task.reward_basis for task in pack.tasks.values()):
        say(f"  In {unchecked} tasks the database does not count, so a harmful change can pass.")
    if not pack.has_code:
        _list("The ground truth fails on replay in", [id_ for id_, weak in found.items() if weak.refused_writes])
    for task_id, weak in found.items():
        for refusal in weak.refused_writes:
            say(f"    {task_id}: {refusal}")


def _list(what: str, task_ids: list[str]) -> None:
    count = f"{len(task_ids)} task{'s' * (len(task_ids) > 1)}"
    say(f"  {what} {count}: {', '.join(task_ids)}" if task_ids else f"  {what} no task.")
