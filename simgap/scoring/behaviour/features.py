"""The User-Sim Index's features of the user's own words: not of stop tokens, reasoning or suggested openers."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from simgap.episode import STOP_TOKENS, Episode
from simgap.scoring.behaviour.counts import word_counts
from simgap.scoring.behaviour.phrases import says, says_each, says_only
from simgap.scoring.behaviour.words import WordLists

# The User-Sim Index's 19 (Zhou et al., arXiv 2603.11245), by dimension.
DIMENSIONS = {
    "d1": ("polite", "short", "dash", "acknowledgement", "length_variation", "repetition", "agent_voice"),
    "d2": ("front_loading", "words", "opening_words", "identifiers"),
    "d3": ("uncertain", "certain", "pushback", "clarifying", "information_question"),
    "d4": ("emotional", "accusing", "pivot"),
}
USI_FEATURES = tuple(name for names in DIMENSIONS.values() for name in names)
REPEATS = 10
# As the index's own code does, this counts any long word too.
_IDENTIFIER = r"#\w+|[\w.+-]+@[\w.-]+|\w{6,}|\d{5}"

_text, _words = pl.col("text"), pl.col("words")
_asks = _text.str.contains_any(["?", "\uff1f"])


def message_frame(episodes: Sequence[Episode]) -> pl.DataFrame:
    """The columns of `core.messages`, and `has_calls`."""
    messages = [message for episode in episodes for message in episode.messages]
    lengths = np.array([len(episode.messages) for episode in episodes], np.int64)
    owners = np.repeat(np.arange(len(episodes)), lengths)
    # Most of the bytes are policies and tool results that many episodes have. Gathered, each is held and sent once.
    distinct: dict[str, int] = {}
    texts = [distinct.setdefault(message.content, len(distinct)) for message in messages]
    return pl.DataFrame(
        [
            pl.Series("episode_id", [episode.episode_id for episode in episodes], pl.String).gather(owners),
            pl.Series("position", np.arange(len(messages)) - (lengths.cumsum() - lengths)[owners]),
            pl.Series("role", [message.role for message in messages], pl.String),
            pl.Series("content", list(distinct), pl.String).gather(np.array(texts, np.uint32)),
            pl.Series("reasoning", [message.reasoning for message in messages], pl.String),
            pl.Series("suggested", [message.suggested for message in messages], pl.Boolean),
            pl.Series("has_calls", [bool(message.calls) for message in messages], pl.Boolean),
        ]
    )


def features(messages: pl.DataFrame, words: WordLists) -> pl.DataFrame:
    """The rows of `core.features`."""
    turn = pl.int_range(1, pl.len() + 1).over("episode_id")
    cleaned = pl.col("content").str.replace_many(dict.fromkeys(STOP_TOKENS, " ") | {"’": "'"}).str.to_lowercase()
    user = messages.filter(role="user").with_columns(turn=turn).filter(~pl.col("has_calls"), ~pl.col("suggested"))
    user = user.select("episode_id", "turn", text=cleaned)
    user = user.with_columns(words=word_counts(user["text"])).filter(_words > 0)
    found = _of_users(user, words.lists).join(_repetition(user), on="episode_id", how="left", maintain_order="left")
    return found.with_columns(pl.col("repetition").fill_null(0.0), word_lists=pl.lit(words.version))


def _of_users(user: pl.DataFrame, lists: dict[str, list[str]]) -> pl.DataFrame:
    pushback, clarifying = pl.col("pushback"), pl.col("clarifying")
    # Lower-cased as the text is, for the few letters that change length with their case.
    lists = {name: [phrase.lower() for phrase in phrases] for name, phrases in lists.items()}
    rare = {name: phrases for name, phrases in lists.items() if name not in ("polite", "acknowledgement")}
    turns = user.select(
        "episode_id",
        "turn",
        "words",
        *says_each(user["text"], rare),
        polite=says(_text, lists["polite"]),
        short=_words <= 3,
        dash=_text.str.contains_any(["—", "–"]),
        acknowledgement=says_only(_text, lists["acknowledgement"]),
        identifiers=_text.str.count_matches(_IDENTIFIER),
        question=_asks,
    ).with_columns(clarifying=clarifying & ~pushback, information_question=pl.col("question") & ~pushback & ~clarifying)
    # After a suggested opener, their first words are not an opening.
    opened = pl.col("turn").first() == 1
    return turns.group_by("episode_id", maintain_order=True).agg(
        pl.exclude("turn", "agent_voice", "question").mean(),
        agent_voice=pl.col("agent_voice").any().cast(pl.Float64),
        length_variation=_words.std(ddof=0) / _words.mean(),
        opening_words=pl.when(opened).then(_words.first().cast(pl.Float64)),
        front_loading=pl.when(opened).then((_words * (pl.col("turn") <= 2)).sum() / _words.sum()),
    )


def _repetition(user: pl.DataFrame) -> pl.DataFrame:
    """The episodes in which some three words in a row come more than `REPEATS` times."""
    word, line = pl.col("word"), pl.col("line")
    # Three times as quick as extracting each word by a pattern.
    words = _text.str.replace_all(r"[\s--[ ]]", " ").str.split(" ")
    lines = user.with_row_index("line").with_columns(episode=pl.col("episode_id").rle_id())
    trigrams = (
        lines.select(line, "episode", word=words)
        .explode("word")
        .filter(word != "")
        .with_columns(word.hash())
        .with_columns(trigram=pl.struct("episode", word, b=word.shift(1), c=word.shift(2)).hash())
        .filter(line == line.shift(2))
    )
    # Nearly all are different, so sorting is quicker than counting each.
    ordered = trigrams["trigram"].sort()
    repeated = trigrams.filter(pl.col("trigram").is_in(ordered.filter(ordered == ordered.shift(REPEATS)).implode()))
    return lines[repeated["line"]].select("episode_id").unique().with_columns(repetition=1.0)
