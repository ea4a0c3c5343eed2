"""`goal_pursuit`: whether a simulator talks about the goal that it was given."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from simgap.episode.frames import SERIES, Row, each, is_human
from simgap.stats.intervals import Array, mean_difference
from simgap.warehouse.keys import Explained, PerSimulator
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import column, count, high, label, low, rate, signed

# A simulator is flagged this far below people, if it is surely more than half as far.
TOO_FAR = 0.1
FEWEST_GOALS = 10


class GoalPursuit(PerSimulator, Explained, name="marts.goal_pursuit", grain=SERIES):
    """One row per benchmark, agent and simulator that played tasks made from chats: whether its words are about its
    goal as much as those customers' were. It goes by shared words, and uses no model."""

    episodes: int = count("The simulator's, on up to 1,000 of the goals.")
    relevance: float = rate("The chance that its words are nearer to its own goal than to another. 0.5 ignores it.")
    human_relevance: float = rate("The same for the customers whose goals they were.")
    gap: float = signed("`relevance` − `human_relevance`.")
    ci_low: float = low("gap", signed)
    ci_high: float = high("gap", signed)
    off_goal: bool = column("`gap` is under −0.1, and its interval under −0.05. It is never said to pass for people.")
    example_episode_id: str = label("The episode that is furthest from its goal. Null in a shared copy.")


@mart(GoalPursuit)
def rows(current: pl.DataFrame, tasks: pl.DataFrame, goal_words: pl.DataFrame) -> Iterator[Row]:
    theirs = goal_words.rename({"episode_id": "chat_episode_id", "text": "human_text"})
    goals = tasks.select("benchmark", "task_id", "instruction", "chat_episode_id").join(theirs, on="chat_episode_id")
    people = current.filter(is_human).select(chat_episode_id="episode_id", customer="person")
    simulated = current.filter(~is_human).select(*SERIES, "episode_id", "task_id", "task", "is_synthetic")
    played = simulated.join(goal_words, on="episode_id").join(goals, on=["benchmark", "task_id"])
    for series, own in each(played.join(people, on="chat_episode_id").sort("episode_id"), *SERIES):
        row = series | {"episodes": own.height, "off_goal": False, "is_synthetic": own["is_synthetic"].any()}
        if own["instruction"].n_unique() < FEWEST_GOALS:
            yield row | {"reason": f"it needs {FEWEST_GOALS} different goals"}
            continue
        ours, human = (_relevance(own[name], own["instruction"]) for name in ("text", "human_text"))
        gap = mean_difference(ours - human, own["task"].to_numpy(), own["customer"].to_numpy()).estimate()
        row |= {"relevance": ours.mean(), "human_relevance": human.mean(), "gap": gap.value}
        row |= {
            "ci_low": gap.low,
            "ci_high": gap.high,
            "example_episode_id": own["episode_id"][int((ours - human).argmin())],
        }
        yield row | {"off_goal": gap.high is not None and gap.high < -TOO_FAR / 2 and (gap.value or 0) < -TOO_FAR}


def _relevance(texts: pl.Series, goals: pl.Series) -> Array:
    # Imported here, because only studies of chats need it, and it takes half a second.
    from sklearn.feature_extraction.text import TfidfVectorizer

    distinct, own = np.unique(goals.to_numpy(), return_inverse=True)
    # By runs of letters, so that it holds for inflected words and for scripts without spaces.
    words = TfidfVectorizer(analyzer="char_wb", ngram_range=(4, 4), sublinear_tf=True)
    of_goals = words.fit_transform(distinct)
    nearness = (words.transform(texts.str.head(4000)) @ of_goals.T).toarray()
    to_own = nearness[np.arange(len(own)), own][:, None]
    beaten = (nearness < to_own).sum(axis=1) + ((nearness == to_own).sum(axis=1) - 1) / 2
    return np.asarray(beaten / (len(distinct) - 1))
