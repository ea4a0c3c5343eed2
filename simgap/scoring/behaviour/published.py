"""USI's 19 features by its authors' patterns and conventions. No other measure rests on these."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from math import sqrt

from simgap.episode import STOP, Episode
from simgap.scoring.behaviour.features import REPEATS
from simgap.scoring.behaviour.words import UsiPatterns

# The shares of turns that one pattern decides.
_SHARES = {
    "polite": "POLITE_PATTERNS",
    "dash": "EMDASH_RE",
    "uncertain": "UNCERTAINTY_RE",
    "certain": "CERTAINTY_RE",
    "emotional": "EMOTION_PATTERNS",
    "accusing": "ACCUSATION_RE",
    "pivot": "PIVOT_RE",
}
# A turn counts under the first of these that it matches.
_QUESTIONS = {"pushback": "PUSHBACK_Q_RE", "clarifying": "CLARIFY_Q_RE", "information_question": "INFO_Q_RE"}
PATTERN_NAMES = (*_SHARES.values(), *_QUESTIONS.values(), "ACK_ONLY_RE", "ID_DENSITY_RE", "ID_CONFUSE_RE")


def published_features(episodes: Iterable[Episode], patterns: UsiPatterns) -> Iterator[dict[str, object]]:
    """The rows of `core.features`. A suggested opener counts, and so does a stop token beside other words."""
    for episode in episodes:
        said = (message.content.strip() for message in episode.messages if message.is_users_words)
        turns = [text.lower() for text in said if text != STOP]
        if any(turns):
            yield {"episode_id": episode.episode_id, "word_lists": patterns.version, **_of(turns, patterns.by_name)}


def _of(turns: list[str], patterns: dict[str, re.Pattern[str]]) -> dict[str, float]:
    """Python's own engine runs them: they were written for it, and Polars' has no look-around."""

    def mean(values: Iterable[float]) -> float:
        return sum(values) / len(turns)

    words = [turn.split() for turn in turns]
    lengths = list(map(len, words))
    usual = mean(lengths)
    trigrams = Counter(trigram for turn in words for trigram in zip(turn, turn[1:], turn[2:], strict=False))
    kinds = [next((kind for kind, name in _QUESTIONS.items() if patterns[name].search(turn)), None) for turn in turns]
    return {
        **{share: mean(bool(patterns[name].search(turn)) for turn in turns) for share, name in _SHARES.items()},
        **{kind: mean(one == kind for one in kinds) for kind in _QUESTIONS},
        "short": mean(length <= 3 for length in lengths),
        "acknowledgement": mean(bool(patterns["ACK_ONLY_RE"].match(turn)) for turn in turns),
        "length_variation": sqrt(mean((length - usual) ** 2 for length in lengths)) / usual,
        "repetition": float(max(trigrams.values(), default=0) > REPEATS),
        "agent_voice": float(any(map(patterns["ID_CONFUSE_RE"].search, turns))),
        "front_loading": sum(lengths[:2]) / sum(lengths),
        "words": usual,
        "opening_words": float(lengths[0]),
        "identifiers": mean(len(patterns["ID_DENSITY_RE"].findall(turn)) for turn in turns),
    }
