"""Writing the tables of the next warehouse."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping

import duckdb
import polars as pl

from simgap.episode.frames import Frames
from simgap.warehouse.connection import own_marts_of, quoted
from simgap.warehouse.messages import UNUSED_TEXTS, VIEW, StoredMessages, StoredTexts, as_stored
from simgap.warehouse.table import Table

BYTES_AT_ONCE = 32 << 20


class Writer:
    """Appends to a warehouse's tables, and creates each with its comments when it first gets rows."""

    def __init__(self, db: duckdb.DuckDBPyConnection) -> None:
        self._db = db.execute(";".join(f"CREATE SCHEMA IF NOT EXISTS {name}" for name in ("core", "marts", "storage")))
        tables = db.execute("SELECT schema_name || '.' || table_name FROM duckdb_tables()").fetchall()
        self._created: set[str] = {name for (name,) in tables}
        self._texts: pl.DataFrame | None = None

    def keep_only(self, tables: Collection[type[Table]], outdated: pl.Series) -> None:
        """In a copy of the last warehouse, empty the other tables, and delete the `outdated` episodes from these."""
        for name in own_marts_of(self._db):
            self._db.execute(f'DROP TABLE IF EXISTS marts."{name}"')
            self._created.discard(f"marts.{name}")
        self._db.execute("DELETE FROM core.outcomes WHERE source <> 'log'")
        names = {(StoredMessages if _is_view(table) else table).qualified_name() for table in tables}
        for name in self._created - names - {StoredTexts.qualified_name()}:
            self._db.execute(f"DELETE FROM {name}")
        if len(outdated):
            self._db.register("outdated", outdated.to_frame())
            for name in names:
                self._db.execute(f"DELETE FROM {name} WHERE episode_id IN (FROM outdated)")
            self._db.unregister("outdated")
            self._db.execute(UNUSED_TEXTS)
        # Other tries at an episode, and those of a retracted one, are written afresh by every build.
        counted = "SELECT episode_id FROM core.episodes"
        self._db.execute(f"DELETE FROM core.players WHERE attempt <> 0 OR episode_id NOT IN ({counted})")

    def append(self, table: type[Table], frame: pl.DataFrame) -> None:
        """`frame` comes from the table's own constructors, which have validated it."""
        if _is_view(table):
            self._append_messages(table, frame)
        # DuckDB finds `frame` by its name here. Registered, it would stay in memory until the transaction ends.
        elif (name := table.qualified_name()) not in self._created:
            self._created.add(name)
            self._db.execute(f"CREATE TABLE {name} AS FROM frame")
            self._comment("TABLE", table)
        elif frame.height:
            self._db.execute(f"INSERT INTO {name} BY NAME FROM frame")

    def update(
        self, table: type[Table], frame: pl.DataFrame, may_differ: Collection[str], order: Iterable[str]
    ) -> None:
        """Make a table of one row an episode equal to `frame`. A row that it has can differ only in `may_differ`."""
        if (name := table.qualified_name()) in self._created:
            keys = ["episode_id", *may_differ]
            held = self.read(table, *(column for column in table.types() if column not in keys))
            frame = frame.join(held, on=keys, how="anti", nulls_equal=True)
            self._db.execute(f"DELETE FROM {name} WHERE episode_id IN (SELECT episode_id FROM frame)")
        self.append(table, frame.sort(order))

    def _append_messages(self, view: type[Table], messages: pl.DataFrame) -> None:
        is_first = StoredTexts.qualified_name() not in self._created
        if self._texts is None:
            self._texts = StoredTexts.from_rows([]) if is_first else self.read(StoredTexts)
        rows, texts = as_stored(messages, self._texts)
        self._texts = pl.concat([self._texts, texts])
        self.append(StoredTexts, texts)
        self.append(StoredMessages, rows)
        if is_first:
            self._db.execute(f"CREATE VIEW {view.qualified_name()} AS {VIEW}")
            self._comment("VIEW", view)

    def _comment(self, kind: str, table: type[Table]) -> None:
        name = table.qualified_name()
        comments = [f'COLUMN {name}."{c}" IS {quoted(text)}' for c, text in table.descriptions().items()]
        comments.append(f"{kind} {name} IS {quoted(table.description())}")
        self._db.execute("; ".join(f"COMMENT ON {comment}" for comment in comments))

    def append_shards(
        self, shards: Iterable[Frames], tables: Mapping[str, type[Table]], returning: type[Table]
    ) -> pl.DataFrame:
        """Write the shards' frames as they come, but for those of the table `returning`, which are returned."""
        parts: dict[type[Table], list[pl.DataFrame]] = defaultdict(list)
        sizes = Counter[type[Table]]()
        for frames in shards:
            for name, frame in frames.items():
                parts[table := tables[name]].append(frame)
                sizes[table] += int(frame.estimated_size())
                if table is not returning and sizes[table] > BYTES_AT_ONCE:
                    self.append(table, table.from_parts(parts.pop(table)))
                    del sizes[table]
        returned = returning.from_parts(parts.pop(returning))
        for table, rest in parts.items():
            self.append(table, table.from_parts(rest))
        return returned

    def read(self, table: type[Table], *without: str, of: pl.DataFrame | None = None) -> pl.DataFrame:
        """With `of`, only the rows of those episodes."""
        columns = ", ".join(f'"{name}"' for name in table.types() if name not in without)
        which = "" if of is None else ' WHERE episode_id IN (SELECT episode_id FROM "of")'
        return pl.DataFrame(self._db.sql(f"SELECT {columns} FROM {table.qualified_name()}{which}").pl())

    def customers_words(self, of: pl.DataFrame) -> pl.DataFrame:
        """All that the user said in each of those episodes, as one `text`."""
        query = """SELECT episode_id, string_agg(content, ' ' ORDER BY position) AS text FROM core.messages
            WHERE role = 'user' AND episode_id IN (SELECT episode_id FROM "of") GROUP BY ALL"""
        return pl.DataFrame(self._db.sql(query if of.height else f"{query} LIMIT 0").pl())


def _is_view(table: type[Table]) -> bool:
    return table.qualified_name() == "core.messages"
