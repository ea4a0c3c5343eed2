"""`behaviour_gap` and `behaviour_differences`: whether a simulator writes like people, and where it does not."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from simgap.episode.frames import AGENT, SERIES, Row, each, is_human
from simgap.scoring.behaviour.habits import COMPARED, LENGTH, LENGTH_SPREAD, TOLD
from simgap.scoring.behaviour.writing import turns_of
from simgap.stats.habit_tests import habit_tests
from simgap.stats.intervals import Array
from simgap.stats.lengths import lengths_of, matched
from simgap.stats.two_sample import (
    FEWEST,
    FEWEST_CLUSTERS,
    MOST,
    Conversations,
    coverage,
    linked,
    most_for_one,
    two_sample_test,
)
from simgap.warehouse.keys import Explained, PerSimulator
from simgap.warehouse.marts.common import marks, provenance, spread
from simgap.warehouse.marts.step import mart, shared
from simgap.warehouse.marts.tuning import TunedOn
from simgap.warehouse.table import column, count, high, label, low, number, rate

# A cut conversation is never quite one that was short, and a thousand of them show it. This is the AUC that cutting
# may add, for the share of turns that are cut.
_CUT_SHOWS = 0.02


class _Sample(NamedTuple):
    key: Row
    # Of both sides, in the order of `found`.
    episodes: pl.DataFrame
    # Its features are the habits `COMPARED`, over each conversation's `kept` turns.
    found: Conversations
    kept: Array
    lengths: Array
    same_tasks: bool


class BehaviourGap(PerSimulator, Explained, name="marts.behaviour_gap", grain=SERIES):
    """One row per benchmark, agent and simulator that has people's conversations beside it: how well a cross-validated
    classifier tells the two apart by the user's turns, with both sides cut to the same lengths. It needs no task and
    no reward, and says nothing of success."""

    batch: str = column("The simulator's batch; several are joined by commas.")
    human_episodes: int = count("People's conversations in the test. Over 1,500 are sampled down.")
    simulated_episodes: int = count("The simulator's.")
    same_tasks: bool = column("Both sides are on the same tasks or goals. If not, the subject may give them away too.")
    turns: float = number("The user's messages in a simulated conversation, on average.")
    human_turns: float = number("In a person's.")
    compared_turns: float = number("In a conversation of either side, once both are cut to the same lengths.")
    auc: float = rate("The chance that it ranks a simulated conversation above a person's. 0.5 is guessing.")
    ci_low: float = low("auc")
    ci_high: float = high("auc")
    p_value_raw: float = rate("How often an AUC is this high when the sides are alike.")
    p_value: float = rate("The same: each simulator is a question of its own.")
    coverage: float = rate("The share of people's conversations with a simulated one near. People reach about 0.97.")


@mart(BehaviourGap)
def rows(behaviour_samples: list[_Sample]) -> Iterator[Row]:
    for key, episodes, found, kept, lengths, same_tasks in behaviour_samples:
        simulated = int(found.is_simulated.sum())
        row = key | {"human_episodes": episodes.height - simulated, "simulated_episodes": simulated}
        row |= {"same_tasks": same_tasks, "batch": provenance(episodes.filter(~is_human))["batch"]}
        if not found.is_enough:
            yield row | {"reason": f"each side needs {FEWEST} conversations, of {FEWEST_CLUSTERS} people or tasks"}
            continue
        auc, p_value = two_sample_test(found, slack=_CUT_SHOWS * (1 - kept.sum() / lengths.sum()))
        row |= {"turns": lengths[found.is_simulated].mean(), "human_turns": lengths[~found.is_simulated].mean()}
        row |= {"compared_turns": kept.mean()}
        yield row | spread(auc, "auc") | {"p_value_raw": p_value, "p_value": p_value, "coverage": coverage(found)}


class BehaviourDifferences(PerSimulator, name="marts.behaviour_differences", grain=[*SERIES, "habit"]):
    """One row per row of `marts.behaviour_gap` and habit of writing, on the same turns of the same conversations. The
    two rows about length are of the whole conversations."""

    habit: str = column(
        "A column of `core.writing`; or `turns_spread`, how far `turns` is from its side's median.", isin=list(TOLD)
    )
    value: float = number("Its mean over the simulator's conversations.")
    human_value: float = number("Its mean over people's.")
    auc: float = rate("The chance that a simulated conversation has more of it than a person's. 0.5 is no difference.")
    p_value_raw: float = rate("The larger of two: that `auc` is 0.5, and that the means are equal. 1 if they disagree.")
    p_value: float = rate("The same, with Holm's correction of the first over this simulator's habits.")
    example_episode_id: str = label("A simulated conversation that shows the difference.")
    human_episode_id: str = label("A person's, on the same task where there is one.")


@mart(BehaviourDifferences)
def difference_rows(behaviour_samples: list[_Sample]) -> Iterator[Row]:
    for key, episodes, found, _, lengths, _ in behaviour_samples:
        if not found.is_enough:
            continue
        usual = np.where(found.is_simulated, *(np.median(lengths[found.is_simulated == one]) for one in (True, False)))
        found = found._replace(features=np.column_stack([lengths, np.abs(lengths - usual), found.features]))
        tests = zip((LENGTH, LENGTH_SPREAD, *COMPARED), found.features.T, habit_tests(found), strict=True)
        for habit, values, test in sorted(tests, key=lambda one: -abs(one[2].auc - 0.5)):
            row = test._asdict()
            yield key | {"habit": habit} | row | _examples(episodes, found, values, row)


def as_conversations(episodes: pl.DataFrame) -> Conversations:
    """From both sides' rows of `conversations`, with no features yet."""
    own = pl.when(pl.col("task_id") == "").then("episode_id").otherwise("task_id")
    task, logged, person = episodes.select(
        task=own.rank("dense"),
        logged=pl.when(pl.col("own_task") == "").then(own).otherwise("own_task").rank("dense"),
        person=pl.when(is_human)
        .then(pl.coalesce("participant_id", "episode_id"))
        .otherwise("episode_id")
        .rank("dense"),
    ).cast(pl.Int64)
    # Chats that their log puts on one task count as one task, although each has a goal of its own.
    tasks = linked(task.to_numpy(), logged.to_numpy())
    is_simulated = episodes["user_kind"].to_numpy() != "human"
    return Conversations(np.empty((len(tasks), 0)), is_simulated, person.to_numpy(), tasks)


def side_by_side(people: pl.DataFrame, simulated: pl.DataFrame) -> tuple[pl.DataFrame, bool]:
    """On the tasks that both have, if those are enough; and whether they are."""
    common = set(people["task_id"].unique()) & set(simulated["task_id"].unique()) - {""}
    shared = pl.concat([people, simulated]).filter(pl.col("task_id").is_in(list(common)))
    if common and as_conversations(shared).is_enough:
        return shared, True
    return pl.concat([people, simulated]), False


@shared
def behaviour_samples(conversations: pl.DataFrame, writing: pl.DataFrame, tuned_on: TunedOn) -> Iterator[_Sample]:
    with_people = conversations.filter(is_human.any().over(AGENT))
    spoken = with_people.join(writing, on="episode_id").sort("episode_id")
    for agent, episodes in each(spoken, *AGENT):
        people = episodes.filter(is_human)
        for user, simulated in each(episodes.filter(~is_human), "simulator") if people.height else ():
            both, same_tasks = side_by_side(tuned_on.unseen(people, user["simulator"]), simulated)
            if (fewer := _without_surplus(theirs := both.filter(is_human))).height < theirs.height:
                both, same_tasks = side_by_side(fewer, simulated)
            # Ids are hashes, so the first by id are a random sample.
            both = both.filter(pl.int_range(pl.len()).over("user_kind") < MOST)
            found, turns = as_conversations(both), turns_of(both)
            kept = lengths = lengths_of(turns)
            if found.is_enough:
                (kept, _), habits = matched(turns, found.is_simulated)
                found = found._replace(features=habits)
            key = agent | user | {"is_synthetic": marks(both)["is_synthetic"]}
            yield _Sample(key, both, found, kept, lengths, same_tasks)


def _without_surplus(people: pl.DataFrame) -> pl.DataFrame:
    who = pl.coalesce("participant_id", "episode_id")
    most = most_for_one(people.group_by(who).len()["len"].to_numpy())
    return people.filter(pl.int_range(pl.len()).over(who) < most)


def _examples(episodes: pl.DataFrame, found: Conversations, values: Array, row: Row) -> Row:
    """Each at its own side's mean or just past it, so that the pair is typical and not extreme."""
    sign = 1 if row["value"] >= row["human_value"] else -1
    past = sign * np.where(found.is_simulated, values - row["value"], row["human_value"] - values)
    ours, theirs = (np.flatnonzero(side & (past >= -1e-9)) for side in (found.is_simulated, ~found.is_simulated))
    if len(paired := ours[np.isin(found.task[ours], found.task[theirs])]):
        ours = paired
    first = ours[past[ours].argmin()]
    theirs = theirs[found.task[theirs] == found.task[first]] if len(paired) else theirs
    ids = episodes["episode_id"]
    return {"example_episode_id": ids[int(first)], "human_episode_id": ids[int(theirs[past[theirs].argmin()])]}
