"""Filtering and searching a snapshot's episodes. The filters have the names that they have in the page's address."""

import re
from collections.abc import Callable, Mapping

import polars as pl

from simgap._util.figures import Row
from simgap._util.plain_text import safe
from simgap.errors import InputError
from simgap.report.view.snapshot import EXCERPT, SEPARATOR, Snapshot

PAGE, LONGEST_SEARCH, MOST_WORDS, MOST_OPTIONS = 50, 300, 8, 2000
# Characters that a row shows before the word that was found.
BEFORE = 50
_COLUMNS = {
    "benchmark": "benchmark", "agent": "agent", "batch": "batch", "task": "task_id", "outcome": "outcome",
    "source": "source",
}  # fmt: skip
_LISTS = {"group": "groups", "error": "errors", "rule": "rules"}
_ID = re.compile(r"(?:ep-)?([0-9a-f]{6,})")


def options(episodes: pl.DataFrame) -> dict[str, list[list[str]]]:
    """What each filter can be set to: a value, and how it is written."""
    values = {name: episodes[column] for name, column in (_COLUMNS | {"simulator": "simulator"}).items()}
    values |= {name: episodes[column].explode() for name, column in _LISTS.items()}
    return {
        name: [[one, safe(one)] for one in found.drop_nulls().unique(maintain_order=True).head(MOST_OPTIONS) if one]
        for name, found in values.items()
    }


def search(snapshot: Snapshot, asked: Mapping[str, str]) -> Row:
    """One page of the episodes that fit. `q` is an episode's id, a task's id, or words that were all said."""
    query, everything = asked.get("q", "").strip(), snapshot.episodes
    if len(query) > LONGEST_SEARCH:
        raise InputError(f"a search has at most {LONGEST_SEARCH} characters.")
    found, words = everything.filter(True, *_conditions(asked)), list[str]()
    task = re.sub(r"^task\s+", "", query, flags=re.IGNORECASE)
    if (named := with_id(everything, query)).height:
        found = named
    elif task and (everything["task_id"] == task).any():
        found = found.filter(task_id=task)
    else:
        words = [phrase or word for phrase, word in re.findall(r'"([^"]+)"|([^\s"]+)', query)]
        if len(words) > MOST_WORDS:
            raise InputError(f'a search has at most {MOST_WORDS} words. Put a phrase in "quotes".')
    for word in words:
        found = found.filter(_among(_said(snapshot, found).filter(_says(word)).select("row").unique()))
    page = max(1, min(_page_number(asked), -(-found.height // PAGE)))
    listed = found.slice((page - 1) * PAGE, PAGE)
    excerpts = _excerpts(snapshot, listed, words) if snapshot.said.done() and not snapshot.said.exception() else {}
    rows = [row | {"excerpt": excerpts.get(row["row"])} for row in listed.to_dicts()]
    return {"rows": rows, "total": found.height, "page": page, "words": words, "by_id": bool(named.height)}


def with_id(episodes: pl.DataFrame, text: str) -> pl.DataFrame:
    """Those whose id starts so."""
    start = _ID.fullmatch(text.lower())
    return episodes.filter(pl.col("episode_id").str.starts_with(start[1])) if start else episodes.clear()


def on_the_same_task(episodes: pl.DataFrame, one: Row) -> list[Row]:
    """One of each agent, user, batch and outcome, to put beside it. They share its agent or its user."""
    ours, user = pl.col("agent") == one["agent"], pl.col("simulator").eq_missing(one["simulator"])
    others = episodes.filter(
        ours | user, pl.col("row") != one["row"], benchmark=one["benchmark"], played_task=one["played_task"]
    )
    kinds = others.unique(["agent", "simulator", "batch", "outcome"], keep="first", maintain_order=True)
    nearest = kinds.sort("in_marts", descending=True, maintain_order=True).head(200)
    return nearest.to_dicts() if one["played_task"] else []


def _conditions(asked: Mapping[str, str]) -> list[pl.Expr]:
    tests: dict[str, Callable[[str], pl.Expr]] = {name: pl.col(column).eq for name, column in _COLUMNS.items()}
    tests |= {name: pl.col(column).list.contains for name, column in _LISTS.items()}
    return [test(asked[name]) for name, test in (tests | {"user": _user_is}).items() if asked.get(name)]


def _user_is(user: str) -> pl.Expr:
    simulator = pl.col("simulator")
    kinds = {"people": simulator.is_null(), "simulators": simulator.is_not_null()}
    return kinds.get(user, simulator == user.removeprefix("simulator:"))


def _page_number(asked: Mapping[str, str]) -> int:
    return int(page) if re.fullmatch(r"[0-9]{1,9}", page := asked.get("page", "")) else 1


def _says(word: str) -> pl.Expr:
    return pl.col("content").str.contains(f"(?i){pl.escape_regex(word)}")


def _among(rows: pl.LazyFrame) -> pl.Expr:
    return pl.col("row").is_in(rows.collect(engine="streaming")["row"].implode())


def _said(snapshot: Snapshot, episodes: pl.DataFrame) -> pl.LazyFrame:
    said = snapshot.said.result().lazy()
    return said if episodes.height == snapshot.episodes.height else said.filter(_among(episodes.lazy().select("row")))


def _excerpts(snapshot: Snapshot, episodes: pl.DataFrame, words: list[str]) -> dict[int, str]:
    """From the first message that has the first word, or else from the user's first."""
    messages = _said(snapshot, episodes).collect().sort("position")
    if words:
        split = messages.select("row", pl.col("content").str.split(SEPARATOR)).explode("content")
        messages = split.filter(_says(words[0]))
    else:
        messages = messages.select("row", "opening").drop_nulls()
    excerpts = {}
    for row, text in messages.unique("row", keep="first").rows():
        found = re.search(re.escape(words[0]), text, re.IGNORECASE) if words else None
        start = max(0, found.start() - BEFORE) if found else 0
        excerpts[row] = (
            ("…" if start else "") + text[start : start + EXCERPT] + ("…" if text[start + EXCERPT :] else "")
        )
    return excerpts
