"""How transcripts lie in the file. `core.messages` is a view over these tables, which hold a repeated text once."""

from itertools import groupby

import duckdb
import polars as pl

from simgap.warehouse.keys import PerEpisode
from simgap.warehouse.table import Table, column, count

# One longer text makes DuckDB leave the whole column uncompressed, for 120,000 rows around it.
LONGEST_COMPRESSED = 4000
# Every query of `core.messages` may hold all the shared texts in memory. Past this, new ones stay in their rows.
MOST_SHARED_BYTES = 32 << 20

_ROW_GROUP = 122_880

_OF_ROWS = """
    SELECT episode_id, position, role, coalesce(short_text, long_text, shared_text) AS content, reasoning, suggested
    FROM {} LEFT JOIN storage.texts USING (text_id)
"""
VIEW = _OF_ROWS.format("storage.messages")
UNUSED_TEXTS = "DELETE FROM storage.texts t WHERE NOT EXISTS (FROM storage.messages m WHERE m.text_id = t.text_id)"


class StoredMessages(PerEpisode, name="storage.messages"):
    """The rows behind `core.messages`. Query that instead: a later release may store them another way."""

    position: int = count("As in `core.messages`.")
    role: str = column("As in `core.messages`.")
    short_text: str = column("The content, if it is short and not shared.", null=True)
    long_text: str = column("The content, if it is long and not shared.", null=True)
    text_id: int = count("The content, if it is in `storage.texts`.", null=True)
    reasoning: str = column("As in `core.messages`.", null=True)
    suggested: bool = column("As in `core.messages`.")


class StoredTexts(Table, name="storage.texts", grain=["text_id"]):
    """Policies and tool results that several messages have. Query `core.messages` instead."""

    text_id: int = count("Its number in this file.")
    shared_text: str = column("The text.")


def messages_of(db: duckdb.DuckDBPyConnection, which: str) -> str:
    """A query for some episodes' messages, without system messages. `which` is a condition on `episode_id`.

    Those of one night lie together, and knowing where spares DuckDB from unpacking every other night's text.
    """
    table = "storage.messages"
    found = db.execute(f"SELECT DISTINCT rowid // {_ROW_GROUP} FROM {table} WHERE {which} ORDER BY 1").fetchall()
    runs = [[group for _, (group,) in run] for _, run in groupby(enumerate(found), lambda one: one[1][0] - one[0])]
    stretches = " UNION ALL ".join(
        f"FROM {table} WHERE rowid >= {run[0] * _ROW_GROUP} AND rowid < {(run[-1] + 1) * _ROW_GROUP}"
        for run in runs or [[0]]
    )
    rows = f"(FROM ({stretches}) WHERE role <> 'system' AND {which})"
    return _OF_ROWS.format(rows)


def as_stored(messages: pl.DataFrame, known: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Rows of `core.messages` as rows of `StoredMessages`, and the rows of `StoredTexts` that `known` lacks."""
    content, size = pl.col("content"), pl.col("shared_text").str.len_bytes()
    messages = messages.with_columns(shared_text=pl.when(pl.col("role").is_in(["system", "tool"])).then(content))
    room = MOST_SHARED_BYTES - int(known.select(size.sum()).item())
    new = (
        messages.group_by("shared_text", maintain_order=True)
        .len()
        .filter(pl.col("len") > 1, size > 0)
        .join(known, on="shared_text", how="anti", maintain_order="left")
        .filter(size.cum_sum() <= room)
        # Copied, because a slice of the messages would keep all of them in memory.
        .select(text_id=pl.int_range(pl.len()) + _next_id(known), shared_text=pl.col("shared_text") + "")
    )
    is_own, is_short = pl.col("text_id").is_null(), content.str.len_bytes() <= LONGEST_COMPRESSED
    stored = messages.join(pl.concat([known, new]), on="shared_text", how="left", maintain_order="left").with_columns(
        short_text=pl.when(is_own & is_short).then(content), long_text=pl.when(is_own & ~is_short).then(content)
    )
    return stored.select(*StoredMessages.types()), new


def _next_id(known: pl.DataFrame) -> int:
    return int(known.select(pl.col("text_id").max().fill_null(-1)).item()) + 1
