"""Flags that several commands take."""

import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from simgap._util.duckdb_paths import absolute
from simgap._util.plain_text import safe
from simgap.errors import InputError, SimgapError
from simgap.study.workspace import Workspace

# These cannot go on without a warehouse. Other commands build one themselves, or need none.
READ_THE_WAREHOUSE = ("sql", "show", "report", "view", "export", "plan", "compare")


def named(value: str | None) -> str | None:
    if value is not None and not value.strip():
        raise typer.BadParameter("must not be empty")
    return value and value.strip()


WorkspaceOption = Annotated[
    Path | None,
    typer.Option("--workspace", "-w", metavar="DIR", help="The study's folder. Default: the current one."),
]
EncodingOption = Annotated[
    str | None, typer.Option("--encoding", metavar="NAME", help="Of the files that are not Unicode, such as cp1250.")
]


def folder_of(context: typer.Context, given: Path | None) -> Path | None:
    """--workspace may stand before the command or after it."""
    return local(folder) if (folder := given or context.obj) else None


def local(path: Path) -> Path:
    """A path has lost the second slash of an address, and would be made as a folder named `s3:`."""
    if (found := re.match(r"([A-Za-z][\w+.-]+):(/|$)", path.as_posix())) and not Path(f"{found[1]}:").exists():
        raise InputError(f"{found[1]}:// is an address, and simgap works only on a local disk. Give a local path.")
    return path


def workspace_of(context: typer.Context, given: Path | None) -> Workspace:
    """Every command gets its workspace here, so none shows a person whose erasure was interrupted."""
    workspace = Workspace(folder_of(context, given) or Path())
    finish_interrupted(Workspace.holding(workspace.root), rebuild=context.command.name in READ_THE_WAREHOUSE)
    return workspace


def finish_interrupted(workspace: Workspace, rebuild: bool = False) -> None:
    """Finish an erasure. With `rebuild`, also publish a warehouse in place of the one that it deleted."""
    # Imported only when needed, because `simgap sql` must start at once.
    if workspace.is_erasing:
        from simgap.store.erasing import resume_erasing

        resume_erasing(workspace)
    if rebuild and workspace.awaits_rebuild:
        from flows.cli.pipeline import load_flow
        from simgap._util.progress import console

        # On standard error, and without the summary: the command's own output may be going to a file.
        console.print("The warehouse was deleted to erase a person. Building it again.")
        try:
            with load_flow("build", calls_models=False) as flow:
                flow(workspace)
        except SimgapError as error:
            # An export of episodes needs only the store.
            console.print(safe(f"Warning: {error}"))


def checked_workspace(context: typer.Context, given: Path | None) -> Workspace:
    """A bad study or an unusable path is refused here, before a server starts or anything is written."""
    workspace = workspace_of(context, given)
    workspace.require()
    absolute(workspace.root)
    workspace.check_study()
    _warn_of_edited_packs(workspace)
    return workspace


def _warn_of_edited_packs(workspace: Workspace) -> None:
    from simgap._util.progress import console
    from simgap.environment.packs import packs_in

    for pack in packs_in(workspace).values():
        if source := pack.edited_source():
            again = f"simgap benchmark add {shlex.quote(str(source))} --name {pack.name} --allow-code"
            console.print(safe(f"Warning: {source} was edited after it was added. To use the edit: {again}"))
