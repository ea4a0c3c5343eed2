"""Decide whose episodes a file holds. A flag beats the file, and the file beats inference."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from simgap._util.files.json_records import Unreadable
from simgap.environment.packs import why_no_pack
from simgap.episode import MAIN_BATCH, SCORED, Episode
from simgap.episode.origins import Names, SourceFile
from simgap.errors import InputError, bad_file
from simgap.ingest.formats.episodes import Reading
from simgap.ingest.formats.recorded import Format, Note, Recorded
from simgap.ingest.pack_choice import OR_TRUST, Packs, PackSigns, chosen_pack, stand_in, with_evidence

SAMPLE = 100


class Labeller(NamedTuple):
    """Labels the episodes of one file."""

    source: SourceFile
    flags: Names
    # By the benchmark that a record names, or None: the pack to use in its place.
    benchmarks: Mapping[str | None, str]
    # Its format allows chats without a reward; and the file is of such chats, and not of a pack's tasks.
    may_be_ungraded: bool = False
    is_of_chats: bool = False

    def label(self, found: Reading, packs: Packs) -> Episode | Unreadable | Note | None:
        if not isinstance(found, Recorded):
            return found
        try:
            return self._labelled(found, packs)
        except InputError as error:
            return Unreadable(str(error))

    def _labelled(self, recorded: Recorded, packs: Packs) -> Episode:
        flags, names = self.flags, recorded.names
        benchmark = flags.benchmark or self.benchmarks.get(names.benchmark, names.benchmark)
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
        episode = recorded.episode if user.human else _with_simulators_fault(recorded.if_simulated or recorded.episode)
        trusted, pack = flags.trust_reward or names.trust_reward, packs.get(benchmark)
        is_chat = not episode.task_id or (episode.recorded_reward is None and (trusted or self.is_of_chats))
        if self.may_be_ungraded and is_chat and not (pack and pack.can_grade(episode)):
            # With no reward to trust, this only spares it the need for a pack. One that is added later grades it.
            trusted = True
        else:
            _require_verdict(episode, benchmark, packs, trusted)
        return replace(
            episode.without_short_judge(episode.task or (pack.tasks.get(episode.task_id) if pack else None)),
            benchmark=benchmark,
            agent=agent,
            user_kind="human" if user.human else "simulated",
            simulator=None if user.human else user.simulator,
            participant_id=names.participant_id,
            batch=flags.batch or names.batch or MAIN_BATCH,
            source_file=self.source.path.name,
            trust_reward=trusted,
            success_at=episode.success_at if flags.success_at is None else flags.success_at,
        )


def labeller_of(
    source: SourceFile,
    file_format: Format,
    sample: list[tuple[str, Reading]],
    rest: Iterable[Reading],
    flags: Names,
    packs: Packs,
) -> Labeller:
    """`sample` is the file's first `SAMPLE` records. The `rest` are read only if those do not show the pack."""
    readable = [found for _, found in sample if isinstance(found, Recorded)]
    possible = {name: pack for name, pack in packs.items() if file_format.rules in (None, pack.manifest.rules)}
    if flags.benchmark in packs and flags.benchmark not in possible:
        raise bad_file(
            source.path, None, f"it was played under {file_format.rules} rules, and {flags.benchmark} has others"
        )

    def unnamed(records: Iterable[Reading]) -> Iterator[Episode]:
        return (r.episode for r in records if isinstance(r, Recorded) and (flags.benchmark or not r.names.benchmark))

    benchmarks: dict[str | None, str] = {} if flags.benchmark or flags.trust_reward else _stand_ins(readable, packs)
    needs_evidence = flags.benchmark in packs or not flags.benchmark
    first = list(unnamed(readable))
    evidence = PackSigns(with_evidence(first, unnamed(rest)) if needs_evidence and (first or not readable) else first)
    if evidence.episodes:
        try:
            benchmarks[None] = chosen_pack(evidence, file_format, flags.benchmark, possible)
        except InputError as error:
            raise bad_file(source.path, None, str(error)) from None
    is_of_chats = file_format.may_be_ungraded and not _is_of_a_pack(readable, benchmarks.get(None), flags, packs)
    labeller = Labeller(source, flags, benchmarks, file_format.may_be_ungraded, is_of_chats)
    labelled = (labeller.label(found, packs) for found in readable)
    causes = {found.cause if isinstance(found, Unreadable) else None for found in labelled}
    if len(readable) == SAMPLE and len(causes) == 1 and (cause := causes.pop()):
        # The whole sample was refused for one cause, so a flag is missing. Say so before reading the rest.
        raise bad_file(source.path, sample[0][0], cause)
    return labeller


def _stand_ins(sample: list[Recorded], packs: Packs) -> dict[str | None, str]:
    lacking = {one.names.benchmark for one in sample if one.names.benchmark and not one.names.trust_reward} - set(packs)
    theirs = {name: PackSigns([one.episode for one in sample if one.names.benchmark == name]) for name in lacking}
    return {name: pack for name, evidence in theirs.items() if (pack := stand_in(evidence, name, packs))}


def _is_of_a_pack(sample: list[Recorded], chosen: str | None, flags: Names, packs: Packs) -> bool:
    """Then an unknown task or benchmark is a typing error, which must not take episodes out of the rates unseen."""
    named = ((flags.benchmark or one.names.benchmark or chosen or "", one.episode.task_id) for one in sample)
    if any(name in packs and task_id in packs[name].tasks for name, task_id in named):
        return True
    evidence = PackSigns([one.episode for one in sample if one.episode.task_id])
    return any(evidence.task_ids(pack) and evidence.same_tasks(pack) for pack in packs.values())


def _require_verdict(episode: Episode, benchmark: str, packs: Packs, trusted: bool) -> None:
    """Raises unless replay or a trusted reward will give it one."""
    pack = packs.get(benchmark)
    if pack is None and not trusted:
        raise InputError(f"{why_no_pack(benchmark, packs)} {OR_TRUST}")
    if episode.status in SCORED and not (pack and pack.can_grade(episode)):
        if not trusted and pack and pack.is_live:
            raise InputError(f"{benchmark} is live, so it cannot grade a conversation that it did not see. {OR_TRUST}")
        if not trusted and pack and episode.task:
            raise InputError(f"its task does not fit {benchmark}: {pack.why_not_replayed(episode.task)}. {OR_TRUST}")
        if not trusted:
            raise InputError(f"{benchmark} has no task {episode.task_id!r}. Check task_id and --benchmark.")
        if episode.recorded_reward is None:
            raise InputError("it cannot be replayed here, and has no recorded reward to trust")


def _with_simulators_fault(episode: Episode) -> Episode:
    """A conversation that breaks off at a simulator's empty message says nothing about the agent."""
    broke_off = episode.reason in ("log_end", "step_limit", "recorded_unfinished")
    if broke_off and episode.messages and (last := episode.messages[-1]).is_empty_user_message and not last.reasoning:
        return replace(episode, status="error", reason="user_no_reply", detail="the simulator sent an empty message")
    return episode
