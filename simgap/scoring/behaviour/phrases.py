"""Finding listed phrases in texts: as whole words, in any case."""

from collections.abc import Iterable, Mapping

import polars as pl

Lists = Mapping[str, list[str]]
# Phrases in one search. A team's long lists would together pass the size limit of a compiled pattern.
MOST_AT_ONCE = 500


def says(text: pl.Expr, phrases: Iterable[str]) -> pl.Expr:
    return text.str.contains(rf"(?i)(?:^|\W)(?:{_any(phrases)})(?:\W|$)")


def says_only(text: pl.Expr, phrases: Iterable[str]) -> pl.Expr:
    return text.str.contains(rf"(?i)^\W*(?:(?:{_any(phrases)})(?:\W+|$))+$")


def says_each(texts: pl.Series, lists: Lists) -> pl.DataFrame:
    """A column for each list, for lists that few texts have. One search for all of them spares the rest."""
    text, few = pl.col(texts.name), texts.to_frame()
    if len(every := [phrase for phrases in lists.values() for phrase in phrases]) <= MOST_AT_ONCE:
        few = few.select(pl.when(says(text, every)).then(text).otherwise(pl.lit("")))
    return few.select(**{name: says(text, phrases) for name, phrases in lists.items()})


def _any(phrases: Iterable[str]) -> str:
    escaped = (r"\s+".join(map(pl.escape_regex, phrase.replace("’", "'").split())) for phrase in phrases)
    # An empty list matches nothing.
    return "|".join(escaped) or r"[^\s\S]"
