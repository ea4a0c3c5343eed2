"""What the viewer holds in memory of one published warehouse: the pages' data, and the episodes' text."""

import secrets
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import duckdb
import polars as pl

from simgap._util.figures import Row
from simgap.errors import SimgapError
from simgap.report.index import as_index, create_listing, facets_sql
from simgap.report.page import figures
from simgap.report.writing import published_summary
from simgap.study.workspace import Workspace
from simgap.warehouse.connection import NO_SPILL, connect

IN_MEMORY = NO_SPILL | {"memory_limit": "1GB"}
MESSAGES_AT_ONCE = 100_000
# Between two messages. Nobody can type it, so no phrase is found across them.
SEPARATOR = "\x1e"
# Characters of a message that a row of the list shows.
EXCERPT = 160
_LISTED = """CREATE TEMP TABLE listed AS SELECT *, (row_number() OVER (
    ORDER BY benchmark, agent, try_cast(task_id AS HUGEINT), task_id, simulator NULLS FIRST, NOT in_marts, batch,
        episode_id) - 1)::UINTEGER AS row FROM listing"""
_OWN = """SELECT row, position::UINTEGER AS position, role = 'user' AS by_user,
        coalesce(short_text, long_text) AS content
    FROM storage.messages JOIN listed USING (episode_id) WHERE role <> 'system' AND content <> ''
    UNION ALL SELECT row, position::UINTEGER, false, name || ' ' || arguments
    FROM core.tool_calls JOIN listed USING (episode_id)"""
_USES = """SELECT row, text_id::UINTEGER AS text_id FROM storage.messages JOIN listed USING (episode_id)
    WHERE role = 'tool' AND text_id NOT NULL"""
_SHARED = "SELECT text_id::UINTEGER AS text_id, shared_text AS content FROM storage.texts"


class Texts(NamedTuple):
    """Each episode's own text; the tools' results that many share; and which episodes have those."""

    own: pl.DataFrame
    shared: pl.DataFrame
    uses: pl.DataFrame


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
    """The pages can be shown at once. The text is read in the background, and then the file is closed."""

    def __init__(self, workspace: Workspace) -> None:
        db = connect(warehouse := workspace.warehouse, IN_MEMORY)
        try:
            with ThreadPoolExecutor(1) as other:
                summary = other.submit(published_summary, workspace)
                create_listing(db, every_attribute=True)
                rows = db.execute(_LISTED).sql(f"SELECT {facets_sql()}, episode_id FROM listed ORDER BY row").pl()
                self.ids, index = rows["episode_id"], as_index(rows)
                ((has_people,),) = db.execute("SELECT count(*) > 0 FROM listed WHERE is_personal").fetchall()
            with connect(warehouse, IN_MEMORY) as for_figures:
                data, _ = figures(for_figures, summary.result(), with_people=True, is_served=True)
        except duckdb.Error as error:
            db.close()
            raise SimgapError(f"{warehouse} cannot be read. Make a new one with `simgap build`. {error}") from None
        # The page's data. Its rows are numbered for this snapshot alone.
        self.data: Row = data | {"index": index, "has_people": has_people, "snapshot": secrets.token_hex(8)}
        self.texts = Future[Texts]()
        self._closing = threading.Event()
        self._reader = threading.Thread(target=self._read_texts, args=[db])
        self._reader.start()

    def close(self) -> None:
        self._closing.set()
        self._reader.join()

    def _read_texts(self, db: duckdb.DuckDBPyConnection) -> None:
        try:
            with db:
                reader = db.sql(_OWN).to_arrow_reader(MESSAGES_AT_ONCE)
                parts = [_by_episode(pl.DataFrame(reader.schema.empty_table()))]
                for batch in reader:
                    if self._closing.is_set():
                        raise SimgapError("the warehouse was replaced. Search again.")
                    parts.append(_by_episode(pl.DataFrame(batch)))
                texts = Texts(pl.concat(parts, rechunk=False), db.sql(_SHARED).pl(), db.sql(_USES).pl())
            self.texts.set_result(texts)
        except Exception as error:
            # Whoever searches is waiting for this, and must not wait for ever.
            self.texts.set_exception(SimgapError(f"what was said cannot be searched: {error}"))
