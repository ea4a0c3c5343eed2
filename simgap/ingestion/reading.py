"""Read files of episodes into rows for the store. Large inputs are shared among workers, by file or by block."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from simgap.episode import Episode
from simgap.files.json_blocks import Block, Irregular, json_blocks
from simgap.files.json_records import Unreadable, json_records
from simgap.files.text import checksum_and_size
from simgap.formats.episodes import FORMATS, Reading, format_of, read_episode, read_episodes
from simgap.formats.recorded import Format, Names, SourceFile
from simgap.ingestion.labelling import SAMPLE, Labeller, labeller_of
from simgap.ingestion.pack_choice import Packs
from simgap.store.rows import Row, to_row
from simgap.workers import Workers

# In bytes. Workers start when all files together reach the first; a file over the second is cut into blocks.
WORTH_WORKERS, SMALL_FILE = 32 << 20, 64 << 20

# None is a record that its file marks as dropped.
Outcome = Row | Unreadable | None


class Opened(NamedTuple):
    """A file whose format is known, with each record's place and outcome."""

    labeller: Labeller
    # A format holds functions, which cannot be sent to another process.
    format_number: int
    size: int
    rows: Iterable[tuple[str, Outcome]] = ()

    @property
    def format(self) -> Format:
        return FORMATS[self.format_number]

    def row_of(self, found: Reading, packs: Packs) -> Outcome:
        episode = self.labeller.label(found, packs)
        if not isinstance(episode, Episode):
            return episode
        # Worked out here, so that the process which stores the rows need not unpack them.
        pack, lacking = packs.get(episode.benchmark), episode.lacks_task_or_reward
        return to_row(episode, "ingested") | {"ungraded": lacking and not (pack and pack.can_grade(episode))}


def read_files(paths: list[Path], flags: Names, packs: Packs) -> Generator[Callable[[], Opened], None, None]:
    """For each file, a function that opens it or raises what is wrong with it. Its rows may raise too."""
    if sum(map(_size, paths)) < WORTH_WORKERS:
        yield from (partial(_opened, flags, packs, path) for path in paths)
        return
    with closing(Workers[Packs](partial(dict, packs))) as workers:
        for result in workers.each(partial(_read_up_to, SMALL_FILE, flags), paths):
            yield partial(_completed, workers, packs, result)


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size
    return 0


def _opened(flags: Names, packs: Packs, path: Path) -> Opened:
    file_format, (checksum, size) = format_of(path), checksum_and_size(path)
    records = read_episodes(source := SourceFile(path, checksum), file_format)
    sample = list(islice(records, SAMPLE))
    rest = _after_sample(source, file_format) if len(sample) == SAMPLE else ()
    file = Opened(labeller_of(source, file_format, sample, rest, flags, packs), FORMATS.index(file_format), size)
    return file._replace(rows=((place, file.row_of(found, packs)) for place, found in chain(sample, records)))


def _after_sample(source: SourceFile, file_format: Format) -> Iterator[Reading]:
    """A pass of its own over the file, so that the records which it skips need not be held."""
    for _, record in islice(file_format.records(source.path), SAMPLE, None):
        yield read_episode(record, source, file_format)


def _read_up_to(size: int, flags: Names, packs: Packs, path: Path) -> Opened:
    file = _opened(flags, packs, path)
    return file._replace(rows=list(file.rows) if file.size <= size else ())


def _completed(workers: Workers[Packs], packs: Packs, result: Callable[[], Opened]) -> Opened:
    file = result()
    return file if file.size <= SMALL_FILE else file._replace(rows=_of_large_file(workers, packs, file))


def _of_large_file(workers: Workers[Packs], packs: Packs, file: Opened) -> Iterator[tuple[str, Outcome]]:
    source, done = file.labeller.source, 0
    if file.format.records is json_records:
        with suppress(Irregular):
            for result in workers.each(partial(_of_block, file), json_blocks(source.path)):
                unit, rows = result()
                yield from ((f"{unit} {number}", row) for number, row in enumerate(rows, done + 1))
                done += len(rows)
            return
    # Whatever could not be cut into blocks is read in this process.
    for place, record in islice(file.format.records(source.path), done, None):
        yield place, file.row_of(read_episode(record, source, file.format), packs)


def _of_block(file: Opened, packs: Packs, block: Block) -> tuple[str, list[Outcome]]:
    source = file.labeller.source
    return block.unit, [file.row_of(read_episode(record, source, file.format), packs) for record in block.records()]
