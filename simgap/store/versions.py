"""The store's versions. A released migration is never edited: a change is a new one at the end."""

import hashlib
import hmac
import re
import secrets
import sqlite3
from contextlib import suppress
from pathlib import Path

import msgspec

from simgap.errors import SimgapError
from simgap.store.texts import packed, save_texts, zstd

_EPISODE_COLUMNS = """
    origin TEXT NOT NULL,
    benchmark TEXT NOT NULL,
    agent TEXT NOT NULL,
    user_kind TEXT NOT NULL,
    simulator TEXT,
    participant_id TEXT,
    batch TEXT NOT NULL,
    source_file TEXT,
    trust_reward INTEGER NOT NULL,
    retracted INTEGER NOT NULL DEFAULT 0,
    conversation TEXT NOT NULL,
    task_id TEXT NOT NULL,
    trial INTEGER NOT NULL,
    status TEXT NOT NULL,
    cost REAL NOT NULL,
    unpriced_calls INTEGER NOT NULL,
    stored_at TEXT NOT NULL,
    body_crc INTEGER NOT NULL,
    body BLOB NOT NULL  -- simgap.episode.Episode without its labels, as JSON in zstd
"""


def first_tables(db: sqlite3.Connection) -> None:
    for statement in (
        f"CREATE TABLE episodes (episode_id TEXT PRIMARY KEY, {_EPISODE_COLUMNS})",
        "CREATE INDEX episodes_by_cell ON episodes (origin, batch, benchmark, agent, simulator)",
        # Tries at a cell that were interrupted, or that erred and were tried again. They were paid for.
        f"CREATE TABLE attempts (attempt INTEGER PRIMARY KEY, episode_id TEXT NOT NULL, {_EPISODE_COLUMNS})",
        "CREATE INDEX episodes_by_conversation ON episodes (conversation)",
        """CREATE TABLE files (
            checksum TEXT PRIMARY KEY, path TEXT NOT NULL, stored_at TEXT NOT NULL,
            owned_by_file INTEGER NOT NULL, retracted INTEGER NOT NULL
        )""",
        """CREATE TABLE sources (
            episode_id TEXT NOT NULL, checksum TEXT NOT NULL, place TEXT NOT NULL,
            PRIMARY KEY (episode_id, checksum)
        ) WITHOUT ROWID""",
        "CREATE INDEX files_by_path ON files (path)",
        "CREATE INDEX sources_by_file ON sources (checksum)",
        "CREATE TABLE set_aside (path TEXT NOT NULL, place TEXT NOT NULL, reason TEXT NOT NULL)",
        "CREATE INDEX set_aside_by_file ON set_aside (path)",
        # `person` is the id without case or stray spaces, and `checksum` the table that the row came from.
        """CREATE TABLE participants (
            person TEXT NOT NULL, participant_id TEXT NOT NULL, attributes TEXT NOT NULL, checksum TEXT NOT NULL,
            PRIMARY KEY (person, checksum)
        )""",
        "CREATE TABLE file_owners (file TEXT PRIMARY KEY, person TEXT)",
        # Hashes of the ids of forgotten people and of their episodes.
        "CREATE TABLE forgotten (mark TEXT PRIMARY KEY)",
        """CREATE TABLE plans (
            batch TEXT NOT NULL, benchmark TEXT NOT NULL, agent TEXT NOT NULL, simulator TEXT NOT NULL,
            task_ids TEXT NOT NULL, trials INTEGER NOT NULL,
            PRIMARY KEY (batch, benchmark, agent, simulator)
        )""",
        "CREATE TABLE sent_alerts (alert TEXT PRIMARY KEY, sent_at TEXT NOT NULL)",
        # `key` is a digest of the question and the judge's settings, and `ruling` a `Ruling` as JSON.
        """CREATE TABLE rulings (
            key TEXT PRIMARY KEY, kind TEXT NOT NULL, conversation TEXT, is_void INTEGER NOT NULL,
            ruling TEXT NOT NULL, reply TEXT NOT NULL, stored_at TEXT NOT NULL
        )""",
        "CREATE INDEX rulings_by_conversation ON rulings (conversation)",
        # Totals of what was paid for outside any simulated episode. They name nobody, and outlast `forget`.
        """CREATE TABLE charges (
            benchmark TEXT NOT NULL, agent TEXT NOT NULL, simulator TEXT NOT NULL, batch TEXT NOT NULL,
            role TEXT NOT NULL, model TEXT NOT NULL, is_synthetic INTEGER NOT NULL,
            attempts INTEGER NOT NULL, answered INTEGER NOT NULL, calls INTEGER NOT NULL, retries INTEGER NOT NULL,
            input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, cost REAL NOT NULL,
            wasted_cost REAL NOT NULL, unpriced_calls INTEGER NOT NULL, seconds REAL NOT NULL,
            PRIMARY KEY (benchmark, agent, simulator, batch, role, model, is_synthetic)
        )""",
        # People in `simgap collect`. `session` is a hash; `visit` is a Visit and `chat` a Chat, as JSON.
        """CREATE TABLE visitors (
            person TEXT PRIMARY KEY, session TEXT NOT NULL, visit TEXT NOT NULL,
            consented_at TEXT NOT NULL, seen_at TEXT NOT NULL, chat BLOB
        )""",
        """CREATE TABLE labels (
            episode_id TEXT NOT NULL, labeller TEXT NOT NULL, source TEXT NOT NULL, note TEXT NOT NULL,
            turns TEXT NOT NULL, stored_at TEXT NOT NULL,
            PRIMARY KEY (episode_id, labeller)
        )""",
    ):
        db.execute(statement)


def tuning_tables(db: sqlite3.Connection) -> None:
    for statement in (
        # `person` is the hash by which `forgotten` would know them.
        "CREATE TABLE splits (person TEXT PRIMARY KEY, split TEXT NOT NULL)",
        # What a search paid for, so that it can be resumed. None of it is in any mart but `cost`.
        f"CREATE TABLE search_episodes (episode_id TEXT PRIMARY KEY, {_EPISODE_COLUMNS})",
        "CREATE TABLE search_replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL)",
        # `tuning` is a simgap.store.tunings.Tuning, as JSON.
        "CREATE TABLE tunings (name TEXT PRIMARY KEY, tuning TEXT NOT NULL, stored_at TEXT NOT NULL)",
    ):
        db.execute(statement)


def shared_texts(db: sqlite3.Connection) -> None:
    revise = "UPDATE episodes SET revision = random() WHERE"
    graded_by = "body_crc, source_file, benchmark, agent, user_kind, simulator, participant_id, batch, trust_reward"
    for statement in (
        "CREATE TABLE texts (digest BLOB PRIMARY KEY, text BLOB NOT NULL)",
        *(f"ALTER TABLE {table} ADD COLUMN texts BLOB" for table in ("episodes", "attempts", "search_episodes")),
        # It changes with all that is stored about the episode, so that a build knows which ones to grade again.
        "ALTER TABLE episodes ADD COLUMN revision INTEGER NOT NULL DEFAULT 0",
        f"CREATE TRIGGER on_episode AFTER UPDATE OF {graded_by} ON episodes BEGIN {revise} rowid = new.rowid; END",
        *(
            f"CREATE TRIGGER on_{table}_{change} AFTER {change} ON {table} BEGIN {revise} {key} = {row}.{key}; END"
            for table, key in (("rulings", "conversation"), ("labels", "episode_id"))
            for change, row in (("insert", "new"), ("update", "new"), ("delete", "old"))
        ),
        # With these, a build need not read past every transcript to learn what the store holds.
        "CREATE INDEX episodes_by_age ON episodes (stored_at, episode_id, revision, retracted, status)",
        "CREATE INDEX retracted_episodes ON episodes (origin) WHERE retracted",
        "CREATE INDEX episodes_by_person ON episodes (participant_id) WHERE participant_id NOT NULL",
        "CREATE INDEX peoples_episodes ON episodes (benchmark, task_id, status, retracted) WHERE user_kind = 'human'",
        "CREATE INDEX whole_episodes ON episodes (origin) WHERE texts IS NULL",
    ):
        db.execute(statement)


def batch_tables(db: sqlite3.Connection) -> None:
    db.execute("CREATE TABLE scratch_batches (batch TEXT PRIMARY KEY)")
    # A row for each design of `compare --run`. `sizes` has the episodes at which it looks, as JSON.
    db.execute("""CREATE TABLE looks (
        batch TEXT NOT NULL, benchmark TEXT NOT NULL, agent TEXT NOT NULL, simulator TEXT NOT NULL, sizes TEXT NOT NULL,
        PRIMARY KEY (batch, benchmark, agent, simulator, sizes)
    )""")


def edits_and_keyed_ids(db: sqlite3.Connection) -> None:
    for statement in (
        # Set once the file's path no longer holds the episode: to the one that took its place, or else empty.
        "ALTER TABLE sources ADD COLUMN replaced_by TEXT",
        "CREATE INDEX replaced_sources ON sources (replaced_by) WHERE replaced_by <> ''",
        """CREATE VIEW holdings AS SELECT episode_id, checksum FROM sources JOIN files USING (checksum)
            WHERE replaced_by IS NULL AND NOT retracted""",
        # See simgap.store.forms.
        "ALTER TABLE episodes ADD COLUMN thread TEXT",
        "CREATE INDEX episodes_by_thread ON episodes (thread) WHERE thread NOT NULL",
        # A digest of the settings with which all that came from the file has been redacted.
        "ALTER TABLE files ADD COLUMN redaction TEXT",
    ):
        db.execute(statement)
    _key_ids(db)


def _key_ids(db: sqlite3.Connection) -> None:
    """Redacted ids get a key, and `7.0` becomes the person `7`."""
    db.execute("CREATE TABLE id_key (key BLOB NOT NULL)")
    db.execute("INSERT INTO id_key VALUES (?)", [key := secrets.token_bytes(32)])

    def renamed(id_: str) -> str:
        if re.fullmatch(r"redacted-[0-9a-f]{20}", id_):
            return f"redacted-{hmac.new(key, id_.encode(), 'sha256').hexdigest()[:24]}"
        return re.sub(r"^(\d+)\.0+$", r"\1", id_)

    def mark(id_: str) -> str:
        return hashlib.sha256(f"forgotten {id_}".encode()).hexdigest()

    query = "SELECT participant_id FROM episodes WHERE participant_id NOT NULL UNION SELECT person FROM participants"
    names = {old: new for (old,) in db.execute(query) if (new := renamed(old)) != old}
    db.execute("PRAGMA secure_delete = ON")
    db.create_function("renamed", 1, names.get)
    for table, changes, column in (
        ("episodes", "participant_id = renamed(participant_id)", "participant_id"),
        ("participants", "person = renamed(person), participant_id = renamed(person)", "person"),
        ("file_owners", "person = renamed(person)", "person"),
    ):
        db.execute(f"UPDATE OR REPLACE {table} SET {changes} WHERE {column} NOT NULL AND renamed({column}) NOT NULL")
    marks = [(mark(new), mark(old)) for old, new in names.items()]
    db.executemany("UPDATE OR IGNORE splits SET person = ? WHERE person = ?", marks)


def texts_out_of_bodies(db: sqlite3.Connection) -> None:
    """Rows of formats 1 and 2 hold whole transcripts. Their tasks, policies and tool results move to `texts`."""
    for table in ("episodes", "attempts", "search_episodes"):
        for (rowid,) in db.execute(f"SELECT rowid FROM {table} WHERE texts IS NULL").fetchall():
            (body,) = db.execute(f"SELECT body FROM {table} WHERE rowid = ?", [rowid]).fetchone()
            episode, shared = msgspec.json.decode(zstd.decompress(body)), {}
            for at, message in enumerate(episode.get("messages", ())):
                if message["role"] in ("system", "tool") and len(message.get("content", "")) >= 100:
                    shared[at] = packed(message.pop("content"))
            if task := episode.pop("task", None):
                shared[-1] = packed(msgspec.json.encode(task).decode())
            save_texts(db, shared.values())
            new = (
                zstd.compress(msgspec.json.encode([list(shared), episode])),
                b"".join(one.digest for one in shared.values()),
            )
            db.execute(f"UPDATE {table} SET body = ?, texts = ? WHERE rowid = ?", [*new, rowid])
    db.execute("DROP INDEX whole_episodes")


def last_place(db: sqlite3.Connection) -> None:
    db.execute("CREATE TABLE workspace (root TEXT NOT NULL)")


def reader_versions(db: sqlite3.Connection) -> None:
    """Earlier releases kept no file's format. It is filled in where the episodes show one that they could misread."""
    db.execute("ALTER TABLE files ADD COLUMN format TEXT")
    db.execute("ALTER TABLE files ADD COLUMN reader INTEGER NOT NULL DEFAULT 1")
    query = "SELECT agent, body FROM sources JOIN episodes USING (episode_id) WHERE checksum = ? LIMIT 100"
    for (checksum,) in db.execute("SELECT checksum FROM files").fetchall():
        for agent, body in db.execute(query, [checksum]).fetchall():
            episode = msgspec.json.decode(zstd.decompress(body))[1]
            is_voice = episode["status"] == "unfinished" and not episode.get("messages")
            if (is_log := episode["reason"] in ("log_end", "empty_log")) or is_voice or agent.endswith("llm_agent_gt"):
                name = "chat logs" if is_log else "τ² results"
                db.execute("UPDATE files SET format = ? WHERE checksum = ?", [name, checksum])
                break


def suite_versions(db: sqlite3.Connection) -> None:
    for table in ("episodes", "attempts", "search_episodes"):
        db.execute(f"ALTER TABLE {table} ADD COLUMN suite TEXT")


def next_turn_tables(db: sqlite3.Connection) -> None:
    for statement in (
        # `version` is a digest of the simulator's settings, `goal` one of what it was told, and `read_files` JSON.
        """CREATE TABLE next_turns (
            turn_id TEXT PRIMARY KEY, simulator TEXT NOT NULL, version TEXT NOT NULL, chat TEXT NOT NULL,
            position INTEGER NOT NULL, goal TEXT NOT NULL, read_files TEXT NOT NULL, said TEXT NOT NULL, fault TEXT,
            is_synthetic INTEGER NOT NULL
        )""",
        "CREATE INDEX next_turns_by_simulator ON next_turns (simulator, version)",
        "CREATE INDEX next_turns_by_chat ON next_turns (chat)",
        # The version of each simulator that was last run, and that the marts use.
        """CREATE TABLE next_turn_versions (
            benchmark TEXT NOT NULL, simulator TEXT NOT NULL, version TEXT NOT NULL, PRIMARY KEY (benchmark, simulator)
        )""",
        # `shown_to` is the id of an episode or a next turn whose simulator was shown an example from `chat`.
        """CREATE TABLE shown_examples (
            chat TEXT NOT NULL, shown_to TEXT NOT NULL, PRIMARY KEY (chat, shown_to)
        ) WITHOUT ROWID""",
        # The benchmarks whose training people's chats have been written out for fine-tuning.
        "CREATE TABLE exported (benchmark TEXT PRIMARY KEY)",
    ):
        db.execute(statement)


def discounts(db: sqlite3.Connection) -> None:
    for column in ("cache_read_tokens", "flex_calls"):
        db.execute(f"ALTER TABLE charges ADD COLUMN {column} INTEGER NOT NULL DEFAULT 0")


MIGRATIONS = (
    first_tables, tuning_tables, shared_texts, batch_tables, edits_and_keyed_ids, texts_out_of_bodies, last_place,
    reader_versions, suite_versions, next_turn_tables, discounts,
)  # fmt: skip


def migrate(db: sqlite3.Connection, path: Path) -> None:
    """Bring a store to the current version, all at once or not at all."""
    if _version(db, path) == len(MIGRATIONS):
        return
    db.execute("BEGIN IMMEDIATE")
    with db:
        # Read again under the lock: another process may have got here first.
        for migration in MIGRATIONS[_version(db, path) :]:
            migration(db)
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
    if 4 * db.execute("PRAGMA freelist_count").fetchone()[0] > db.execute("PRAGMA page_count").fetchone()[0]:
        # Only this gives the space back. Where there is no room for it, later episodes use the free pages.
        with suppress(sqlite3.OperationalError):
            db.execute("VACUUM")


def _version(db: sqlite3.Connection, path: Path) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise SimgapError(
            f"{path} is store version {version}, from a newer simgap; this one reads up to "
            f"{len(MIGRATIONS)}. Upgrade simgap. The store was not changed."
        )
    return version
