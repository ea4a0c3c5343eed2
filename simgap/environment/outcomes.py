"""What each write did to each state. The episodes of a task make the same few writes, in the same order."""

import threading
from typing import NamedTuple

from cachetools import LRUCache

from simgap._util.jsontext import Record, frozen
from simgap.environment.database import Database
from simgap.environment.domain import Domain, Result

# Each holds a few records, so this is some tens of MB.
MOST_OUTCOMES = 2048


class _Outcome(NamedTuple):
    # Held so that no other object can get its id, which is in the key.
    before: object
    after: Database
    result: Result


class Outcomes:
    """Runs a write on a state only once. For the states of one pack, and tools that depend on nothing else."""

    def __init__(self, domain: Domain) -> None:
        self._domain, self._lock = domain, threading.Lock()
        self._known = LRUCache[tuple[int, str, bytes], _Outcome](MOST_OUTCOMES)

    def of(self, db: Database, name: str, arguments: Record | None) -> tuple[Database, Result]:
        """The state after the call, and its result, which the caller must not change. `db` stays as it is."""
        # `written` is replaced and never changed, so one object is one state.
        key = id(db.written) if db.written else 0, name, frozen(arguments)
        with self._lock:
            if (known := self._known.get(key)) is None:
                result = self._domain.run(after := db.copy(), name, arguments)
                known = self._known[key] = _Outcome(db.written, after, result)
        return known.after.copy(), known.result
