"""What the viewer holds in memory of one published warehouse: a row an episode, and what was said."""

import threading
from concurrent.futures import Future
from pathlib import Path

import duckdb
import polars as pl

from simgap.errors import SimgapError
from simgap.report.episodes import create_listing
from simgap.warehouse.connection import NO_SPILL, connect, records

IN_MEMORY = NO_SPILL | {"memory_limit": "1GB"}
MESSAGES_AT_ONCE = 100_000
# Between two messages. Nobody can type it, so no phrase is found across them.
SEPARATOR = "\x1e"
# Characters of a message that a row of the list shows.
EXCERPT = 160
_LISTED = """CREATE TEMP TABLE listed AS SELECT *, row_number() OVER (
    ORDER BY benchmark, agent, try_cast(task_id AS HUGEINT), task_id, simulator NULLS FIRST, NOT in_marts, batch,
        episode_id)::UINTEGER AS row FROM listing"""
_SAID = """SELECT row, position::UINTEGER AS position, role = 'user' AS by_user, content
    FROM core.messages JOIN listed USING (episode_id) WHERE role IN ('user', 'assistant') AND content <> ''"""
_BUILD = "SELECT built_at, simgap_version, EXISTS (FROM core.episodes WHERE is_synthetic) AS synthetic FROM core.build"


def _by_episode(messages: pl.DataFrame) -> pl.DataFrame:
    """As one text, in which the search for a common word ends early. An episode that spans two reads has two rows."""
    content = pl.col("content")
    return (
        messages.sort("row", "position")
        .group_by("row", maintain_order=True)
        .agg(
            pl.col("position").first(),
            content.str.join(SEPARATOR),
            opening=content.filter("by_user").first().str.head(EXCERPT + 1),
        )
        # Copied, because a slice of one message would keep all of these messages in memory.
        .with_columns(pl.col("opening") + "")
    )


class Snapshot:
    """The episodes can be listed at once. Their text is read in the background, and then the file is closed."""

    def __init__(self, warehouse: Path) -> None:
        db = connect(warehouse, IN_MEMORY)
        try:
            create_listing(db, every_attribute=True)
            self.episodes = pl.DataFrame(db.execute(_LISTED).sql("FROM listed ORDER BY row").pl())
            (self.build,) = records(db, _BUILD)
        except duckdb.Error as error:
            db.close()
            raise SimgapError(f"{warehouse} cannot be read. Make a new one with `simgap build`. {error}") from None
        self.said = Future[pl.DataFrame]()
        self._closing = threading.Event()
        self._reader = threading.Thread(target=self._read_said, args=[db])
        self._reader.start()

    def close(self) -> None:
        self._closing.set()
        self._reader.join()

    def _read_said(self, db: duckdb.DuckDBPyConnection) -> None:
        try:
            with db:
                reader = db.sql(_SAID).to_arrow_reader(MESSAGES_AT_ONCE)
                parts = [_by_episode(pl.DataFrame(reader.schema.empty_table()))]
                for batch in reader:
                    if self._closing.is_set():
                        raise SimgapError("the warehouse was replaced. Search again.")
                    parts.append(_by_episode(pl.DataFrame(batch)))
            self.said.set_result(pl.concat(parts, rechunk=False))
        except Exception as error:
            # Whoever searches is waiting for this, and must not wait for ever.
            self.said.set_exception(SimgapError(f"what was said cannot be searched: {error}"))
