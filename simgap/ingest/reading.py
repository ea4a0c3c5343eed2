"""Read files of episodes into rows for the store. Large inputs are shared among workers, by file or by block."""

import pickle
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from simgap._util.files.json_blocks import Block, Irregular, json_blocks
from simgap._util.files.json_records import Unreadable, json_records
from simgap._util.files.text import checksum_and_size, has_named_encoding
from simgap._util.jsontext import Json, too_deep
from simgap._util.workers import Workers
from simgap.environment.packs import packs_to_send
from simgap.episode import Episode
from simgap.episode.origins import Names, SourceFile, names_in
from simgap.errors import InputError
from simgap.ingest.file_checks import shape_of
from simgap.ingest.formats import chat_logs, hints
from simgap.ingest.formats.episodes import TOO_DEEP, Reading, format_of, formats_for, read_episode, read_episodes
from simgap.ingest.formats.facts import without_dropped
from simgap.ingest.formats.layout import AS_GIVEN, Layout
from simgap.ingest.formats.recorded import Format, Note, Recorded, Together
from simgap.ingest.labelling import SAMPLE, Labeller, labeller_of
from simgap.ingest.pack_choice import Packs
from simgap.ingest.redaction import Redactor
from simgap.store.forms import thread_of
from simgap.store.rows import Row, to_row
from simgap.study.settings import DaskSettings

# In bytes. Workers start when all files together reach the first; a file over the second is cut into blocks.
WORTH_WORKERS, SMALL_FILE = 32 << 20, 64 << 20
# Dask's workers are running already, so a much smaller file is worth sending to them.
WORTH_DASK = 2 << 20
# Where this process finds a file's records: how many it reads alone, and how many it then sends to a worker at once.
RECORDS_ALONE, RECORDS_AT_ONCE = 10_000, 250

# None is a record that its file marks as dropped.
Outcome = Row | Unreadable | Note | None


class _ReadOptions(NamedTuple):
    flags: Names
    layout: Layout
    redactor: Redactor | None


class Opened(NamedTuple):
    """A file whose format is known, with each record's place and outcome."""

    labeller: Labeller
    how: _ReadOptions
    # A format holds functions, which cannot be sent to another process.
    format_number: int
    size: int
    rows: Iterable[tuple[str, Outcome]] = ()

    @property
    def format(self) -> Format:
        return formats_for(self.how.layout)[self.format_number]

    def hints(self) -> list[Note]:
        """A format that is read whole gives its own, as it reads."""
        if self.format.name != chat_logs.FORMAT.name:
            return []
        sample = [record for _, record in islice(self.format.records(self.labeller.source.path), hints.SAMPLE)]
        given = {name.rstrip(":") for name in self.how.layout.paths}
        usual = {"participant_id": "participant_id", "time": "started_at"}.items()
        given |= {name for name, key in usual if any(isinstance(one, dict) and key in one for one in sample)}
        return list(hints.hints(sample, chat_logs.own_keys(self.how.layout), given))

    def row_of(self, found: Reading, packs: Packs) -> Outcome:
        episode = self.labeller.label(found, packs)
        if not isinstance(episode, Episode):
            return episode
        assert isinstance(found, Recorded)
        episode = without_dropped(episode, self.how.layout)
        thread = thread_of(found.record_id, episode) if found.record_id else None
        if self.how.redactor:
            episode = self.how.redactor.episode(episode, packs.get(episode.benchmark))
            if not isinstance(episode, Episode):
                return episode
        pack = packs.get(episode.benchmark)
        # Worked out here, so that the process which stores the rows need not unpack them.
        # A chat in which the customer never spoke is an error, and has no reward to trust either.
        is_chat = episode.lacks_task_or_reward or not episode.task_id
        is_replayed = bool(pack and (not (is_chat or episode.trust_reward) or pack.can_grade(episode)))
        shape = shape_of(episode, found.speakers, self.labeller.may_be_ungraded, not (is_replayed or is_chat))
        lacks = "no task" if not episode.task_id else "no reward"
        facts = {
            "ungraded": is_chat and not is_replayed and lacks,
            "thread": thread,
            "shape": shape,
            "notes": found.notes,
        }
        return to_row(episode, "ingested") | facts


def read_files(
    paths: list[Path],
    flags: Names,
    packs: Packs,
    layout: Layout = AS_GIVEN,
    redactor: Redactor | None = None,
    dask: DaskSettings | None = None,
) -> Generator[Callable[[], Opened], None, None]:
    """For each file, a function that opens it or raises what is wrong with it. Its rows may raise too.

    Dask's workers are sent the blocks of large files, but only with the study's leave where these may be people's.
    Never with a `redactor`: the words that it is to take out must not leave this machine.
    """
    how = _ReadOptions(flags, layout, redactor)
    open_here = partial(_opened_here, how, packs, cache(partial(_read_together, paths, layout)))
    setup: Callable[[], Packs] = partial(dict, packs)
    if any(map(has_named_encoding, paths)):
        # Only this process knows of it.
        yield from (partial(open_here, path) for path in paths)
        return
    cluster: Workers[Packs] | None = None
    is_for_dask = not redactor and any(_size(path) >= WORTH_DASK for path in paths)
    if dask and is_for_dask and (dask.allow_human_text or any(_is_simulated(path, how) for path in paths)):
        cluster = Workers.on_cluster(partial(dict, packs_to_send(packs, dask.allow_human_text)), dask.scheduler)
    if dask and cluster:
        with closing(cluster):
            for path in paths:
                here, may_leave = partial(open_here, path), dask.allow_human_text or _is_simulated(path, how)
                yield partial(_read_on_cluster, cluster, packs, here) if may_leave else here
        return
    with closing(Workers(setup)) as workers:
        if sum(map(_size, paths)) < WORTH_WORKERS:
            yield from (partial(open_here, path, workers) for path in paths)
            return
        for path, result in zip(paths, workers.each(partial(_read_up_to, SMALL_FILE, how), paths), strict=True):
            yield partial(_completed, workers, packs, result, partial(open_here, path))


def _is_simulated(path: Path, how: _ReadOptions) -> bool:
    """By a flag or by τ-bench's name for it. Otherwise any of its records may be a person's."""
    return bool(how.flags.simulator or (names_in(path.name).simulator and not how.flags.human))


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size
    return 0


def _read_together(paths: list[Path], layout: Layout) -> Together:
    formats = {}
    for path in paths:
        # A bad file is reported in its own turn.
        with suppress(InputError):
            if together := format_of(path, layout).together:
                formats[path] = together
    return next(iter(formats.values()))(list(formats))


def _opened_here(
    how: _ReadOptions, packs: Packs, together: Callable[[], Together], path: Path, workers: Workers[Packs] | None = None
) -> Opened:
    file_format = format_of(path, how.layout)
    return _opened(how, packs, path, file_format, together() if file_format.together else file_format.records, workers)


def _opened(
    how: _ReadOptions,
    packs: Packs,
    path: Path,
    file_format: Format,
    its_records: Together,
    workers: Workers[Packs] | None = None,
) -> Opened:
    """`workers` are sent the records that this process finds, and make the rows."""
    number, (checksum, size) = formats_for(how.layout).index(file_format), checksum_and_size(path)
    source, records = SourceFile(path, checksum), its_records(path)
    sample = list(read_episodes(source, file_format, islice(records, SAMPLE)))
    rest = _after_sample(source, file_format._replace(records=its_records)) if len(sample) == SAMPLE else ()
    file = Opened(labeller_of(source, file_format, sample, rest, how.flags, packs), how, number, size)
    first = ((place, file.row_of(found, packs)) for place, found in sample)
    others = _by_workers(workers, packs, file, records) if workers else _rows(file, packs, records)
    return file._replace(rows=chain(first, others))


def _rows(file: Opened, packs: Packs, records: Iterable[tuple[str, Json]]) -> Iterator[tuple[str, Outcome]]:
    readings = read_episodes(file.labeller.source, file.format, records)
    return ((place, file.row_of(found, packs)) for place, found in readings)


def _by_workers(
    workers: Workers[Packs], packs: Packs, file: Opened, records: Iterator[tuple[str, Json]]
) -> Iterator[tuple[str, Outcome]]:
    # By their count, because a compressed file's size says little.
    yield from _rows(file, packs, islice(records, RECORDS_ALONE))
    batches = iter(lambda: list(islice(records, RECORDS_AT_ONCE)), [])
    for result in workers.each(partial(_of_batch, file), map(_packed, batches)):
        yield from result()


def _packed(batch: list[tuple[str, Json]]) -> bytes:
    try:
        return pickle.dumps(batch)
    except RecursionError:
        return pickle.dumps([(place, TOO_DEEP if too_deep(record) else record) for place, record in batch])


def _of_batch(file: Opened, packs: Packs, batch: bytes) -> list[tuple[str, Outcome]]:
    return list(_rows(file, packs, pickle.loads(batch)))


def _after_sample(source: SourceFile, file_format: Format) -> Iterator[Reading]:
    """A pass of its own over the file, so that the records which it skips need not be held."""
    for _, record in islice(file_format.records(source.path), SAMPLE, None):
        yield read_episode(record, source, file_format)


def _read_up_to(size: int, how: _ReadOptions, packs: Packs, path: Path) -> Opened | None:
    """None for a file that a worker would read in vain."""
    if (file_format := format_of(path, how.layout)).read_whole:
        return None
    file = _opened(how, packs, path, file_format, file_format.records)
    return file._replace(rows=list(file.rows) if file.size <= size else ())


def _completed(
    workers: Workers[Packs], packs: Packs, result: Callable[[], Opened | None], open_here: Callable[..., Opened]
) -> Opened:
    if (file := result()) is None:
        return open_here(workers)
    return file if file.size <= SMALL_FILE else file._replace(rows=_of_large_file(workers, packs, file))


def _read_on_cluster(cluster: Workers[Packs], packs: Packs, open_here: Callable[[], Opened]) -> Opened:
    file = open_here()
    if file.size < WORTH_DASK or file.format.records is not json_records:
        return file
    sent = file._replace(rows=())
    return sent._replace(rows=_of_large_file(cluster, packs, sent))


def _of_large_file(workers: Workers[Packs], packs: Packs, file: Opened) -> Iterator[tuple[str, Outcome]]:
    source, done = file.labeller.source, 0
    if file.format.records is json_records:
        with suppress(Irregular):
            for result in workers.each(partial(_of_block, file), json_blocks(source.path, workers.is_local)):
                unit, rows = result()
                yield from ((f"{unit} {number}", row) for number, row in enumerate(rows, done + 1))
                done += len(rows)
            return
    # Whatever could not be cut into blocks is read in this process.
    yield from _rows(file, packs, islice(file.format.records(source.path), done, None))


def _of_block(file: Opened, packs: Packs, block: Block) -> tuple[str, list[Outcome]]:
    source, file_format = file.labeller.source, file.format
    return block.unit, [file.row_of(read_episode(record, source, file_format), packs) for record in block.records()]
