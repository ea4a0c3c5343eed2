"""A copy-on-write view of a pack's database. An episode touches a few records, so only those are copied."""

from collections.abc import Iterator

from simgap.environment.rules import Rules
from simgap.jsontext import Record, clone

Tables = dict[str, dict[str, Record]]
Key = tuple[str, str]


class Database:
    def __init__(self, tables: Tables, rules: Rules) -> None:
        self._tables, self.rules = tables, rules
        self.written: dict[Key, Record] = {}
        # Every write in order, so that a caller can tell which records one call touched.
        self.journal: list[Key] = []

    def get(self, table: str, record_id: str) -> Record | None:
        """The current record, which the caller must not change."""
        record = self.written.get((table, record_id))
        return record if record is not None else self._tables[table].get(record_id)

    def edit(self, table: str, record_id: str) -> Record:
        """This view's own copy of an existing record, to change in place."""
        key = (table, record_id)
        if key not in self.written:
            self.written[key] = clone(self._tables[table][record_id])
        self.journal.append(key)
        return self.written[key]

    def add(self, table: str, record_id: str, record: Record) -> None:
        self.written[table, record_id] = record
        self.journal.append((table, record_id))

    def scan(self, table: str) -> Iterator[tuple[str, Record]]:
        """Every current record, in table order."""
        original = self._tables[table]
        for record_id, record in original.items():
            yield record_id, self.written.get((table, record_id), record)
        for (name, record_id), record in self.written.items():
            if name == table and record_id not in original:
                yield record_id, record
