"""Files that an older reader read: which are worth ingesting again, and what must stay out when they are."""

from pathlib import Path

from simgap.episode.origins import SourceFile
from simgap.store.connection import Store
from simgap.store.files import places_read, readings
from simgap.store.people import forgotten_hash, forgotten_marks
from simgap.store.rows import Row

# It is stored with each file. Raise it when a reader starts to read some file otherwise.
READER = 2
# By each format's name: the version in which its reader last changed what it gives.
_CHANGED_IN = dict.fromkeys(("chat logs", "a row a message", "traces", "Inspect AI log", "τ² results"), 2)


def read_by_older(db: Store) -> dict[str, Path]:
    """By checksum: the files whose stored episodes may be misread."""
    return {one.checksum: one.path for one in readings(db) if one.reader < _CHANGED_IN.get(one.format or "", 0)}


class ErasedRecords:
    """A forgotten chat that names nobody is kept out by its id, and a newer reader may give it another."""

    def __init__(self, db: Store) -> None:
        self._db = db
        self._older = read_by_older(db) if forgotten_marks(db) else {}
        self._places: dict[str, set[str]] = {}
        self._kept: set[str] = set()
        # By which to keep them out from now on.
        self.marks: set[str] = set()

    def holds(self, source: SourceFile, place: str, row: Row) -> bool:
        """It is in a file that was read before, and is neither stored nor set aside."""
        if source.checksum not in self._older or row["participant_id"] or row["user_kind"] != "human":
            return False
        if source.checksum not in self._places:
            self._places[source.checksum] = places_read(self._db, source.checksum)
        # Of a file's copies of one chat, only the first has its place stored.
        if place in self._places[source.checksum] or row["episode_id"] in self._kept:
            self._kept.add(row["episode_id"])
            return False
        self.marks |= {forgotten_hash(row[name]) for name in ("episode_id", "conversation")}
        return True
