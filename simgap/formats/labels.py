"""Decide whose episodes a file holds. A flag beats the file, and the file beats inference."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice

from msgspec.structs import replace

from simgap.benchmark import desk
from simgap.benchmark.pack import ENGINES, Pack
from simgap.episode import SCORED, Episode
from simgap.errors import InputError, bad_file
from simgap.formats.episodes import read_episodes
from simgap.formats.recorded import Format, Names, Recorded, SourceFile

SAMPLE = 100

_TELLING_TOOLS = {name for e in ENGINES.values() for name in e.tools} - {tool.name for tool in desk.TOOLS}


def labelled_episodes(
    source: SourceFile, file_format: Format, flags: Names, batch: str, packs: Mapping[str, Pack]
) -> Iterator[tuple[str, Episode]]:
    records = read_episodes(source, file_format)
    sample = list(islice(records, SAMPLE))
    unnamed = [r.episode for _, r in sample if flags.benchmark or not r.names.benchmark]
    try:
        benchmark = _benchmark_of(unnamed, flags.benchmark, packs) if unnamed else None
    except InputError as error:
        raise bad_file(source.path, None, str(error)) from None
    for place, recorded in chain(sample, records):
        try:
            episode = _labelled(recorded, flags, benchmark, packs)
        except InputError as error:
            raise bad_file(source.path, place, str(error)) from None
        yield place, replace(episode, batch=batch, source_file=source.path.name)


def pack_named(name: str, packs: Mapping[str, Pack]) -> Pack:
    if name not in packs:
        here = f"It has {', '.join(packs)}." if packs else "It has none."
        way_out = "Add it with `simgap benchmark add PACK_FOLDER`."
        raise InputError(f"this workspace has no benchmark {name!r}. {here} {way_out}")
    return packs[name]


def _labelled(recorded: Recorded, flags: Names, inferred: str | None, packs: Mapping[str, Pack]) -> Episode:
    episode, names = recorded
    benchmark = flags.benchmark or names.benchmark or inferred
    agent = flags.agent or names.agent
    user = flags if flags.human or flags.simulator else names
    needed = [
        flag
        for flag, known in (
            ("--benchmark NAME", benchmark),
            ("--agent NAME", agent),
            ("--simulator NAME or --human", user.human or user.simulator),
        )
        if not known
    ]
    if needed or not benchmark or not agent:
        raise InputError(f"the file does not say who took part. Add {', and '.join(needed)}.")
    pack = pack_named(benchmark, packs)
    if episode.status in SCORED and episode.task is None and episode.task_id not in pack.tasks:
        raise InputError(f"{benchmark} has no task {episode.task_id!r}. Check task_id and --benchmark.")
    return replace(
        episode,
        benchmark=benchmark,
        agent=agent,
        user_kind="human" if user.human else "simulated",
        simulator=None if user.human else user.simulator,
        participant_id=names.participant_id if user.human else None,
    )


def _benchmark_of(episodes: list[Episode], named: str | None, packs: Mapping[str, Pack]) -> str:
    """The named pack unless the episodes contradict it, or else the one pack that fits them best."""
    if not packs:
        raise InputError("this workspace has no benchmark. Add one with `simgap benchmark add PACK_FOLDER`.")
    if named and _fit(episodes, pack_named(named, packs)) is not None:
        return named
    fits = {name: fit for name, pack in packs.items() if (fit := _fit(episodes, pack)) is not None}
    best = [name for name, fit in fits.items() if fit == max(fits.values())]
    if named or not best:
        way_out = f"They fit {' or '.join(best)}." if best else "Add theirs with `simgap benchmark add`."
        raise InputError(f"its tools or customers are not those of {named or ' or '.join(packs)}. {way_out}")
    if len(best) > 1:
        raise InputError(f"it could be {' or '.join(best)}. Say which with --benchmark.")
    return best[0]


def _fit(episodes: list[Episode], pack: Pack) -> tuple[int, int] | None:
    """How many instructions and customers are the pack's. None when the episodes cannot be its own."""
    calls = [call for episode in episodes for message in episode.messages for call in message.calls]
    # Only a real tool of another domain counts against a pack: agents also invent tools.
    tools = [call.name in pack.engine.tools for call in calls if call.name in _TELLING_TOOLS]
    named = [e.task.user_id for e in episodes if e.task and e.task.user_id]
    customers = [user_id in pack.tables["users"] for user_id in named]
    if any(len(known) > 2 * sum(known) for known in (tools, customers)):
        return None
    looked_up = [(call.parsed_arguments() or {}).get("user_id") for call in calls]
    found = sum(isinstance(user_id, str) and user_id in pack.tables["users"] for user_id in looked_up)
    instructions = {task.instruction for task in pack.tasks.values()}
    return sum(bool(e.task and e.task.instruction in instructions) for e in episodes), sum(customers) + found
