"""`next_turn` and `next_turn_habits`: what a simulator would have said in people's chats, against what they said."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from simgap.episode.frames import Row, each
from simgap.episode.participants import MIN_GROUP, TOO_FEW
from simgap.scoring.behaviour.habits import OF_A_TURN
from simgap.scoring.behaviour.phrases import Lists
from simgap.scoring.behaviour.writing import by_turn, users_words
from simgap.stats.intervals import Array, clustered_rate
from simgap.stats.next_turn import leaving_gap, paired_habits, paired_test, relevance
from simgap.stats.two_sample import FEWEST
from simgap.store.next_turns import ERASED
from simgap.warehouse.keys import Explained, PerBenchmark
from simgap.warehouse.marts.common import adjust, spread
from simgap.warehouse.marts.step import mart, shared
from simgap.warehouse.marts.tuning import TunedOn
from simgap.warehouse.table import column, count, high, label, low, number, rate, signed

# Pairs whose words are compared. More would narrow the intervals by little, and relevance takes their square.
MOST_PAIRS = 3000
WERE_ERASED = "turns that were shown a forgotten person's words are erased, and the rest are no random sample"


class Pairs(NamedTuple):
    """One simulator's turns on one benchmark, each with the customer's."""

    key: Row
    failed: int
    # Its answers: the columns of `core.next_turns`, and those of the chat.
    turns: pl.DataFrame
    # Those at which both sides wrote words, and each side's `OF_A_TURN` there.
    written: pl.DataFrame
    simulated: Array
    real: Array
    # Some were erased, and the rest are no random sample. Then it has no `turns`.
    is_cut: bool

    @property
    def can_be_compared(self) -> bool:
        return self.written.height >= FEWEST and self.written["person"].n_unique() >= MIN_GROUP


class PerTurnSimulator(PerBenchmark):
    simulator: str = column("The simulator's name.")


class Leaving(Explained):
    turns: int = count("Points of people's chats at which it answered.")
    participants: int = count("People among them. A chat that names nobody counts as one.")
    leave_rate: float = rate("The share of `turns` at which it ends the chat.")
    people_leave_rate: float = rate("The share at which the customer did.")
    leave_gap: float = signed("`leave_rate` − `people_leave_rate`.")
    leave_ci_low: float = low("leave_gap", signed)
    leave_ci_high: float = high("leave_gap", signed)


class NextTurn(PerTurnSimulator, Leaving, name="marts.next_turn", grain=["benchmark", "simulator"]):
    """One row per benchmark and simulator that `run --next-turn` or `tune` has asked: its turns at points of people's
    chats, against the customers' own. Intervals and tests are clustered by person. A tuned simulator is compared with
    the people that it was not tuned on. It says nothing of success."""

    failed: int = count("Points at which a call failed. They are in no figure, and the next run asks again.")
    no_reply: int = count("Those of `turns` at which it neither wrote nor left.")
    without_goal: int = count("Those at which it had only the history, because the chat has no goal.")
    unanswered: int = count(
        "Those that end a log with the customer's words. The leaving gap's interval allows for them."
    )
    written: int = count("Those at which both sides wrote words, up to 3,000. `auc` and `relevance` rest on these.")
    auc: float = rate("The chance that a classifier ranks a simulated turn above a real one. 0.5 is guessing.")
    ci_low: float = low("auc")
    ci_high: float = high("auc")
    p_value: float = rate("How often an AUC is this high when the sides are alike.")
    relevance: float = rate(
        "The chance that its turn is nearer to what the customer said than its turn in another chat is. "
        "0.5 ignores the conversation."
    )
    relevance_ci_low: float = low("relevance")
    relevance_ci_high: float = high("relevance")
    leave_p_value: float = rate("For the hypothesis that `leave_gap` is 0.")
    leaves_at_ends: float = rate("Of the points at which the customer left, the share at which it does too.")
    leaves_before_ends: float = rate("Of those at which the chat went on, the share at which it leaves.")


class NextTurnHabits(PerTurnSimulator, name="marts.next_turn_habits", grain=["benchmark", "simulator", "habit"]):
    """One row per row of `marts.next_turn` that has an AUC, and habit of writing, on the same turns."""

    habit: str = column("A column of `core.writing` that one turn can show.", isin=OF_A_TURN)
    value: float = number("Its mean over the simulator's turns.")
    human_value: float = number("Its mean over the customers'.")
    difference: float = number("`value` − `human_value`.")
    ci_low: float = low("difference", number)
    ci_high: float = high("difference", number)
    auc: float = rate(
        "The chance that its turn has more of it than the customer's at that point. 0.5 is no difference."
    )
    p_value_raw: float = rate("The larger of two: that `auc` is 0.5, and that the means are equal. 1 if they disagree.")
    p_value: float = rate("The same, with Holm's correction over this simulator's habits.")
    example_episode_id: str = label("A chat at one point of which the two turns differ in this way.")
    example_position: int = count("That point; see `core.next_turns`.", null=True)


@shared
def turn_pairs(
    next_turns: pl.DataFrame, current: pl.DataFrame, tuned_on: TunedOn, habit_words: Lists
) -> Iterator[Pairs]:
    if next_turns.is_empty():
        return
    chats = current.select("episode_id", "participant_id", "person", "success", "started_at")
    for key, asked in each(next_turns.join(chats, on="episode_id", maintain_order="left"), "benchmark", "simulator"):
        asked = tuned_on.unseen(asked, key["simulator"])
        is_cut = ERASED in asked["fault"]
        turns = asked.filter("is_answer", not is_cut).with_row_index("row")
        ours, theirs = (_habits(turns[side], habit_words) for side in ("said", "human_said"))
        # Ids are hashes, so the first by id are a random sample.
        rows = np.intersect1d(ours["row"], theirs["row"])[:MOST_PAIRS]
        simulated, real = (one.filter(pl.col("row").is_in(rows)).select(OF_A_TURN).to_numpy() for one in (ours, theirs))
        key |= {"is_synthetic": bool(asked["is_synthetic"].any())}
        failed = asked.filter(~pl.col("is_answer"), pl.col("fault") != ERASED).height
        yield Pairs(key, failed, turns, turns.filter(pl.col("row").is_in(rows)), simulated, real, is_cut)


def _habits(texts: pl.Series, lists: Lists) -> pl.DataFrame:
    """Of those that have any words, each with its `row`."""
    messages = texts.alias("content").to_frame().with_row_index("position")
    messages = messages.with_columns(episode_id=pl.lit(""), role=pl.lit("user"), has_calls=False, suggested=False)
    return by_turn(users_words(messages), lists).select(pl.col(OF_A_TURN).cast(pl.Float64), row="position")


@mart(NextTurn)
def rows(turn_pairs: list[Pairs]) -> Iterator[Row]:
    for pairs in turn_pairs:
        key, failed, turns, written, simulated, real, is_cut = pairs
        leaves, theirs = pl.col("leaves"), pl.col("human_leaves")
        counts = turns.select(
            no_reply=((pl.col("said") == "") & ~leaves).sum(),
            without_goal=(~pl.col("has_goal")).sum(),
            unanswered=pl.col("is_unanswered").sum(),
        )
        row = key | counts.row(0, named=True) | {"failed": failed, "written": written.height} | leaving(turns)
        if row["participants"] < MIN_GROUP:
            yield row | {"reason": WERE_ERASED} if is_cut else row
            continue
        row |= turns.select(
            leaves_at_ends=leaves.filter(theirs).mean(),
            leaves_before_ends=leaves.filter(~theirs, ~pl.col("is_unanswered")).mean(),
        ).row(0, named=True)
        if not pairs.can_be_compared:
            yield row | {"reason": f"both sides must write at {FEWEST} points, in chats of {MIN_GROUP} people"}
            continue
        person = written["person"].to_numpy()
        auc, p_value = paired_test(simulated, real, person)
        fit = relevance(written["said"].to_list(), written["human_said"].to_list(), written["episode_id"].to_numpy())
        row |= spread(clustered_rate(fit, person), "relevance", "relevance_")
        yield row | spread(auc, "auc") | {"p_value": p_value}


def leaving(turns: pl.DataFrame) -> Row:
    """The columns of `Leaving`, and `leave_p_value`."""
    row: Row = {"turns": turns.height, "participants": turns["person"].n_unique()}
    if row["participants"] < MIN_GROUP:
        return row | {"reason": TOO_FEW}
    ours, theirs, *rest = (turns[name].to_numpy() for name in ("leaves", "human_leaves", "is_unanswered", "person"))
    gap, p_value = leaving_gap(ours, theirs, *rest)
    rates = {"leave_rate": ours.mean(), "people_leave_rate": theirs.mean(), "leave_p_value": p_value}
    return row | rates | spread(gap, "leave_gap", "leave_")


@mart(NextTurnHabits)
def habit_rows(turn_pairs: list[Pairs]) -> Iterator[Row]:
    for pairs in filter(lambda one: one.can_be_compared, turn_pairs):
        key, _, _, written, simulated, real, _ = pairs
        found = []
        tests = paired_habits(simulated, real, written["person"].to_numpy())
        for habit, ours, theirs, (difference, auc, p_value) in zip(OF_A_TURN, simulated.T, real.T, tests, strict=True):
            row = key | {"habit": habit, "value": ours.mean(), "human_value": theirs.mean()}
            row |= spread(difference, "difference") | {"auc": auc, "p_value_raw": p_value}
            # The middle one of those that differ this way, so that it is typical and not extreme.
            apart = (ours - theirs) * np.sign(row["difference"])
            if len(showing := np.flatnonzero(apart > 0)):
                at = int(showing[np.argsort(apart[showing], kind="stable")[len(showing) // 2]])
                row |= {"example_episode_id": written["episode_id"][at], "example_position": written["position"][at]}
            found.append(row)
        adjust(found, "p_value_raw", "p_value")
        yield from found
