"""`retract` and `forget`."""

from pathlib import Path
from typing import Annotated

import typer

from flows.cli.options import WorkspaceOption, checked_workspace, folder_of, named
from flows.cli.pipeline import rebuild
from flows.cli.terminal import say
from simgap.errors import InputError, SimgapError
from simgap.study.workspace import Workspace


def retract(
    context: typer.Context,
    file: Annotated[Path | None, typer.Argument(help="A file or folder that was ingested, or a batch's name.")] = None,
    batch: Annotated[str | None, typer.Option(metavar="NAME", callback=named, help="A whole batch.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Bring it back.")] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Take a wrongly added file or a batch out of the results. The store keeps it."""
    from simgap.warehouse import withdraw

    if (file is None) == (batch is None):
        raise InputError("give either a file or --batch")
    place = checked_workspace(context, workspace)
    changed = withdraw.retract(place, file, batch, undo)
    what = " and ".join(f"{count:,} {name}" for name, count in changed.items() if count)
    done = "Restored" if undo else "Retracted"
    unchanged = f"Nothing changed: it was {done.lower()} already, or other files hold the same episodes."
    say(f"{done} {what}." if what else unchanged)
    rebuild(place)


def forget(
    context: typer.Context,
    participant: Annotated[
        str,
        typer.Argument(
            callback=named, help="A participant's id or code, a conversation's id, or an episode's whole id."
        ),
    ],
    is_person: Annotated[
        bool | None, typer.Option("--participant/--conversation", help="Which it is, where an id could be either.")
    ] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Erase a person or a chat for good, later ingests included."""
    from simgap.store.erasing import CopiesRemain, finish_erasing
    from simgap.warehouse.withdraw import begin_forgetting

    # Not `checked_workspace`, which may wait for an earlier erasure: this one must be on record first.
    place = Workspace(folder_of(context, workspace) or Path())
    place.require()
    erased, begun = begin_forgetting(
        place, participant, None if is_person is None else "participant" if is_person else "conversation"
    )
    # At once, because the store no longer knows them, and a command that finishes this one cannot list them.
    if erased.files:
        say("simgap does not touch your own files, exports or backups. The person's data came from:")
    for file in erased.files:
        say(f"  {file}")
    problem: SimgapError | None = None
    try:
        finish_erasing(place)
    except CopiesRemain as error:
        problem = error
    if erased.episodes or erased.had_row:
        row = " and their row of the participant table" if erased.had_row else ""
        say(f"Erased {erased.episodes:,} episodes{row}, counting any retracted or replaced copies.")
    elif begun:
        say("Erased what was left of this person.")
    else:
        problem = SimgapError(
            f"nothing is stored under {participant}. Unless they were erased before, check the id. "
            "It will be kept out of later ingests."
            + (" `simgap codes` lists the codes of those who took part." if place.secrets_file.exists() else "")
        )
    if erased.episodes or erased.had_row or begun or place.awaits_rebuild:
        rebuild(place)
    if problem:
        raise problem
