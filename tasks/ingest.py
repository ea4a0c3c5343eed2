"""Ingest: files become episodes and participants in the store."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from msgspec import Struct

from simgap.formats.episodes import format_of
from simgap.formats.labels import labelled_episodes
from simgap.formats.participants import read_participants
from simgap.formats.recorded import Names, SourceFile
from simgap.formats.text import checksum
from tasks.progress import progress
from tasks.stage import stage
from tasks.store.connection import explained, open_store, transaction
from tasks.store.ingested import Staging, save_file, save_participants
from tasks.workspace import Workspace


class FileRead(Struct):
    name: str
    format: str
    # Episodes by benchmark, agent and simulator (None for people).
    labels: Counter[tuple[str, str, str | None]]


class Ingested(Struct):
    files: list[FileRead]
    episodes: Counter[str]
    participants: Counter[str]


@stage
def store_files(
    workspace: Workspace, paths: Sequence[Path], flags: Names, batch: str, participants: Path | None
) -> Ingested:
    packs = workspace.packs()
    people = read_participants(participants) if participants else {}
    sources, files, repeats = [], [], 0
    with closing(Staging()) as staging, progress("Reading episodes") as advance:
        for path in paths:
            file_format = format_of(path)
            sources.append(source := SourceFile(path, checksum(path)))
            files.append(read := FileRead(path.name, file_format.name, Counter()))
            with explained(Path("the temporary folder")):
                for place, episode in labelled_episodes(source, file_format, flags, batch, packs):
                    repeats += not staging.add(episode, source, place)
                    read.labels[episode.benchmark, episode.agent, episode.simulator] += 1
                    advance(1)
        if participants:
            sources.append(SourceFile(participants, checksum(participants)))
        with open_store(workspace, create=True) as db, transaction(db):
            for source in sources:
                save_file(db, source)
            episodes = staging.merge_into(db) + Counter({"repeated and counted once": repeats})
            return Ingested(files, episodes, save_participants(db, people))
