"""`export`."""

import gzip
import sys
from enum import StrEnum
from pathlib import Path
from typing import IO, Annotated, cast

import typer

from flows.commands.options import WorkspaceOption, checked_workspace
from flows.commands.terminal import say
from simgap.errors import InputError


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
    if target.exists():
        raise InputError(f"{target} is already there. Give a new file's name.")
    # Written aside, so that an export which is cut short cannot pass for a whole one.
    partial = target.with_name(f"{target.name}.part")
    try:
        with gzip.open(partial, "wb") if target.suffix == ".gz" else partial.open("wb") as file:
            count = export_chat_logs(place, cast(IO[bytes], file))
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    say(f"Wrote {count:,} episodes to {target}.")
