"""How a user writes, as numbers that a classifier can use and that a sentence can explain."""

import numpy as np
import polars as pl

from simgap.scoring.behaviour.counts import letter_counts, word_counts
from simgap.scoring.behaviour.habits import HABITS, SHARES
from simgap.scoring.behaviour.phrases import Lists, says, says_each, says_only
from simgap.stats.intervals import Array
from simgap.stats.lengths import by_conversation

# Lost in Simulation's statistics, and the column that holds each.
STYLE = {
    "turns": "turns",
    "tool_calls": "tool_calls",
    "user_words": "words",
    "user_questions": "question",
    "user_politeness": "polite",
    "agent_words": "agent_words",
    "agent_questions": "agent_question",
    "agent_politeness": "agent_polite",
}

# Only models write stop tokens and tags, and only some interfaces keep Markdown or a speaker's name. None is behaviour.
_MARKUP = r"###[\w-]+###|<\|[^|>]*\|>|</?[a-zA-Z][\w-]*(?: [^<>]*)?/?>|\[/?INST\]|[*`]|__|(?m:^ *#+ )"
_SPEAKER = r"(?i)^(?:user|customer|human)\s*:\s*"
_APOLOGY = ["sorry", "apologies", "apologize", "apologise", "my bad"]
_COUNTS = ("words", "letters", "sentences")
_BY_TURN = (*(f"turn_{name}" for name in _COUNTS), "turn_habits")
_text, _words = pl.col("text"), pl.col("words")
_ASKS = _text.str.contains_any(["?", "\uff1f"])


def users_words(messages: pl.DataFrame) -> pl.DataFrame:
    """The `text` of each turn that the user wrote, from `message_frame`."""
    plain = pl.col("content").str.replace_all(_MARKUP, "").str.replace_many(["’", "“", "”", "\r"], ["'", '"', '"', ""])
    plain = plain.str.strip_chars().str.replace(_SPEAKER, "").str.replace(r'(?s)^"([^"]*)"$', "$1").str.strip_chars()
    theirs = messages.lazy().filter(~pl.col("has_calls"), ~pl.col("suggested"), role="user")
    return theirs.select("episode_id", "position", text=plain).filter(_text != "").collect()


def by_turn(turns: pl.DataFrame, lists: Lists) -> pl.DataFrame:
    """With a column for each habit that one turn can show."""
    texts, rare = turns["text"], {name: lists[name] for name in ("uncertain", "pushback", "pivot", "agent_voice")}
    rare |= {"apology": _APOLOGY, "emotional": lists["emotional"] + lists["accusing"]}
    return turns.with_columns(words=word_counts(texts), letters=letter_counts(texts)).with_columns(
        *says_each(texts, rare),
        word_length=pl.col("letters") / _words,
        sentences=_text.str.count_matches(r"[.?!]+\s") + 1,
        thanks=says(_text, ["thanks", "thank you", "thx", "appreciate", "grateful", "cheers"]),
        please=says(_text, ["please", "pls", "plz", "kindly"]),
        greeting=_text.str.contains(r"(?i)^(?:hi|hello|hey|greetings|dear|good (?:morning|afternoon|evening))\b"),
        question=_ASKS,
        exclamation=_text.str.contains_any(["!", "\uff01"]),
        lower_case=_text.str.contains(r"^\p{Ll}"),
        unpunctuated=_text.str.contains(r"[\p{L}\p{N}]$"),
        short=_words <= 3,
        dash=_text.str.contains_any(["—", "–"]),
        comma=_text.str.contains(r",\s"),
        numbers=_text.str.contains(r"\d"),
        first_person=says(_text, ["i", "me", "my"]),
        several_lines=_text.str.contains("\n", literal=True),
        acknowledgement=says_only(_text, lists["acknowledgement"]),
    )


def writing(messages: pl.DataFrame, lists: Lists) -> pl.DataFrame:
    """The rows of `core.writing`."""
    # Text beside a call is not shown to a simulator, and only some interfaces let the agent greet first.
    is_heard = (pl.col("role") == "user").cum_sum().over("episode_id") > 0
    replies = messages.filter(is_heard, ~pl.col("has_calls"), role="assistant").select("episode_id", text="content")
    replies = replies.with_columns(agent_words=word_counts(replies["text"])).filter(pl.col("agent_words") > 0)
    agent = replies.group_by("episode_id").agg(
        pl.col("agent_words").mean(), agent_question=_ASKS.mean(), agent_polite=says(_text, lists["polite"]).mean()
    )
    suggested = messages.filter("suggested").group_by("episode_id").agg(suggested_turns=pl.len().cast(pl.Int64))
    turns = by_turn(users_words(messages), lists)
    polite = turns.group_by("episode_id").agg(polite=says(_text, lists["polite"]).mean())
    found = by_episode(turns)
    for more in (polite, agent, suggested):
        found = found.join(more, on="episode_id", how="left", maintain_order="left")
    return found.with_columns(pl.col("suggested_turns").fill_null(0))


def by_episode(turns: pl.DataFrame) -> pl.DataFrame:
    """Each episode's habits, from the rows of `by_turn`."""
    of_the_whole = {
        "turns": pl.len(),
        "opening_words": _words.first(),
        "length_variation": _words.std(ddof=0) / _words.mean(),
    }
    habits = (of_the_whole.get(name, pl.col(name).mean()).cast(pl.Float64).alias(name) for name in HABITS)
    bits = turns.select(SHARES).to_numpy() @ (1 << np.arange(len(SHARES)))
    turns = turns.with_columns(pl.col(_COUNTS).cast(pl.Int64).name.prefix("turn_"), turn_habits=pl.Series(bits))
    return turns.group_by("episode_id", maintain_order=True).agg(*habits, *_BY_TURN)


def turns_of(episodes: pl.DataFrame) -> Array:
    """From the columns of `core.writing`: a matrix for each episode, with a row a turn and the columns `OF_A_TURN`."""
    words, letters, sentences, bits = (episodes[name].explode().drop_nulls().to_numpy() for name in _BY_TURN)
    values = np.column_stack([words, letters / words, sentences, bits[:, None] >> np.arange(len(SHARES)) & 1])
    return by_conversation(values, episodes["turn_words"].list.len().fill_null(0).cast(pl.Int64).to_numpy())
