"""The keyed hashes that stand for Prolific's ids."""

import sqlite3

from simgap.participants import ParticipantTable, Person, person_key
from simgap.store.people import is_forgotten
from simgap.study.secrets import PROLIFIC_ID, Secrets


class Aliases:
    """Turns a Prolific id in an ingested file into the pseudonym that `simgap collect` stores that person under."""

    def __init__(self, db: sqlite3.Connection, secrets: Secrets | None) -> None:
        self._secrets, self._db = secrets, db
        query = "SELECT participant_id FROM episodes UNION SELECT person FROM participants"
        self._as_given = {person_key(id_) for (id_,) in db.execute(query) if id_} if secrets else set()

    def of(self, participant_id: str) -> str:
        if self._secrets is None:
            return participant_id
        key, hashed = person_key(participant_id), self._secrets.pseudonym(participant_id)
        collected = self._db.execute("SELECT 1 FROM visitors WHERE person = ?", [hashed]).fetchone()
        if collected or is_forgotten(self._db, hashed):
            return hashed
        # An export also lists people who never began. Ids from before collecting stay as they are.
        earlier = key in self._as_given or is_forgotten(self._db, key)
        return hashed if PROLIFIC_ID.fullmatch(key) and not earlier else participant_id

    def table(self, table: ParticipantTable) -> ParticipantTable:
        ids = {key: self.of(person.participant_id) for key, person in table.people.items()}
        people = {person_key(ids[key]): Person(ids[key], person.attributes) for key, person in table.people.items()}
        return table._replace(people=people, files={file: person_key(ids[key]) for file, key in table.files.items()})
