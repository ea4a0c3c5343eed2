"""Questions about stored episodes, wherever they came from."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from simgap.episode import SCORED, Episode
from simgap.errors import InputError
from simgap.store.connection import Store
from simgap.store.counted import left_out
from simgap.store.earlier_records import earlier_records
from simgap.store.rows import Stored, from_row

_PEOPLES = "FROM episodes WHERE user_kind = 'human' AND NOT retracted"
_CHATS = f"{_PEOPLES} AND status IN {SCORED}"


def _where(columns: dict[str, str]) -> str:
    return " AND ".join(["TRUE", *(f"{name} = :{name}" for name in columns)])


def has_episode(db: Store, **columns: str) -> bool:
    """One with these values, retracted or not."""
    return db.execute(f"SELECT 1 FROM episodes WHERE {_where(columns)}", columns).fetchone() is not None


def count_episodes(db: Store, retracted_too: bool = False, **columns: str) -> int:
    query = f"SELECT count(*) FROM episodes WHERE {_where(columns)}{'' if retracted_too else ' AND NOT retracted'}"
    return int(db.execute(query, columns).fetchone()[0])


def distinct(db: Store, column: str) -> list[str]:
    """In order, and of retracted episodes too."""
    return [row[0] for row in db.execute(f"SELECT DISTINCT {column} FROM episodes ORDER BY 1")]


def live_columns(db: Store, columns: Sequence[str], **having: str) -> Iterator[tuple[Any, ...]]:
    """Of each episode that is not retracted, without reading its transcript."""
    query = f"SELECT {', '.join(columns)} FROM episodes WHERE {_where(having)} AND NOT retracted"
    return map(tuple, db.execute(query, having))


def counted_episodes(db: Store) -> Iterator[Stored]:
    return _without_copies(db, db.execute("SELECT * FROM episodes WHERE NOT retracted"))


def benchmarks_with_chats(db: Store) -> list[str]:
    return [row[0] for row in db.execute(f"SELECT DISTINCT benchmark {_CHATS} ORDER BY 1")]


def peoples_chats(db: Store, **having: str) -> Iterator[Stored]:
    """By id. Ids are hashes, so the first so many are a random sample."""
    return _without_copies(db, db.execute(f"SELECT * {_CHATS} AND {_where(having)} ORDER BY episode_id", having))


def chats_with_turns(db: Store, benchmark: str, stored_by: str = "~") -> Iterator[Stored]:
    """As `peoples_chats`, and with those that people abandoned. A correction keeps its chat's first time of storing."""
    earlier = earlier_records(db) if stored_by != "~" else ()
    corrected = [chat.episode_id for chat, records in earlier if any(one.stored_at <= stored_by for one in records)]
    query = f"""SELECT * {_PEOPLES} AND status <> 'error' AND benchmark = ?
        AND (stored_at <= ? OR episode_id IN (SELECT value FROM json_each(?))) ORDER BY episode_id"""
    return _without_copies(db, db.execute(query, [benchmark, stored_by, json.dumps(corrected)]))


def episode_starting(db: Store, start: str) -> Episode:
    """By the first few characters of its id."""
    query = "SELECT * FROM episodes WHERE episode_id BETWEEN ?1 AND ?1 || '~' AND NOT retracted LIMIT 2"
    if len(rows := db.execute(query, [start.strip().lower().removeprefix("ep-")]).fetchall()) != 1:
        cause = "several episodes start so; give more of the id" if rows else "no such episode is stored"
        raise InputError(f'{start}: {cause}. List ids with simgap sql "SELECT episode_id FROM core.episodes".')
    return from_row(db, rows[0]).episode


def episodes_with_ids(db: Store, ids: Iterable[str]) -> Iterator[Stored]:
    query = "SELECT * FROM episodes WHERE episode_id IN (SELECT value FROM json_each(?)) AND NOT retracted"
    return _without_copies(db, db.execute(query, [json.dumps(list(ids))]))


def chat_counts(db: Store) -> dict[tuple[str, str], int]:
    """People's, by benchmark and agent, the most first."""
    query = f"SELECT benchmark, agent, count(*) {_PEOPLES} AND status <> 'error' GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2"
    return {(benchmark, agent): count for benchmark, agent, count in db.execute(query)}


def fingerprints(db: Store) -> tuple[str, str]:
    """The id of each episode that is not retracted, and a text that changes with all that is stored about it.

    As two JSON arrays, which cost far less than a Python object for each episode.
    """
    query = """SELECT json_group_array(episode_id), json_group_array(stored_at || revision)
        FROM episodes INDEXED BY episodes_by_age WHERE NOT retracted"""
    ids, marks = db.execute(query).fetchone()
    return ids, marks


def totals(db: Store, copies: Iterable[str]) -> dict[str, int]:
    """What the warehouse must hold, counted without the code that builds it."""
    live = "FROM episodes WHERE NOT retracted AND episode_id NOT IN (SELECT value FROM json_each(:copies))"
    queries = {
        "episodes": f"SELECT count(*) {live}",
        "scored": f"SELECT count(*) {live} AND status IN {SCORED}",
        "participants": """SELECT count(*) FROM (
            SELECT person FROM participants NATURAL JOIN files WHERE NOT retracted
            UNION SELECT person FROM visitors WHERE json_array_length(visit, '$.tasks')
        )""",
        "tries": "SELECT count(*) + (SELECT count(*) FROM attempts) FROM episodes WHERE origin = 'simulated'",
    }
    values = {"copies": json.dumps(list(copies))}
    return {name: db.execute(query, values).fetchone()[0] for name, query in queries.items()}


def _without_copies(db: Store, rows: Iterable[Any]) -> Iterator[Stored]:
    copies = left_out(db).copies
    return (from_row(db, row) for row in rows if row["episode_id"] not in copies)


def pin_suite(db: Store, benchmark: str, suite: str) -> None:
    """Episodes that name no version of their pack are of this one, which is about to be replaced."""
    db.execute("UPDATE episodes SET suite = ? WHERE benchmark = ? AND suite IS NULL", [suite, benchmark])
