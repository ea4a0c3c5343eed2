"""Flags that several commands take."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from simgap.plain_text import safe
from simgap.workspace import Workspace


def named(value: str | None) -> str | None:
    if value is not None and not value.strip():
        raise typer.BadParameter("must not be empty")
    return value and value.strip()


WorkspaceOption = Annotated[
    Path | None,
    typer.Option("--workspace", "-w", metavar="DIR", help="The study's folder. Default: the current one."),
]
BatchOption = Annotated[str, typer.Option("--batch", metavar="NAME", callback=named, help="One pass over the study.")]


def folder_of(context: typer.Context, given: Path | None) -> Path | None:
    """--workspace may stand before the command or after it."""
    return given or context.obj


def workspace_of(context: typer.Context, given: Path | None) -> Workspace:
    return Workspace(folder_of(context, given) or Path())


def checked_workspace(context: typer.Context, given: Path | None) -> Workspace:
    """A bad study is refused here, before a server starts or anything is written."""
    workspace = workspace_of(context, given)
    workspace.require()
    workspace.study()
    _warn_of_edited_packs(workspace)
    return workspace


def _warn_of_edited_packs(workspace: Workspace) -> None:
    from simgap.progress import console

    for pack in workspace.packs().values():
        if source := pack.edited_source():
            again = f"simgap benchmark add {shlex.quote(str(source))} --name {pack.name} --allow-code"
            console.print(safe(f"Warning: {source} was edited after it was added. To use the edit: {again}"))
