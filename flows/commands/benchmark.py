"""`benchmark add`."""

from pathlib import Path
from typing import Annotated

import typer

from flows.commands.options import WorkspaceOption, workspace_of
from flows.commands.terminal import say

app = typer.Typer(no_args_is_help=True, help="The benchmark packs of a workspace.", rich_markup_mode=None)


@app.command()
def add(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help="A pack folder.")],
    domain: Annotated[str | None, typer.Option(help="Refuse a pack of any other domain.")] = None,
    name: Annotated[str | None, typer.Option(help="Its name in this workspace. Default: its own.")] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Copy a pack into the workspace."""
    from tasks.packs import add_pack

    pack = add_pack(workspace_of(context, workspace), Path(source), name, domain)
    mark = ", synthetic" if pack.manifest.synthetic else ""
    say(f"Added {pack.name}: {len(pack.tasks)} {pack.manifest.domain} tasks under {pack.manifest.rules} rules{mark}.")
