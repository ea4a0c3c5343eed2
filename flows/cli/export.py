"""`export`."""

import gzip
import sys
from enum import StrEnum
from pathlib import Path
from typing import IO, Annotated, cast

import typer

from flows.cli.options import WorkspaceOption, local, workspace_of
from flows.cli.terminal import say
from simgap._util.files.atomic import new_file
from simgap.errors import InputError
from simgap.study.workspace import Workspace


class Format(StrEnum):
    chat_logs = "chat-logs"
    tau_bench = "tau-bench"
    parquet = "parquet"
    csv = "csv"
    warehouse = "warehouse"
    fine_tune = "fine-tune"


def export(
    context: typer.Context,
    target: Annotated[Path | None, typer.Argument(help="A new file or folder. Default: standard output.")] = None,
    output: Annotated[
        Format | None, typer.Option("--format", help="Default: warehouse for .duckdb, else chat-logs.")
    ] = None,
    simulator: Annotated[
        str | None, typer.Option(metavar="NAME", help="For fine-tune: whose prompt. Default: the first model's.")
    ] = None,
    benchmark: Annotated[
        str | None, typer.Option(metavar="NAME", help="For fine-tune: whose chats. Default: the one with most.")
    ] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Write out episodes, results, or a warehouse to share.

    \b
    chat-logs     every episode, as one file; .gz compresses. People's words are in it
    tau-bench     every episode, as a folder of τ-bench results. People's words too
    parquet, csv  a folder with a file for each mart
    warehouse     a DuckDB file with no person's text or row
    fine-tune     the training people's chats, to train a simulator on. Their words
    """
    from simgap.warehouse import export
    from simgap.warehouse.public_copy import write_public_copy

    place, suffix = workspace_of(context, workspace), target.suffix if target else ""
    if output is None and suffix in (".csv", ".parquet"):
        raise InputError(f"marts are written to a folder, a file each: simgap export FOLDER --format {suffix[1:]}")
    output = output or (Format.warehouse if suffix == ".duckdb" else Format.chat_logs)
    if (simulator or benchmark) and output is not Format.fine_tune:
        raise InputError("--simulator and --benchmark need --format fine-tune")
    if has_transcripts := output in (Format.chat_logs, Format.tau_bench, Format.fine_tune):
        place.require()
    if target is None:
        if output is not Format.chat_logs:
            raise InputError(f"--format {output} needs the name of a new file or folder")
        export.export_chat_logs(place, sys.stdout.buffer)
        return
    advice = "Check it for people's words before you share it" if has_transcripts else "Open it in your own tools"
    with new_file(local(target)) as partial:
        if output in (Format.chat_logs, Format.fine_tune):
            with cast(IO[bytes], gzip.open(partial, "wb") if suffix == ".gz" else partial.open("wb")) as file:
                if output is Format.fine_tune:
                    what, advice = _fine_tune(place, file, benchmark, simulator)
                else:
                    what = f"{export.export_chat_logs(place, file):,} episodes"
        elif output is Format.tau_bench:
            what = f"{export.export_tau_bench(place, partial):,} episodes"
        elif output is Format.warehouse:
            write_public_copy(place.warehouse, partial)
            what = "the marts and the simulated episodes, with no person's text or row,"
        else:
            what = f"{export.export_marts(place, partial, output.value)} marts"
    say(f"Wrote {what} to {target}. {advice}.")


def _fine_tune(workspace: Workspace, file: IO[bytes], benchmark: str | None, simulator: str | None) -> tuple[str, str]:
    from simgap.tuning.fine_tune import export_fine_tune

    done = export_fine_tune(workspace, file, benchmark, simulator)
    prompt = f"the prompt of {done.simulator}" if done.simulator else "the default prompt"
    chats = f"{done.chats:,} {'synthetic ' if done.is_synthetic else ''}chats of {done.people:,} training people"
    return f"{chats} on {done.benchmark}, with {prompt},", (
        "It holds their words, and `simgap forget` reaches neither it nor a model that is trained on it.\n"
        f"Next: train a model, add it to study.toml, and test it on the {done.held_out:,} people who are held out: "
        f"`simgap tune {done.simulator or 'BASELINE'} --test NEW`"
    )
