"""`labels export` and `labels import`."""

from pathlib import Path
from typing import Annotated

import typer

from flows.cli.options import EncodingOption, WorkspaceOption, checked_workspace, named
from flows.cli.pipeline import rebuild
from flows.cli.terminal import say
from simgap._util.files.atomic import new_file
from simgap._util.files.text import encoded_in
from simgap.report.findings.sentences import label_agreement

app = typer.Typer(no_args_is_help=True, help="Have people label who caused each failure.", rich_markup_mode=None)


@app.command("export")
def export_sample(
    context: typer.Context,
    target: Annotated[Path, typer.Argument(help="A new CSV file.")],
    size: Annotated[int, typer.Option(min=1, help="Failures to draw for people, and for simulators.")] = 45,
    agent: Annotated[str | None, typer.Option(help="Draw only this agent's failures.")] = None,
    simulator: Annotated[
        list[str] | None, typer.Option(help="Draw --size failures for this simulator. Repeat it.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Another number gives another sample.")] = 0,
    workspace: WorkspaceOption = None,
) -> None:
    """Write a sample of failures to label. It hides who the user was, and holds people's words."""
    from simgap.warehouse.labels import matched_sample, write_sample

    place = checked_workspace(context, workspace)
    sample = matched_sample(place, size, agent, simulator or [], seed)
    # Excel takes a file for UTF-8 only by this mark.
    with new_file(target) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
        write_sample(place, sample, file)
    say(f"Wrote {len(sample):,} failures to {target}. Fill in `source` with agent, user, both or other.")
    say(f"Labellers need the agent's policy too: policy.md, in its folder under {place.benchmarks}.")
    say(f"`note`, `turns` and `labeller` are optional. Then: simgap labels import {target}")


@app.command("import")
def import_labels(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="CSV, TSV or XLSX, with episode_id and source.")],
    labeller: Annotated[
        str | None, typer.Option(callback=named, help="Who labelled rows that name nobody. Default: the file's name.")
    ] = None,
    encoding: EncodingOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Add labels, then update the results. They override the rules and the judge, and measure them."""
    from simgap.warehouse.connection import connect, records
    from simgap.warehouse.labels import store_labels

    place = checked_workspace(context, workspace)
    with encoded_in(encoding, [file]):
        changes = store_labels(place, file, labeller or file.stem)
    say(f"Labels: {', '.join(f'{count:,} {what}' for what, count in changes.items())}.")
    rebuild(place)
    with connect(place.warehouse) as db:
        for row in records(db, "FROM marts.label_agreement WHERE user_kind = 'all'"):
            say(label_agreement(row))
    say('To see where the labels disagree with the rules or the judge: `simgap sql "FROM marts.label_confusion"`.')
