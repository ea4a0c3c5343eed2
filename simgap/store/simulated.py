"""What a run writes to the store, and asks of it."""

import json
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from simgap._util.jsontext import Record
from simgap.episode import INTERRUPTED, SCORED, Episode
from simgap.store.connection import transaction
from simgap.store.next_turns import save_shown
from simgap.store.people import is_forgotten
from simgap.store.rows import NAMES, from_row, insert_row, to_row
from simgap.study.cells import Cell, Planned, Series

_SCORED = f"status IN {SCORED}"
_HUNG = re.compile(r"timeout|timed out", re.IGNORECASE)
_UNAVAILABLE = re.compile(r"\b(429|502|503|529)\b|rate.?limit|overloaded|unavailable|connect", re.IGNORECASE)
_OF_SERIES = "origin = 'simulated' AND benchmark = ? AND agent = ? AND simulator = ?"


class Try(NamedTuple):
    """One try at a cell, as it stands after a call or at its end."""

    # The same from its first call to its end.
    key: str
    episode: Episode
    is_under_way: bool = False
    # The row of `attempts` whose place it takes.
    resumes: int | None = None


class Unfinished(NamedTuple):
    """A try that was interrupted, and its row of `attempts`."""

    attempt: int
    episode: Episode


class StoredCell(NamedTuple):
    cell: Cell
    episode_id: str
    status: str
    suite: str | None


class Ledger:
    """Stores one run's tries. Until one ends, it is a row of `attempts`, with all that it needs to go on."""

    def __init__(self, db: sqlite3.Connection, other_ids: Mapping[str, str] | None = None) -> None:
        """`other_ids` has the id to use for each cell whose own is taken, by an earlier version of its task."""
        self._db, self._rows, self._other_ids = db, dict[str, int](), other_ids or {}

    def save(self, tries: Iterable[Try]) -> None:
        db, rows = self._db, dict(self._rows)
        with transaction(db):
            for key, episode, is_under_way, resumes in tries:
                if other := self._other_ids.get(episode.episode_id):
                    episode = replace(episode, episode_id=other)
                if earlier := rows.pop(key, resumes):
                    db.execute(
                        "DELETE FROM attempts WHERE attempt = ? AND episode_id = ?", [earlier, episode.episode_id]
                    )
                _save_episode(db, episode)
                if is_under_way:
                    (rows[key],) = db.execute("SELECT last_insert_rowid()").fetchone()
        # Only now, because a transaction that failed has changed nothing.
        self._rows = rows


def rests_on_forgotten(db: sqlite3.Connection, episode: Episode) -> bool:
    """The chat that gave its goal, or one of its simulator's examples, was erased while it was played."""
    chats = (episode.task.chat if episode.task else None, *episode.examples_from)
    return any(is_forgotten(db, chat) for chat in chats if chat)


def _save_episode(db: sqlite3.Connection, episode: Episode) -> None:
    """A cell holds one episode, and a scored one is never replaced. Every other try is kept aside."""
    if rests_on_forgotten(db, episode):
        blank: Record = {"detail": None, "messages": (), "task": None, "survey": None, "examples_from": ()}
        episode = replace(episode, status="error", reason=INTERRUPTED, progress=None, **blank)
    save_shown(db, episode.episode_id, episode.examples_from)
    row = to_row(episode, "simulated")
    stored = db.execute("SELECT status FROM episodes WHERE episode_id = :episode_id", row).fetchone()
    if episode.reason == INTERRUPTED or episode.progress or (stored and stored["status"] in SCORED):
        insert_row(db, "INSERT INTO attempts", row)
        return
    db.execute(f"INSERT INTO attempts ({NAMES}) SELECT {NAMES} FROM episodes WHERE episode_id = :episode_id", row)
    insert_row(db, "INSERT OR REPLACE INTO episodes", row)


def stored_cells(db: sqlite3.Connection, batch: str) -> Iterator[StoredCell]:
    """A cell is there once for each version of its task that it was played on."""
    columns = f"{', '.join(Cell._fields)}, episode_id, status, suite"
    rows = db.execute(f"SELECT {columns} FROM episodes WHERE origin = 'simulated' AND batch = ?", [batch])
    return (StoredCell(Cell(*cell), episode_id, status, suite) for *cell, episode_id, status, suite in rows)


def unfinished_tries(db: sqlite3.Connection, batch: str) -> dict[Cell, Unfinished]:
    """Each cell's last try, where it was interrupted after a call and nothing has been stored for the cell since."""
    query = """SELECT * FROM attempts a WHERE batch = ? AND NOT EXISTS (
        SELECT 1 FROM episodes e
        WHERE e.episode_id = a.episode_id AND (e.stored_at > a.stored_at OR e.status <> 'error')
    ) ORDER BY attempt"""
    tries = (Unfinished(row["attempt"], from_row(db, row).episode) for row in db.execute(query, [batch]))
    return {cell: one for cell, one in {Cell.of(one.episode): one for one in tries}.items() if one.episode.progress}


def spending(db: sqlite3.Connection, batch: str) -> dict[Series, tuple[float, bool]]:
    """Known dollars over every try, and whether any call had no price."""
    tries = """
        SELECT benchmark, agent, simulator, cost, unpriced_calls FROM {} WHERE origin = 'simulated' AND batch = :batch
    """
    query = f"""
        SELECT benchmark, agent, simulator, total(cost), total(unpriced_calls)
        FROM ({tries.format("episodes")} UNION ALL {tries.format("attempts")}) GROUP BY 1, 2, 3
    """
    return {Series(*series): (cost, unpriced > 0) for *series, cost, unpriced in db.execute(query, {"batch": batch})}


def spent_on(db: sqlite3.Connection, batch: str) -> float:
    """What counts against the batch's budget: its episodes, the judge's rulings on them, and checks of its models."""
    query = "SELECT total(cost) FROM charges WHERE role IN ('judge', 'check') AND batch = ?"
    return float(db.execute(query, [batch]).fetchone()[0]) + sum(cost for cost, _ in spending(db, batch).values())


def spent_by(db: sqlite3.Connection, simulator: str, batches: Sequence[str]) -> float:
    """The known cost of this simulator in these batches: every try at its episodes, their rulings, and its checks."""
    query = """SELECT total(cost) FROM charges WHERE role IN ('judge', 'check') AND simulator = ?
        AND batch IN (SELECT value FROM json_each(?))"""
    (charged,) = db.execute(query, [simulator, json.dumps(batches)]).fetchone()
    costs = (item for batch in batches for item in spending(db, batch).items())
    return float(charged) + sum(cost for series, (cost, _) in costs if series.simulator == simulator)


def latest_scored(db: sqlite3.Connection, series: Series, limit: int, batch: str | None = None) -> list[Episode]:
    where, values = (f"{_OF_SERIES} AND batch = ?", [*series, batch]) if batch else (_OF_SERIES, [*series])
    newest = f"SELECT rowid FROM episodes WHERE {where} AND {_SCORED} ORDER BY rowid DESC LIMIT {limit}"
    rows = db.execute(f"SELECT * FROM episodes WHERE rowid IN ({newest})", values)
    return [from_row(db, row).episode for row in rows]


def batches_of(db: sqlite3.Connection, agent: str) -> list[str]:
    """Those in which the agent was simulated, the latest to begin first."""
    query = """SELECT batch FROM episodes WHERE origin = 'simulated' AND agent = ? AND NOT retracted
        GROUP BY batch ORDER BY min(rowid) DESC"""
    return [row[0] for row in db.execute(query, [agent])]


def gated_batches(db: sqlite3.Connection, agent: str) -> set[str]:
    return {row[0] for row in db.execute("SELECT batch FROM looks WHERE agent = ?", [agent])}


def simulators_met(db: sqlite3.Connection, agent: str, batch: str | None) -> set[tuple[str, str]]:
    """Each with its benchmark. Without a batch, in any."""
    query = """SELECT DISTINCT benchmark, simulator FROM episodes
        WHERE agent = ? AND batch = coalesce(?, batch) AND NOT retracted"""
    return set(map(tuple, db.execute(query, [agent, batch])))


def count_stored_since(db: sqlite3.Connection, moment: str, agents: Iterable[str]) -> int:
    query = "SELECT count(*) FROM episodes WHERE stored_at > ? AND agent IN (SELECT value FROM json_each(?))"
    return int(db.execute(query, [moment, json.dumps(list(agents))]).fetchone()[0])


def uncounted_tries(db: sqlite3.Connection) -> Iterator[tuple[int, Episode]]:
    """What was paid for and does not count, each with its number: failed tries, and retracted batches."""
    retracted = "SELECT 0 AS attempt, * FROM episodes WHERE retracted AND origin = 'simulated'"
    for query in ("SELECT * FROM attempts", retracted):
        yield from ((row["attempt"], from_row(db, row).episode) for row in db.execute(query))


def erred_before(db: sqlite3.Connection) -> list[str]:
    """The cells that were tried again after an error that may be the agent's own doing, which an outage is not."""
    tries = (from_row(db, row).episode for row in db.execute("SELECT * FROM attempts WHERE status = 'error'"))
    return [one.episode_id for one in tries if one.reason.startswith("agent_") and not _is_outage(one)]


def _is_outage(episode: Episode) -> bool:
    """A hosted model's server errors are its provider's. Those of a team's own code or endpoint are the agent's."""
    if episode.reason != "agent_provider_error" or _HUNG.search(detail := episode.detail or ""):
        return False
    return "model" in episode.players["agent"].configured or bool(_UNAVAILABLE.search(detail))


def stored_agents(db: sqlite3.Connection) -> set[str]:
    return {row[0] for row in db.execute("SELECT DISTINCT agent FROM episodes WHERE NOT retracted")}


def is_retracted(db: sqlite3.Connection, batch: str) -> bool:
    query = "SELECT 1 FROM episodes WHERE origin = 'simulated' AND batch = ? AND retracted"
    return db.execute(query, [batch]).fetchone() is not None


def human_task_ids(db: sqlite3.Connection, benchmark: str) -> set[str]:
    where = f"user_kind = 'human' AND benchmark = ? AND {_SCORED} AND NOT retracted"
    query = f"SELECT DISTINCT task_id FROM episodes WHERE {where}"
    return {row[0] for row in db.execute(query, [benchmark])}


def save_plans(db: sqlite3.Connection, plans: Iterable[Planned]) -> None:
    with transaction(db):
        db.executemany(
            "INSERT OR REPLACE INTO plans VALUES (?, ?, ?, ?, ?, ?)",
            [(plan.batch, *plan.series, json.dumps(plan.task_ids), plan.trials) for plan in plans],
        )


def save_looks(db: sqlite3.Connection, plan: Planned, sizes: list[int]) -> None:
    db.execute("INSERT OR IGNORE INTO looks VALUES (?, ?, ?, ?, ?)", [plan.batch, *plan.series, json.dumps(sizes)])


def save_scratch(db: sqlite3.Connection, batch: str) -> None:
    db.execute("INSERT OR IGNORE INTO scratch_batches VALUES (?)", [batch])


def scratch_batches(db: sqlite3.Connection) -> set[str]:
    return {row[0] for row in db.execute("SELECT batch FROM scratch_batches")}


def last_planned_batch(db: sqlite3.Connection) -> str | None:
    """Every run writes its plans anew, so the last of them is the latest run's."""
    row = db.execute(
        "SELECT batch FROM plans WHERE batch NOT IN scratch_batches ORDER BY rowid DESC LIMIT 1"
    ).fetchone()
    return row[0] if row else None


def stored_plans(db: sqlite3.Connection) -> list[Planned]:
    return [
        Planned(batch, Series(*series), json.loads(task_ids), trials)
        for batch, *series, task_ids, trials in db.execute("SELECT * FROM plans ORDER BY 1, 2, 3, 4")
    ]
