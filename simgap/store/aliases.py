"""The hashes that stand for Prolific's ids, and for ids that are personal data themselves."""

import sqlite3
from collections.abc import Callable

from simgap.episode.participants import ParticipantTable, Person, keyed_hash, person_key
from simgap.store.people import forgotten_hash, forgotten_marks, id_key, is_forgotten, stored_ids
from simgap.study.secrets import PROLIFIC_ID, Secrets

_MASKED = "redacted-"


class Aliases:
    """Turns an id in a file or a command into the one that the store knows that person by.

    That is the pseudonym under which `simgap collect` stores a Prolific id, or the hash of an id that was redacted.
    """

    def __init__(
        self, db: sqlite3.Connection, secrets: Secrets | None, is_personal: Callable[[str], bool] | None = None
    ) -> None:
        self._secrets, self._db, self._is_personal = secrets, db, is_personal
        self._as_given = stored_ids(db)
        self._forgotten, self._key = forgotten_marks(db), id_key(db)
        self._may_be_masked = is_personal or self._forgotten or any(id_.startswith(_MASKED) for id_ in self._as_given)
        # People who were stored before their id was redacted, with what now stands for it.
        self._renamed: dict[str, str] = {}

    def of(self, participant_id: str) -> str:
        if self._may_be_masked and (mask := self.masked(participant_id)):
            return mask
        if self._secrets is None:
            return participant_id
        key, hashed = person_key(participant_id), self._secrets.pseudonym(participant_id)
        collected = self._db.execute("SELECT 1 FROM visitors WHERE person = ?", [hashed]).fetchone()
        if collected or is_forgotten(self._db, hashed):
            return hashed
        # An export also lists people who never began. Ids from before collecting stay as they are.
        earlier = key in self._as_given or is_forgotten(self._db, key)
        return hashed if PROLIFIC_ID.fullmatch(key) and not earlier else participant_id

    def mask_for(self, mark: str) -> str:
        """What stands for the id whose `forgotten_hash` this is."""
        return _MASKED + keyed_hash(self._key, _unkeyed(mark))

    def masked(self, participant_id: str) -> str | None:
        """None for an id that is stored as it is."""
        mask = self.mask_for(mark := forgotten_hash(participant_id))
        if forgotten_hash(_unkeyed(mark)) in self._forgotten:
            return _unkeyed(mark)
        if mask in self._as_given or forgotten_hash(mask) in self._forgotten:
            return mask
        key = person_key(participant_id)
        is_ours = key.startswith(_MASKED) or (self._secrets and PROLIFIC_ID.fullmatch(key))
        if is_ours or mark in self._forgotten or not (self._is_personal and self._is_personal(participant_id)):
            return None
        if key in self._as_given:
            self._renamed[key] = mask
        return mask

    def rename_stored(self, db: sqlite3.Connection) -> bool:
        """One person has one id, so that `forget` finds all of them. Returns whether any was renamed."""
        if self._renamed:
            db.create_function("mask_of", 1, lambda id_: id_ and self._renamed.get(person_key(id_)))
            for table, changes, column in (
                ("episodes", "participant_id = mask_of(participant_id)", "participant_id"),
                ("participants", "person = mask_of(person), participant_id = mask_of(person)", "person"),
                ("file_owners", "person = mask_of(person)", "person"),
            ):
                db.execute(f"UPDATE OR REPLACE {table} SET {changes} WHERE mask_of({column}) IS NOT NULL")
            marks = [(forgotten_hash(mask), forgotten_hash(key)) for key, mask in self._renamed.items()]
            db.executemany("UPDATE OR IGNORE splits SET person = ? WHERE person = ?", marks)
        return bool(self._renamed)

    def table(self, table: ParticipantTable) -> ParticipantTable:
        ids = {key: self.of(person.participant_id) for key, person in table.people.items()}
        people = {person_key(ids[key]): Person(ids[key], person.attributes) for key, person in table.people.items()}
        return table._replace(people=people, files={file: person_key(ids[key]) for file, key in table.files.items()})


def _unkeyed(mark: str) -> str:
    """A store of format 4 or earlier knew them by this, and keeps out those whom it forgot under it."""
    return f"{_MASKED}{mark[:20]}"
