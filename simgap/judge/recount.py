"""How many assertions a τ² judge ruled on, read from the episode's file where the store lacks that count."""

import sqlite3
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from simgap.episode import Episode, Task
from simgap.errors import InputError
from simgap.files.text import checksum
from simgap.formats.episodes import format_of, read_episodes
from simgap.formats.recorded import Recorded, SourceFile


class Recounts:
    """Reads each such file once, if it is still where it was ingested from, and unchanged."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db, self._by_file = db, dict[SourceFile, dict[str, int | None]]()

    def of(self, episode: Episode, task: Task) -> Episode:
        """With its count, where that can be found; and without the recorded verdict, if the count is short."""
        if not episode.lacks_count_of_rulings(task):
            return episode
        query = "SELECT path, checksum FROM sources JOIN files USING (checksum) WHERE episode_id = ?"
        for path, stored in self._db.execute(query, [episode.episode_id]).fetchall():
            if (source := SourceFile(Path(path), stored)) not in self._by_file:
                self._by_file[source] = _counts_in(source)
            if (count := self._by_file[source].get(episode.episode_id)) is not None:
                return replace(episode, assertions_ruled=count).without_short_judge(task)
        return episode


def _counts_in(source: SourceFile) -> dict[str, int | None]:
    with suppress(InputError, OSError):
        if source.path.is_file() and checksum(source.path) == source.checksum:
            found = (one for _, one in read_episodes(source, format_of(source.path)) if isinstance(one, Recorded))
            return {one.episode.episode_id: one.episode.assertions_ruled for one in found}
    return {}
