"""`export`."""

import gzip
import sys
from enum import StrEnum
from pathlib import Path
from typing import IO, Annotated, cast

import typer

from flows.commands.new_file import new_file
from flows.commands.options import WorkspaceOption, checked_workspace
from flows.commands.terminal import say


class Format(StrEnum):
    chat_logs = "chat-logs"


def export(
    context: typer.Context,
    target: Annotated[Path | None, typer.Argument(help="A new file; .gz compresses. Default: standard output.")] = None,
    output: Annotated[
        Format, typer.Option("--format", help="Chat logs ingest again with the same verdicts.")
    ] = Format.chat_logs,
    workspace: WorkspaceOption = None,
) -> None:
    """Write every episode as plain chat logs. People's words are in them."""
    from tasks.export import export_chat_logs

    place = checked_workspace(context, workspace)
    if target is None:
        export_chat_logs(place, sys.stdout.buffer)
        return
    with (
        new_file(target) as partial,
        gzip.open(partial, "wb") if target.suffix == ".gz" else partial.open("wb") as file,
    ):
        count = export_chat_logs(place, cast(IO[bytes], file))
    say(f"Wrote {count:,} episodes to {target}.")
