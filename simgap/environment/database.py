"""A pack's database as plain dicts and lists, copied on write. An episode touches a few records of many.

All conversations share one copy of the tables. A transaction puts one conversation's changed records into it, lets a
tool read and change it, copies out the records that changed, and puts everything back. So reading costs what it does
on plain dicts, and only changing a value is watched. A record is one entry of a top-level dict or list of `db.json`.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from msgspec import to_builtins

from simgap._util.jsontext import ABSENT, Json, Record, clone, same
from simgap.environment.rules import Rules

# A table's name, and a record's id or index. The id is empty for a top-level value that is no table.
Key = tuple[str, str]
# Dicts and lists by their id, each with its earlier content.
Saved = dict[int, tuple[Any, Any]]
# A table, a record's id, and the record.
Entry = tuple[Record, str, Json]


class _Watched:
    """A dict or list of the shared tables, which saves its content before it is first changed."""

    __slots__ = ()
    _shared: "SharedTables"
    # The key of its record; only a name for a table; empty for the whole database.
    _place: tuple[str, ...]

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A tool's own copy is plain.
        kind = dict if isinstance(self, dict) else list
        return kind, (kind(self),)  # type: ignore[call-overload]


class _WatchedDict(_Watched, dict[str, Any]):
    __slots__ = ("_place", "_shared")


class _WatchedList(_Watched, list[Any]):
    __slots__ = ("_place", "_shared")


class Tables(_WatchedDict):
    """The `db` that a tool is given: the content of `db.json`, as this conversation has left it."""

    __slots__ = ("rules",)
    rules: Rules


def _saving_first(change: Callable[..., Any]) -> Callable[..., Any]:
    def watched(self: Any, *given: Any, **named: Any) -> Any:
        self._shared.save(self)
        return change(self, *given, **named)

    return watched


for _name in ("__setitem__", "__delitem__", "__ior__", "pop", "popitem", "clear", "update", "setdefault"):
    setattr(_WatchedDict, _name, _saving_first(getattr(dict, _name)))
for _name in ("__setitem__", "__delitem__", "__iadd__", "__imul__", "pop", "clear", "append", "extend", "insert"):
    setattr(_WatchedList, _name, _saving_first(getattr(list, _name)))
for _name in ("remove", "sort", "reverse"):
    setattr(_WatchedList, _name, _saving_first(getattr(list, _name)))


class SharedTables:
    """One pack's tables: `original`, which nothing changes, and `watched`, which transactions take turns on."""

    def __init__(self, original: Record, rules: Rules) -> None:
        self.original, self.lock = original, threading.Lock()
        self.tables = frozenset(name for name, table in original.items() if type(table) in (dict, list))
        # What the open transaction has changed, each with its earlier content. None between transactions.
        self.saved: Saved | None = None
        self.watched = Tables({name: self._watch(table, (name,)) for name, table in original.items()})
        self.watched._shared, self.watched._place, self.watched.rules = self, (), rules

    def save(self, container: Any) -> None:
        if self.saved is None:
            raise RuntimeError("a part of `db` was kept, and changed after its call had ended")
        if id(container) not in self.saved:
            self.saved[id(container)] = container, container.copy()

    def _watch(self, value: Json, place: tuple[str, ...]) -> Json:
        watched: _WatchedDict | _WatchedList
        if type(value) is dict:
            watched = _WatchedDict(value)
            entries: Any = value.items()
        elif type(value) is list:
            watched, entries = _WatchedList(value), enumerate(value)
        else:
            return value
        put: Any = type(value).__setitem__
        for at, item in entries:
            if type(item) in (dict, list):
                put(watched, at, self._watch(item, place if len(place) == 2 else (*place, str(at))))
        watched._shared, watched._place = self, place
        return watched


class Database:
    """One conversation's state: the shared tables, and the records in which it differs from them."""

    def __init__(self, shared: SharedTables, written: dict[Key, Json] | None = None) -> None:
        # A transaction replaces `written`, and changes neither it nor its records. So both can be shared.
        self._shared, self.written = shared, {} if written is None else written

    def copy(self) -> "Database":
        return Database(self._shared, self.written)

    def get(self, table: str, record_id: str) -> Json:
        """The current record, which the caller must not change, or ABSENT."""
        key = table, record_id
        return self.written[key] if key in self.written else self._record(self._shared.original, key)

    def changed_from(self, other: "Database") -> list[Key]:
        """The records that differ between the two."""
        return [key for key in other.written | self.written if not same(other.get(*key), self.get(*key))]

    @contextmanager
    def transaction(self, copy_of: Callable[[Json], Json] = to_builtins) -> Iterator[Tables]:
        """The tables, to read and change. An exception undoes every change. `copy_of` copies a changed record out."""
        by_caller: Saved = {}
        with self._opened(clone, by_caller) as tables:
            yield tables
            # These went in as plain copies, so a change to one was not noticed.
            unwatched = [key for key, record in self.written.items() if type(record) in (dict, list)]
            now = {key: self._record(tables, key) for key in (*unwatched, *self._changed(by_caller))}
            changes = {key: record for key, record in now.items() if not same(record, self.get(*key))}
            if changes:
                copies = {key: record if record is ABSENT else copy_of(record) for key, record in changes.items()}
                self.written = self.written | copies

    def reading(self) -> AbstractContextManager[Tables]:
        """The tables, for code that is known to change nothing. No record is copied in or compared afterwards."""
        return self._opened(lambda record: record, {})

    @contextmanager
    def _opened(self, copy_in: Callable[[Json], Json], by_caller: Saved) -> Iterator[Tables]:
        """The shared tables with our records in them. What the caller changes is saved in `by_caller`, and undone."""
        shared = self._shared
        with shared.lock:
            by_us: Saved = {}
            displaced: list[Entry] = []
            shared.saved = by_us
            try:
                self._put_records_in(copy_in, displaced)
                shared.saved = by_caller
                yield shared.watched
            finally:
                shared.saved = None
                for container, content in (*by_caller.values(), *by_us.values()):
                    _restore(container, content)
                for table, at, record in displaced:
                    dict.__setitem__(table, at, record)

    def _put_records_in(self, copy_in: Callable[[Json], Json], displaced: list[Entry]) -> None:
        shared, lists = self._shared, []
        for (name, record_id), record in self.written.items():
            table, at = (shared.watched[name], record_id) if name in shared.tables else (shared.watched, name)
            if type(record) in (dict, list):
                record = copy_in(record)
            if isinstance(table, list):
                lists.append(table)
                table += [ABSENT] * (int(at) + 1 - len(table))
                table[int(at)] = record
            elif record is ABSENT:
                table.pop(at, None)
            elif at in table:
                # Saving the one record spares a copy of the whole table.
                displaced.append((table, at, table[at]))
                dict.__setitem__(table, at, record)
            else:
                table[at] = record
        for table in lists:
            while table and table[-1] is ABSENT:
                table.pop()

    def _changed(self, saved: Saved) -> Iterator[Key]:
        """Every record that the changes to these dicts and lists may have touched."""
        tables, earlier = self._shared.watched, {}
        for container, content in saved.values():
            if len(place := container._place) == 2:
                yield place
            elif place:
                earlier[place[0]] = content
            else:
                for name in _replaced(content, tables):
                    if name not in self._shared.tables:
                        yield name, ""
                    elif not isinstance(tables.get(name), kind := type(self._shared.original[name])):
                        raise TypeError(f"db[{name!r}] is a {kind.__name__} in db.json, and must stay one")
                    else:
                        earlier.setdefault(name, content[name])
        for name, content in earlier.items():
            yield from ((name, record_id) for record_id in _replaced(content, tables[name]))

    def _record(self, tables: Record, key: Key) -> Json:
        name, record_id = key
        if name not in self._shared.tables:
            return tables.get(name, ABSENT)
        if isinstance(table := tables[name], dict):
            return table.get(record_id, ABSENT)
        return table[int(record_id)] if int(record_id) < len(table) else ABSENT


class Records(Database):
    """Some records of a backend that is closed. No tool can be run on them."""

    def __init__(self, records: dict[Key, Json]) -> None:
        self.written = records

    def copy(self) -> "Records":
        return self

    def get(self, table: str, record_id: str) -> Json:
        return self.written.get((table, record_id), ABSENT)


def records_of(state: Json) -> dict[Key, Json]:
    found: dict[Key, Json] = {}
    for name, table in state.items() if isinstance(state, dict) else [("state", state)]:
        entries = table.items() if isinstance(table, dict) else enumerate(table) if isinstance(table, list) else None
        found |= {(name, ""): table} if entries is None else {(name, str(at)): record for at, record in entries}
    return found


def _replaced(before: Any, after: Any) -> list[str]:
    """The keys or indexes that hold another object than before, or are new or gone."""
    if isinstance(before, list):
        shorter, longer = sorted((len(before), len(after)))
        moved = [at for at, (old, new) in enumerate(zip(before, after, strict=False)) if old is not new]
        return list(map(str, (*moved, *range(shorter, longer))))
    keys = [key for key, item in after.items() if before.get(key, ABSENT) is not item]
    if odd := [key for key in keys if not isinstance(key, str)]:
        raise TypeError(f"a table's keys must be text, as in JSON, and {odd[0]!r} is not")
    is_none_gone = len(after) - sum(key not in before for key in keys) == len(before)
    return keys if is_none_gone else keys + [key for key in before if key not in after]


def _restore(container: Any, content: Any) -> None:
    if isinstance(container, dict):
        dict.clear(container)
        dict.update(container, content)
    else:
        list.__setitem__(container, slice(None), content)
