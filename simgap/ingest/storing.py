"""Read files of episodes and a participant table, and store them in one transaction."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from msgspec import Struct, field

from simgap._util.files.json_records import Unreadable
from simgap._util.files.text import checksum
from simgap._util.progress import progress
from simgap._util.workers import seldom_collected
from simgap.environment.packs import packs_in
from simgap.environment.verdict import Grader, agrees_with, known_fault
from simgap.episode.origins import Names, SourceFile
from simgap.errors import InputError, bad_file
from simgap.ingest.file_checks import PARTIAL, Shape, Tally
from simgap.ingest.formats.episodes import UnknownFormat
from simgap.ingest.formats.layout import Layout
from simgap.ingest.formats.participant_tables import read_participants
from simgap.ingest.formats.recorded import Format, Note
from simgap.ingest.options import Options
from simgap.ingest.paths import Found, find_files, is_run_header
from simgap.ingest.reading import Opened, read_files
from simgap.ingest.redaction import Redactor
from simgap.ingest.rereading import READER, ErasedRecords, read_by_older
from simgap.store.aliases import Aliases
from simgap.store.connection import Store, explained, open_store, transaction
from simgap.store.edits import REPLACED, follow_edit
from simgap.store.erasing import finish_erasing
from simgap.store.files import has_file, save_file, save_reader, save_set_aside, set_aside
from simgap.store.intents import intents, record_intent
from simgap.store.people import ParticipantIndex, erase_people, forgotten_hash, id_key, link_logs, save_participants
from simgap.store.rows import Row
from simgap.store.staging import Staging
from simgap.store.stored_words import StoredWords
from simgap.study.secrets import load_secrets
from simgap.study.workspace import Workspace

WHOLE_FILE = "whole file"
_NO_EPISODES = "no episodes in a format that simgap reads"
KEPT = "{:,} episodes that were ingested from the same path before are not in it now, and still count."
ERASED = "of forgotten people erased"


class Kind(Struct, frozen=True):
    """The format and labels that some of a file's episodes were read with."""

    format: str
    benchmark: str
    agent: str
    simulator: str | None
    trusted: bool
    # `no task` or `no reward`, where they are in no rate for lack of that.
    ungraded: str = ""


class FileRead(Struct):
    path: Path
    kinds: Counter[Kind] = field(default_factory=Counter)
    # Why records were not stored, though nothing is wrong with them.
    skipped: Counter[str] = field(default_factory=Counter)
    set_aside: list[tuple[str, str]] = field(default_factory=list)
    # For a format whose reading is inferred: episodes by whether replay agrees with their recorded reward.
    agreement: Counter[bool] = field(default_factory=Counter)
    # Those left out of that, by the known fault of their source that explains why it does not.
    known_faults: Counter[str] = field(default_factory=Counter)
    source: SourceFile | None = None
    format: str = ""
    # Its conversations may lie in several files, so what it lacks says nothing.
    is_of_many: bool = False
    owned_by_file: bool = False
    owner: str | None = None
    notes: list[Note] = field(default_factory=list)
    # It holds parts of conversations that are counted with an earlier file.
    has_parts: bool = False


class Ingested(Struct):
    files: list[FileRead]
    # What was met in a folder and not read, with why.
    why_passed_over: dict[Path, str]
    episodes: Counter[str]
    participants: Counter[str]
    table_guess: str | None
    redacted: bool = False

    @property
    def passed_over(self) -> list[Path]:
        return list(self.why_passed_over)

    def notes(self) -> list[str]:
        totals: dict[str, int] = {}
        for note in (note for file in self.files for note in file.notes):
            totals[note.text] = totals.get(note.text, 0) + note.number
        return [text.format(total) if total else text for text, total in totals.items()]

    def set_aside(self) -> list[str]:
        return [f"{file.path}: {place}: {reason}" for file in self.files for place, reason in file.set_aside]


def ingest_files(
    workspace: Workspace,
    paths: Sequence[Path],
    flags: Names,
    participants: Path | None = None,
    options: Options | None = None,
) -> Ingested:
    """A bad record is set aside, and so is a bad file met in a folder. A bad file that was named stops everything."""
    redactor = (options := options or Options()).redactor(workspace)
    try:
        with options.decoding(paths, participants), seldom_collected():
            return _ingest(workspace, paths, flags, participants, options, redactor)
    except InputError as error:
        if not redactor:
            raise
        cause = redactor.text(str(error))
    # It may quote a record, and Prefect keeps a flow's error with the one that led to it.
    raise InputError(cause)


def _ingest(
    workspace: Workspace,
    paths: Sequence[Path],
    flags: Names,
    participants: Path | None,
    options: Options,
    redactor: Redactor | None,
) -> Ingested:
    table = read_participants(participants) if participants else None
    if redactor:
        with open_store(workspace, create=True) as db:
            redactor = replace(redactor, key=id_key(db))
        table = table and redactor.table(table)
    files, passed_over = list[FileRead](), dict[Path, str]()
    found = [one for one in find_files(paths, passed_over) if not (participants and one.path.samefile(participants))]
    # A pack of chats' goals grades nothing, so more chats come in as they did before it was made.
    packs = {name: pack for name, pack in packs_in(workspace).items() if not pack.manifest.chats_of}
    graders = {name: Grader(pack) for name, pack in packs.items()}
    reading = read_files(
        [one.path for one in found], flags, packs, options.layout(), redactor, workspace.study.dask_for_builds
    )
    with closing(Staging()) as staging, progress("Reading episodes") as advance:
        with closing(reading), open_store(workspace) as db, explained(Path("the temporary folder")):
            aliases = Aliases(db, load_secrets(workspace.secrets_file), redactor.finds_any if redactor else None)
            table = table and aliases.table(table)
            index, folders = ParticipantIndex(db, table), _personal_folders(found)
            reader = _Reader(graders, index, aliases, staging, advance, folders, options.layout(), ErasedRecords(db))
            for (path, named), opened in zip(found, reading, strict=True):
                try:
                    files.append(reader.read(opened()))
                except InputError as error:
                    if named:
                        raise
                    if isinstance(error, UnknownFormat):
                        why = str(error).removeprefix(f"{path}: ") if options.fields else _NO_EPISODES
                        passed_over |= {} if is_run_header(path) else {path: why}
                    elif _is_stored(db, path):
                        passed_over[path] = "ingested on its own before"
                    else:
                        files.append(FileRead(path, set_aside=[(WHOLE_FILE, str(error).removeprefix(f"{path}: "))]))
        if fault := reader.pooled.fault(reader.layout):
            pooled = [file.path for file in files if file.is_of_many or file.kinds.total() == 1]
            raise InputError(f"{pooled[0]}{f' and {len(pooled) - 1:,} more' if pooled[1:] else ''}: {fault}")
        if redactor:
            for file in files:
                file.set_aside = [(redactor.text(place), redactor.cause(cause)) for place, cause in file.set_aside]
        if paths and not any(file.source for file in files):
            causes = [f"{file.path}: {file.set_aside[0][1]}" for file in files]
            causes = causes or [f"{', '.join(map(str, paths))}: holds no new file of episodes"]
            raise InputError("\n  ".join(causes + [f"{path}: passed over: {why}" for path, why in passed_over.items()]))

        with open_store(workspace, create=True) as db, transaction(db):
            redacted, earlier = set[str](), set[str]()
            if redactor:
                given, earlier = [*(file.path for file in files), *filter(None, [participants])], _set_aside(db, files)
                stored_words = StoredWords(workspace, db, redactor, aliases)
                redacted = stored_words.redact(given, staging.values_of("episode_id"), staging.values_of("thread"))
            renamed, people = aliases.rename_stored(db), Counter[str]()
            episodes = _save(db, staging, files, flags, redactor, redacted, options.redact is False)
            # The old words are still in the warehouse, and in the store's free pages.
            if renamed or (earlier and earlier - _set_aside(db, files)):
                record_intent(workspace, "published")
            forgotten_meanwhile = reader.index.forgotten_since(db) | reader.erased.marks
            if redactor:
                forgotten_meanwhile |= {forgotten_hash(aliases.mask_for(mark)) for mark in forgotten_meanwhile}
            if table and participants:
                save_file(
                    db,
                    source := SourceFile(participants, checksum(participants)),
                    redactor.version if redactor else None,
                )
                people = save_participants(db, table, source.checksum)
                episodes += Counter({ERASED: link_logs(workspace, db)})
            episodes += Counter({ERASED: erase_people(workspace, db, forgotten_meanwhile).episodes})
        if intents(workspace, "published"):
            finish_erasing(workspace)
    return Ingested(files, passed_over, episodes, people, table.guess if table else None, bool(redactor))


def _set_aside(db: Store, files: list[FileRead]) -> set[str]:
    return {reason for file in files for *_, reason in set_aside(db, file.path)}


def _save(
    db: Store,
    staging: Staging,
    files: list[FileRead],
    flags: Names,
    redactor: Redactor | None,
    redacted: set[str],
    unredact: bool,
) -> Counter[str]:
    versions = {file.source: staging.earlier_versions(db, file.source) for file in files if file.source}
    staging.settle_ids(db, versions, flags)
    for source in () if redactor or unredact else versions:
        if staging.undoes_redaction(db, source):
            cause = "was redacted when it was last ingested, and this would store its words as they are."
            raise bad_file(source.path, None, f"{cause} Add --redact, or --no-redact.")
    changes = sum((file.skipped for file in files), staging.merge_into(db, redacted, unredact))
    changes += Counter({REPLACED: staging.release_replaced(db, versions, read_by_older(db), flags)})
    for file in files:
        save_set_aside(db, file.path, file.set_aside)
        # The path of a file that holds only forgotten people may name them.
        if file.source and (file.kinds or file.has_parts):
            save_file(db, file.source, redactor.version if redactor else None, file.owned_by_file)
        if file.source:
            save_reader(db, file.source.checksum, file.format, READER)
    for file in files:
        if file.source and file.kinds and not file.is_of_many:
            retracted, kept = follow_edit(db, file.source, versions[file.source])
            changes += retracted
            if kept:
                file.notes.append(Note(KEPT, kept))
    return changes


class _Reader(Struct):
    """Stages one file's episodes at a time."""

    graders: Mapping[str, Grader]
    index: ParticipantIndex
    aliases: Aliases
    staging: Staging
    advance: Callable[[int], None]
    personal_folders: set[Path]
    layout: Layout
    erased: ErasedRecords
    # Files that hold one chat, or parts of any, say little alone. They are checked together.
    pooled: Tally = field(default_factory=Tally)

    def read(self, opened: Opened) -> FileRead:
        source, file_format = opened.labeller.source, opened.format
        file = FileRead(
            path := source.path, source=source, format=file_format.name, owned_by_file=file_format.owned_by_file
        )
        file.is_of_many = bool(file_format.together)
        if file.owned_by_file:
            file.owner = self.index.owner_of(path, path.resolve().parent in self.personal_folders)
        tally, notes, shapes = Tally(), Counter[str](), list[Shape]()
        with self.staging.one_file():
            for place, row in opened.rows:
                if row is None:
                    file.skipped["marked keep = false and dropped"] += 1
                elif isinstance(row, Unreadable):
                    file.set_aside.append((place, row.cause))
                elif isinstance(row, Note):
                    file.notes.append(row)
                elif not self._admit(row, file) or (not file.is_of_many and self.erased.holds(source, place, row)):
                    file.skipped["of forgotten people kept out"] += 1
                elif not (is_new := self.staging.add(row, source, place)) and file_format.together:
                    file.has_parts = True
                else:
                    file.skipped["repeated and counted once"] += not is_new
                    self._count(file, file_format, row)
                    tally.add(row["shape"])
                    shapes += [row["shape"]] if file.is_of_many or len(shapes) < 2 else []
                    for note in row["notes"]:
                        notes[note] += 1
                self.advance(1)
            if file.is_of_many or len(shapes) == 1:
                for shape in shapes:
                    self.pooled.add(shape)
            elif fault := tally.fault(self.layout):
                raise bad_file(path, None, fault)
        notes[PARTIAL] = tally.partial_rewards
        file.notes += [Note(*note) for note in (+notes).items()]
        file.notes += opened.hints() if file.kinds.total() > 1 else []
        # Its traces may be all side work, while other files have the conversations.
        is_part = file.has_parts or (file_format.together and not file.set_aside)
        if not (file.kinds or file.skipped or is_part):
            raise bad_file(path, *file.set_aside[0]) if file.set_aside else UnknownFormat(f"{path}: holds no episodes")
        return file

    def _admit(self, row: Row, file: FileRead) -> bool:
        """Give the row its participant as the store knows them, unless they have been forgotten."""
        human = row["user_kind"] == "human"
        given = (human and file.owner) or row["participant_id"]
        person = self.aliases.of(given) if given else None
        row["participant_id"] = person if human else None
        return not self.index.excludes(person, row, file.path)

    def _count(self, file: FileRead, file_format: Format, row: Row) -> None:
        grader = self.graders.get(row["benchmark"])
        names, ungraded = (row["benchmark"], row["agent"], row["simulator"]), row["ungraded"] or ""
        file.kinds[Kind(file_format.name, *names, grader is None and not ungraded, ungraded)] += 1
        if not (file_format.inferred and grader):
            return
        episode = self.staging.episode_of(row)
        if grader.pack.can_grade(episode) and (verdict := grader.grade(episode)):
            if fault := known_fault(episode, verdict):
                file.known_faults[fault] += 1
            elif (agrees := agrees_with(episode, verdict.success)) is not None:
                file.agreement[agrees] += 1


def _personal_folders(found: list[Found]) -> set[Path]:
    """Folders that stand for one participant each: there are several, side by side."""
    folders = {one.path.resolve().parent for one in found}
    siblings = Counter(folder.parent for folder in folders)
    return {folder for folder in folders if siblings[folder.parent] > 1}


def _is_stored(db: Store, path: Path) -> bool:
    """It was ingested on its own, with the flags that it needs."""
    try:
        return has_file(db, checksum(path))
    except InputError:
        return False
