"""Searching what a snapshot's episodes say and do. The page does all other filtering itself."""

import re

import polars as pl

from simgap.errors import InputError
from simgap.report.view.snapshot import EXCERPT, SEPARATOR, Texts

LONGEST_SEARCH = 300
# Characters that a row shows before the word that was found.
BEFORE = 50


def rows_with(texts: Texts, word: str) -> list[int]:
    """The episodes that have it in a message, a call or a result."""
    own = texts.own.lazy().filter(_says(word)).select("row")
    shared = texts.uses.lazy().join(texts.shared.lazy().filter(_says(word)), on="text_id", how="semi").select("row")
    return pl.concat([own, shared]).unique().collect(engine="streaming")["row"].to_list()


def excerpts(texts: Texts, rows: list[int], word: str) -> dict[int, str]:
    """From the first message that has the word; or without one, from the user's first."""
    among = pl.col("row").is_in(pl.Series(rows, dtype=pl.UInt32).implode())
    own = texts.own.filter(among).sort("position")
    if word:
        split = own.select("row", pl.col("content").str.split(SEPARATOR)).explode("content")
        shared = texts.uses.filter(among).join(texts.shared, on="text_id").select("row", "content")
        messages = pl.concat([split, shared]).filter(_says(word))
    else:
        messages = own.select("row", "opening").drop_nulls()
    found = {}
    for row, text in messages.unique("row", keep="first").rows():
        hit = re.search(re.escape(word.replace("’", "'")), text.replace("’", "'"), re.IGNORECASE)
        start = max(0, hit.start() - BEFORE) if hit else 0
        found[row] = ("…" if start else "") + text[start : start + EXCERPT] + ("…" if text[start + EXCERPT :] else "")
    return found


def _says(word: str) -> pl.Expr:
    if len(word) > LONGEST_SEARCH:
        raise InputError(f"a search has at most {LONGEST_SEARCH} characters.")
    return pl.col("content").str.contains("(?i)" + "['’]".join(map(pl.escape_regex, re.split("['’]", word))))
