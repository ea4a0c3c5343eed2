"""`ingest` and `download`."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from flows.cli.options import EncodingOption, WorkspaceOption, checked_workspace, named
from flows.cli.pipeline import load_flow
from flows.cli.terminal import print_summary, say
from simgap.environment.upstream.catalogue import RUNS, USI, USI_PATTERNS
from simgap.errors import InputError, SimgapError
from simgap.study.workspace import Workspace

if TYPE_CHECKING:
    from simgap.episode.origins import Names
    from simgap.ingest.options import Options
    from simgap.ingest.storing import Ingested, Kind

LISTED = 10
DOWNLOADS = (*RUNS, USI, USI_PATTERNS)
# A sound reading agrees with nearly every recorded reward.
LEAST_AGREEMENT = 0.9

REDACTED = (
    "Redacted e-mail addresses, phone and card numbers, and your patterns. Names, street addresses and other ids "
    "are still there: read a sample of core.messages before you share it or send it to a model."
)

NoBuild = Annotated[bool, typer.Option("--no-build", help="Only store. `simgap build` updates the results later.")]


def _name(help_text: str) -> Any:
    return typer.Option(metavar="NAME", callback=named, help=help_text)


def _path(help_text: str) -> Any:
    return typer.Option(metavar="NAME=PATH", help=f"{help_text} Repeat it.")


def ingest(
    context: typer.Context,
    paths: Annotated[list[Path] | None, typer.Argument(help="Files, folders or globs of recorded episodes.")] = None,
    benchmark: Annotated[str | None, _name("The benchmark, or a name for chats. Default: the pack that fits.")] = None,
    agent: Annotated[str | None, _name("The agent's name. Default: what the file says.")] = None,
    simulator: Annotated[str | None, _name("The simulator's name. Default: what the file says.")] = None,
    human: Annotated[bool, typer.Option("--human", help="The users were people.")] = False,
    participants: Annotated[
        Path | None, typer.Option(metavar="FILE", help="CSV, TSV or XLSX, one row a person.")
    ] = None,
    batch: Annotated[str | None, _name("The batch. Default: what the file says, or main.")] = None,
    trust_reward: Annotated[
        bool, typer.Option("--trust-reward", help="Keep the recorded reward where there is no pack to replay on.")
    ] = False,
    success_at: Annotated[
        float | None,
        typer.Option(metavar="NUMBER", help="The least reward that is a success. Implies --trust-reward. Default: 1."),
    ] = None,
    field: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=PATH", help="Where a log keeps a field, such as messages=thread.turns. Repeat it."),
    ] = None,
    tag: Annotated[list[str] | None, _path("A fact about each chat, such as topic=meta.topic.")] = None,
    attribute: Annotated[list[str] | None, _path("A fact about its person, such as country=user.country.")] = None,
    outcome: Annotated[list[str] | None, _path("How it went: yes or no, a rating or an amount.")] = None,
    role: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=ROLE", help="Who a speaker is: user, assistant, system, tool or skip. * is the rest."
        ),
    ] = None,
    redact: Annotated[
        bool | None,
        typer.Option("--redact/--no-redact", help="Take out e-mail addresses, phone and card numbers before storing."),
    ] = None,
    redact_pattern: Annotated[
        list[str] | None, typer.Option(metavar="REGEX", help="Redact, and take this out as well. Repeat it.")
    ] = None,
    encoding: EncodingOption = None,
    no_build: NoBuild = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Add result files, chats or a table of participants.

    Repeating an ingest changes nothing. Repeating it with corrected flags relabels the episodes.
    """
    from simgap.episode.origins import Names
    from simgap.ingest.formats.episodes import format_of
    from simgap.ingest.formats.participant_tables import read_participants
    from simgap.ingest.options import Options
    from simgap.ingest.paths import find_files

    if human and simulator:
        raise InputError("give --simulator or --human, not both")
    if success_at is not None and not math.isfinite(success_at):
        raise InputError("--success-at must be a number")
    if not paths and not participants:
        raise InputError("give at least one file of episodes, or --participants")
    place = checked_workspace(context, workspace)
    # What can be refused at a glance is refused before the wait for Prefect.
    facts = (tuple(given or ()) for given in (tag, attribute, outcome))
    options = Options(tuple(field or ()), tuple(role or ()), redact, tuple(redact_pattern or ()), encoding, *facts)
    layout, _ = options.layout(), options.redactor(place)
    with options.decoding(paths or (), participants):
        for found in find_files(paths or ()):
            if found.named:
                format_of(found.path, layout)
        if participants:
            read_participants(participants)
    flags = Names(benchmark, agent, simulator, human, None, batch, trust_reward or success_at is not None, success_at)
    _ingest(place, paths or [], flags, participants, no_build, options)


def download(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help=f"One of {', '.join(DOWNLOADS)}.")],
    no_build: NoBuild = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Download a published run and add it. Or fetch USI's word lists. Needs no model key."""
    from simgap.environment.packs import packs_in
    from simgap.environment.upstream.download import download_run
    from simgap.ingest.options import Options
    from simgap.ingest.packs import add_packs

    if name not in DOWNLOADS:
        raise InputError(f"{name} is not a known run. They are: {', '.join(DOWNLOADS)}.")
    place = checked_workspace(context, workspace)
    if name == USI_PATTERNS:
        _download_patterns(place)
        return
    path, flags = download_run(place, name)
    for benchmark in ("tau1-retail", "tau1-airline") if name == USI else (RUNS[name].benchmark,):
        if benchmark not in packs_in(place):
            add_packs(place, benchmark)
            say(f"Added {benchmark}.")
    # A benchmark's customers are made up, and replay needs their details.
    _ingest(place, [path], flags, None, no_build, Options(redact=False))


def _download_patterns(workspace: Workspace) -> None:
    from simgap.environment.upstream.download import download_usi_patterns
    from simgap.scoring.behaviour.usi_patterns import load_usi_patterns

    patterns = load_usi_patterns(path := download_usi_patterns(workspace))
    say(f"Read the {len(patterns.by_name)} patterns of USI's authors ({patterns.version}). Their file is never run.")
    setting = f'usi_patterns = "{path.relative_to(workspace.root).as_posix()}"'
    say(f"Next: put {setting} under [analysis] in study.toml, then `simgap build`.")


def _ingest(
    workspace: Workspace, paths: list[Path], flags: Names, participants: Path | None, no_build: bool, options: Options
) -> None:
    with load_flow("ingest", calls_models=False) as flow:
        ingested, summary = flow(workspace, paths, flags, participants, not no_build, options)
    _print_reading(ingested)
    if ingested.table_guess:
        say(f"{participants}: {ingested.table_guess}.")
    for what, changes in (("Episodes", ingested.episodes), ("Participants", ingested.participants)):
        if changes:
            say(f"{what}: {', '.join(f'{count:,} {change}' for change, count in changes.items())}.")
    if summary:
        print_summary(summary, workspace.warehouse)
    else:
        say("Stored, but not yet in the results. Next: `simgap build` adds them.")
    if aside := ingested.set_aside():
        more = f"\n  and {len(aside) - LISTED:,} more, listed in core.set_aside" if len(aside) > LISTED else ""
        listed = "".join(f"\n  {line}" for line in aside[:LISTED])
        raise SimgapError(f"{len(aside):,} set aside; the rest is stored. Mend and ingest again:{listed}{more}")


def _print_reading(ingested: Ingested) -> None:
    """What each file was taken to be, so that a wrong inference shows."""
    files: dict[Kind, Counter[str]] = defaultdict(Counter)
    for file in ingested.files:
        for kind, count in file.kinds.items():
            files[kind][str(file.path)] += count
    for kind, counts in files.items():
        where = Path(next(iter(counts))).name if len(counts) == 1 else f"{len(counts):,} files"
        user = f"simulator {kind.simulator}" if kind.simulator else "people"
        trusted = ", recorded reward trusted" if kind.trusted else ""
        trusted += f", with {kind.ungraded}, so in no success rate" if kind.ungraded else ""
        say(
            f"{where}: {counts.total():,} episodes ({kind.format}) "
            f"of agent {kind.agent} with {user} on {kind.benchmark}{trusted}"
        )
    for note in ingested.notes():
        say(note, "bold yellow" if note.startswith("Warning") else "")
    if ingested.redacted:
        say(REDACTED)
    if owners := sorted({file.owner for file in ingested.files if file.owner and file.kinds}):
        shown = ", ".join(owners[:LISTED]) + (", …" if len(owners) > LISTED else "")
        say(f"Taken from folders or the participant table, the logs are of {len(owners):,} people: {shown}")
    if agreement := sum((file.agreement for file in ingested.files), Counter[bool]()):
        share = agreement[True] / agreement.total()
        say(
            "Replay agrees with the recorded reward "
            f"on {agreement[True]:,} of {agreement.total():,} episodes ({share:.1%})."
        )
        if share < LEAST_AGREEMENT:
            say("Warning: that is low. simgap may be misreading this format, or have the wrong pack.", "bold yellow")
    for fault, count in sum((file.known_faults for file in ingested.files), Counter[str]()).items():
        say(f"{count:,} episodes {fault.partition(': ')[2]}.")
    if passed := ingested.why_passed_over:
        say(f"Passed over {len(passed):,} files. To read one all the same, or to see what is wrong with it, name it:")
        for path, why in passed.items():
            say(f"  {path}: {why}")
