"""How a user writes, as numbers that a classifier can use and that a sentence can explain."""

from collections.abc import Mapping

import polars as pl

from simgap.behaviour.counts import letter_counts, word_counts
from simgap.behaviour.habits import HABITS

Lists = Mapping[str, list[str]]

# Only models write stop tokens and tags, and only some interfaces keep Markdown or a speaker's name. None is behaviour.
_MARKUP = r"###[\w-]+###|<\|[^|>]*\|>|</?[a-zA-Z][\w-]*(?: [^<>]*)?/?>|\[/?INST\]|[*`]|__|(?m:^ *#+ )"
_SPEAKER = r"(?i)^(?:user|customer|human)\s*:\s*"
_text, _words = pl.col("text"), pl.col("words")


def users_words(messages: pl.DataFrame) -> pl.DataFrame:
    """The `text` of each turn that the user wrote, from `message_frame`."""
    plain = pl.col("content").str.replace_all(_MARKUP, "").str.replace_many(["’", "“", "”", "\r"], ["'", '"', '"', ""])
    plain = plain.str.strip_chars().str.replace(_SPEAKER, "").str.replace(r'(?s)^"([^"]*)"$', "$1").str.strip_chars()
    theirs = messages.lazy().filter(~pl.col("has_calls"), ~pl.col("suggested"), role="user")
    return theirs.select("episode_id", "position", text=plain).filter(_text != "").collect()


def by_turn(turns: pl.DataFrame, lists: Lists) -> pl.DataFrame:
    """With a column for each habit that one turn can show."""

    def says(*phrases: str) -> pl.Expr:
        return _text.str.contains(rf"(?i)(?:^|\W)(?:{_any(phrases)})(?:\W|$)")

    return turns.with_columns(words=word_counts(turns["text"])).with_columns(
        word_length=pl.lit(letter_counts(turns["text"])) / _words,
        sentences=_text.str.count_matches(r"[.?!]+\s") + 1,
        thanks=says("thanks", "thank you", "thx", "appreciate", "grateful", "cheers"),
        please=says("please", "pls", "plz", "kindly"),
        apology=says("sorry", "apologies", "apologize", "apologise", "my bad"),
        greeting=_text.str.contains(r"(?i)^(?:hi|hello|hey|greetings|dear|good (?:morning|afternoon|evening))\b"),
        question=_text.str.contains("[?\uff1f]"),
        exclamation=_text.str.contains("[!\uff01]"),
        lower_case=_text.str.contains(r"^\p{Ll}"),
        unpunctuated=_text.str.contains(r"[\p{L}\p{N}]$"),
        short=_words <= 3,
        dash=_text.str.contains("[—–]"),
        comma=_text.str.contains(r",\s"),
        numbers=_text.str.contains(r"\d"),
        first_person=says("i", "me", "my"),
        several_lines=_text.str.contains("\n"),
        acknowledgement=_text.str.contains(rf"(?i)^\W*(?:(?:{_any(lists['acknowledgement'])})(?:\W+|$))+$"),
        emotional=says(*lists["emotional"], *lists["accusing"]),
        **{name: says(*lists[name]) for name in ("uncertain", "pushback", "pivot", "agent_voice")},
    )


def writing(messages: pl.DataFrame, lists: Lists) -> pl.DataFrame:
    """The rows of `core.writing`."""
    of_the_whole = {
        "turns": pl.len(),
        "opening_words": _words.first(),
        "length_variation": _words.std(ddof=0) / _words.mean(),
    }
    habits = (of_the_whole.get(name, pl.col(name).mean()).cast(pl.Float64).alias(name) for name in HABITS)
    return by_turn(users_words(messages), lists).group_by("episode_id", maintain_order=True).agg(habits)


def _any(phrases: tuple[str, ...] | list[str]) -> str:
    escaped = (r"\s+".join(map(pl.escape_regex, phrase.replace("’", "'").split())) for phrase in phrases)
    # An empty list matches nothing.
    return "|".join(escaped) or r"[^\s\S]"
