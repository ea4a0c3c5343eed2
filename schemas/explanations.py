"""The `core` tables that explain episodes: sources by layer, the judge's rulings, labels, and features of style."""

from typing import Any

from simgap.attribution.source import LAYERS, SOURCES
from simgap.judge.criteria import FAMILIES
from simgap.warehouse.keys import PerEpisode
from simgap.warehouse.table import Table, column, count, label, rate


class Attributions(PerEpisode, name="core.attributions", grain=["episode_id", "layer"]):
    """One row per failed episode and layer that has looked at it. `core.episodes` has the one that stands."""

    layer: str = column("`rules`, `judge` or `labels`.", isin=LAYERS)
    source: str = column("Who caused it. `undetermined` for no proof, a void reply, or a tie of labels.", isin=SOURCES)
    reason: str = column("Why, in words.")
    positions: list[int] = column("The messages that show it.")


class Rulings(PerEpisode, name="core.rulings", grain=["episode_id", "kind", "ruling_index"]):
    """One row per assertion or fidelity criterion, for episodes that the study's judge has begun on."""

    kind: str = column("`assertion` or `criterion`.", isin=["assertion", "criterion"])
    ruling_index: int = count("Its place among the episode's of that kind, from 0.")
    subject: str = column("The assertion or criterion.")
    family: str = label("A criterion's family.", FAMILIES)
    verdict: str = label("`met`, `not_met`, `violated` or `not_applicable`. Null when void, or not yet asked.")
    reason: str = label("The judge's reason, or why its reply is void. Null when not yet asked.")
    positions: list[int] = column("The messages that it quotes.")


class Labels(PerEpisode, name="core.labels", grain=["episode_id", "labeller"]):
    """One row per imported label of a failure's source."""

    labeller: str = column("Who gave it, as the file or the flag says.")
    source: str = column("Their label.", isin=SOURCES)
    note: str = column("Their note.")


def _share(what: str) -> Any:
    return rate(f"The share of the user's turns that {what}.")


class Features(PerEpisode, name="core.features", grain=["episode_id"]):
    """One row per episode in which the user said something of their own: the features behind style and USI."""

    turns: float = count("The user's messages that have words, a suggested opener included.")
    polite: float = _share("have a polite word")
    short: float = _share("have at most 3 words")
    dash: float = _share("have an em or en dash")
    acknowledgement: float = _share("are only an acknowledgement")
    length_variation: float = count("The population SD ÷ the mean of words a turn.")
    repetition: float = rate("1 if some three words in a row come more than 10 times.")
    agent_voice: float = rate("1 if any turn speaks as the agent.")
    front_loading: float = rate("The share of words in the first two turns. Null after a suggested opener.")
    words: float = count("Words a turn.")
    opening_words: float = count("Words in the first turn. Null after a suggested opener.", null=True)
    identifiers: float = count("Ids, emails and words of 6 or more characters, a turn.")
    uncertain: float = _share("are uncertain")
    certain: float = _share("are certain")
    pushback: float = _share("push back")
    clarifying: float = _share("ask for clarification, and do not push back")
    information_question: float = _share("ask any other question")
    emotional: float = _share("are emotional")
    accusing: float = _share("accuse the agent")
    pivot: float = _share("change course")
    question: float = _share("have a question mark")
    agent_words: float = count("Words in each of the agent's replies.", null=True)
    agent_question: float = rate("The share of the agent's replies that have a question mark.")
    agent_polite: float = rate("The share of them that have a polite word.")


TABLES: tuple[type[Table], ...] = (Attributions, Rulings, Labels, Features)
