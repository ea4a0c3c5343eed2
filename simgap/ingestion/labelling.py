"""Decide whose episodes a file holds. A flag beats the file, and the file beats inference."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from simgap.domains import common
from simgap.environment.domain import built_in_domains
from simgap.environment.pack import Pack
from simgap.episode import MAIN_BATCH, SCORED, Episode
from simgap.errors import InputError, bad_file
from simgap.files.json_records import Unreadable
from simgap.formats.episodes import Reading
from simgap.formats.recorded import Format, Names, Recorded, SourceFile
from simgap.workspace import why_no_pack

SAMPLE = 100

_OR_TRUST = "To keep the recorded rewards unchecked, give --trust-reward (and a --benchmark name of your own)."
_DOMAIN_TOOLS = {name for domain in built_in_domains() for name in domain.tools} - {tool.name for tool in common.TOOLS}


class Labeller(NamedTuple):
    """Labels the episodes of one file."""

    source: SourceFile
    flags: Names
    # For the episodes that name none.
    benchmark: str | None

    def label(self, found: Reading, packs: Mapping[str, Pack]) -> Episode | Unreadable | None:
        if not isinstance(found, Recorded):
            return found
        try:
            return _labelled(found, self.flags, self.benchmark, packs, self.source)
        except InputError as error:
            return Unreadable(str(error))


def labeller_of(
    source: SourceFile, file_format: Format, sample: list[tuple[str, Reading]], flags: Names, packs: Mapping[str, Pack]
) -> Labeller:
    """`sample` is the file's first `SAMPLE` records."""
    readable = [found for _, found in sample if isinstance(found, Recorded)]
    unnamed = [found.episode for found in readable if flags.benchmark or not found.names.benchmark]
    possible = {name: pack for name, pack in packs.items() if file_format.rules in (None, pack.manifest.rules)}
    try:
        if flags.benchmark in packs and flags.benchmark not in possible:
            raise InputError(f"it was played under {file_format.rules} rules, and {flags.benchmark} has others")
        labeller = Labeller(source, flags, _benchmark_of(unnamed, flags.benchmark, possible) if unnamed else None)
    except InputError as error:
        raise bad_file(source.path, None, str(error)) from None
    first = (labeller.label(found, packs) for found in readable)
    causes = {found.cause if isinstance(found, Unreadable) else None for found in first}
    if len(readable) == SAMPLE and len(causes) == 1 and (cause := causes.pop()):
        # The whole sample was refused for one cause, so a flag is missing. Say so before reading the rest.
        raise bad_file(source.path, sample[0][0], cause)
    return labeller


def _labelled(
    recorded: Recorded, flags: Names, inferred: str | None, packs: Mapping[str, Pack], source: SourceFile
) -> Episode:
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
    trusted, pack = flags.trust_reward or names.trust_reward, packs.get(benchmark)
    if pack is None and not trusted:
        raise InputError(f"{why_no_pack(benchmark, packs)} {_OR_TRUST}")
    if episode.status in SCORED and not (pack and pack.can_grade(episode)):
        if not trusted and pack and episode.task:
            raise InputError(f"its task does not fit {benchmark}: {pack.why_not_replayed(episode.task)}. {_OR_TRUST}")
        if not trusted:
            raise InputError(f"{benchmark} has no task {episode.task_id!r}. Check task_id and --benchmark.")
        if episode.recorded_reward is None:
            raise InputError("it cannot be replayed here, and has no recorded reward to trust")
    return replace(
        episode,
        benchmark=benchmark,
        agent=agent,
        user_kind="human" if user.human else "simulated",
        simulator=None if user.human else user.simulator,
        participant_id=names.participant_id,
        batch=flags.batch or names.batch or MAIN_BATCH,
        source_file=source.path.name,
        trust_reward=trusted,
    )


def _benchmark_of(episodes: list[Episode], named: str | None, packs: Mapping[str, Pack]) -> str:
    """The named pack unless the episodes contradict it, or else the one pack that fits them best."""
    if named and (named not in packs or _fit(episodes, packs[named]) is not None):
        return named
    if not packs:
        raise InputError(f"this workspace has no benchmark for it. Add one with `simgap benchmark add`. {_OR_TRUST}")
    fits = {name: fit for name, pack in packs.items() if (fit := _fit(episodes, pack)) is not None}
    best = [name for name, fit in fits.items() if fit == max(fits.values())]
    if named or not best:
        way_out = f"They fit {' or '.join(best)}." if best else f"Add theirs with `simgap benchmark add`. {_OR_TRUST}"
        raise InputError(f"its tools or customers are not those of {named or ' or '.join(packs)}. {way_out}")
    if len(best) > 1:
        raise InputError(f"it could be {' or '.join(best)}. Say which with --benchmark.")
    return best[0]


def _fit(episodes: list[Episode], pack: Pack) -> tuple[int, int] | None:
    """How many instructions and customers, or a team's tools, are the pack's. None if it cannot be their pack."""
    calls = [call for episode in episodes for message in episode.messages for call in message.calls]
    # Only a real tool of another domain counts against a pack: agents also invent tools.
    tools = [call.name in pack.domain.tools for call in calls if call.name in _DOMAIN_TOOLS]
    named = [e.task.user_id for e in episodes if e.task and e.task.user_id]
    facts = pack.domain.facts
    ours = pack.tables.get(facts.customer_table or "", {})
    customers = [user_id in ours for user_id in named if ours]
    if any(len(known) > 2 * sum(known) for known in (tools, customers)):
        return None
    looked_up = [(call.parsed_arguments() or {}).get(facts.customer_field) for call in calls]
    found = sum(isinstance(user_id, str) and user_id in ours for user_id in looked_up)
    instructions = {task.instruction for task in pack.tasks.values()}
    embedded = sum(bool(e.task and e.task.instruction in instructions) for e in episodes)
    return embedded, sum(call.name in pack.domain.tools for call in calls) if pack.has_code else sum(customers) + found
