"""Real people's chats, dealt into studies with a known truth, and put through the marts and the finding on writing;
and studies of groups in which one has a single outcome.

Shared with the test suite. In a world where the sides have the same habits, `false alarm`, `names a habit` and
`wrong finding` are wrong answers; and `tells length` is one where their lengths are alike too.
"""

import gzip
import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.frames import outcomes, sources_of
from simgap.ingest.formats.episodes import read_record
from simgap.report.findings.behaviour import worth_naming, writes_like_people
from simgap.scoring.behaviour.features import message_frame
from simgap.scoring.behaviour.habits import COMPARED, LENGTH, LENGTH_SPREAD
from simgap.scoring.behaviour.words import load_word_lists
from simgap.scoring.behaviour.writing import by_episode, by_turn, turns_of, users_words
from simgap.stats.intervals import ALPHA
from simgap.warehouse.marts import behaviour_gap
from simgap.warehouse.marts.registry import computed
from simgap.warehouse.marts.tuning import TunedOn

PEOPLE = Path(__file__).resolve().parents[2] / "shared" / "people"


class Chats(NamedTuple):
    # The rows of `by_turn`.
    turns: pl.DataFrame
    # For each chat: the numbers of its rows, its matrix of habits, and its customer.
    rows: np.ndarray
    matrices: np.ndarray
    customer: np.ndarray


def records(name):
    with gzip.open(PEOPLE / f"{name}.jsonl.gz", "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


@cache
def real_chats(name):
    logged = records(name)
    episodes = [read_record({"messages": one["messages"], "task_id": at}) for at, one in enumerate(logged)]
    who = {
        episode.episode_id: one.get("customer") or one.get("participant_id") or one["id"]
        for episode, one in zip(episodes, logged, strict=True)
    }
    turns = by_turn(users_words(message_frame(episodes)), load_word_lists().lists).drop("text")
    chats = turns.with_row_index().group_by("episode_id", maintain_order=True).agg("index")
    customer = np.unique([who[episode_id] for episode_id in chats["episode_id"]], return_inverse=True)[1]
    rows = np.fromiter((np.array(one) for one in chats["index"].to_list()), object)
    return Chats(turns, rows, turns_of(by_episode(turns)), customer)


def compared(turns, people, simulated, person=None, task=None):
    """The row of `marts.behaviour_gap`, the rows worth naming, and the finding. Each chat is a list of rows of `turns`.

    `person` is for each of people's chats, and `task` for each simulated one.
    """
    chats, count = [*people, *simulated], len(people)
    # In no order, as ids are hashes.
    ids = np.random.default_rng(0).permutation(len(chats)).astype(str)
    writing = by_episode(
        turns[np.concatenate(chats)].with_columns(episode_id=pl.Series(ids.repeat([len(chat) for chat in chats])))
    )
    person = np.arange(count) if person is None else person
    task = np.arange(len(simulated)) if task is None else task
    conversations = pl.DataFrame(
        {
            "episode_id": ids,
            "user_kind": ["human"] * count + ["simulated"] * len(simulated),
            "simulator": [None] * count + ["s"] * len(simulated),
            "participant_id": [f"p{one}" for one in person] + [None] * len(simulated),
            "task_id": [""] * count + [f"t{one}" for one in task],
        }
    ).with_columns(
        **{name: pl.lit(name) for name in ("benchmark", "agent", "batch")},
        own_task="task_id",
        is_synthetic=False,
        reward_trusted=False,
    )
    samples = behaviour_gap.behaviour_samples.run(
        conversations=conversations, writing=writing, tuned_on=TunedOn(set(), [])
    )
    (gap,) = behaviour_gap.rows.function(samples)
    named = worth_naming(list(behaviour_gap.difference_rows.function(samples)))
    (finding,) = writes_like_people([{"auc": None} | gap], named, False)
    return gap, named, finding


def judged(gap, named, _, same_lengths=False):
    alarm, names = gap["p_value"] < ALPHA, [row["habit"] for row in named]
    length = LENGTH in names or LENGTH_SPREAD in names
    return {
        "false alarm": alarm,
        "names a habit": any(name in COMPARED for name in names),
        "tells length": length,
        "wrong finding": alarm or (same_lengths and length),
        "auc": gap["auc"],
        "coverage": gap["coverage"],
    }


def dealt(rng, chats, *sizes):
    """Sides that share no chat."""
    return np.split(rng.permutation(len(chats.rows))[: sum(sizes)], np.cumsum(sizes)[:-1])


def shorter(rng, rows, how, most):
    """Each chat with at most so many turns: its `first`, or those at both `ends`. Or else it is left at any turn at
    `random`, or at `half` way; or it is cut in `either` of the first two ways."""

    def cut(chat, how):
        if how == "either":
            return cut(chat, rng.choice(["first", "ends"]))
        if how == "ends" and len(chat) > most > 1:
            return np.append(chat[: most - 1], chat[-1])
        return chat[: {"random": rng.geometric(1 / most), "half": (len(chat) + 1) // 2}.get(how, most)]

    return [cut(chat, how) for chat in rows] if how else list(rows)


def drawn_turns(rng, turns=3, human_turns=7, size=100, ends=False, spread=0):
    """Every turn is drawn from STAR's. With `ends`, a chat begins with a real opener and ends with a real last turn.

    People's lengths are `spread` so many turns either way.
    """
    chats = real_chats("star")
    first, last = (np.array([rows[at] for rows in chats.rows]) for at in (0, -1))
    pool = np.setdiff1d(np.arange(chats.turns.height), [first, last] if ends else [])

    def chat(length):
        rows = rng.choice(pool, length)
        if ends:
            rows[-1], rows[0] = rng.choice(last), rng.choice(first)
        return rows

    theirs = [chat(human_turns + rng.integers(-spread, spread + 1)) for _ in range(size)]
    found = compared(chats.turns, theirs, [chat(turns) for _ in range(size)])
    return judged(*found, same_lengths=turns == human_turns and not spread)


def cut_short(rng, source="star", how="first", most=3, size=100, human_size=None, cut_people=False, trials=1):
    """The same real people on both sides, with one side's chats made `shorter`. The simulator's `trials` of a task are
    one conversation repeated."""
    chats = real_chats(source)
    theirs, ours = (chats.rows[side] for side in dealt(rng, chats, human_size or size, size))
    theirs, ours = shorter(rng, theirs, cut_people and how, most), shorter(rng, ours, not cut_people and how, most)
    task = np.repeat(np.arange(size), trials)
    return judged(*compared(chats.turns, theirs, [ours[at] for at in task], task=task), same_lengths=not how)


def regulars(rng, source="star", customers=40, size=150, heavy=0, how=None, most=3):
    """People are some of the real customers, each with all their chats, and the simulator draws a fresh customer for
    every chat. With `heavy`, people have a chat each, but for one who has so many."""
    chats = real_chats(source)
    of_customer = [np.flatnonzero(chats.customer == at) for at in range(chats.customer.max() + 1)]
    chosen = [of_customer[at] for at in rng.integers(len(of_customer), size=customers)]
    if heavy:
        regular = rng.choice([at for at, rows in enumerate(of_customer) if len(rows) >= 20])
        chosen = [rng.choice(of_customer[regular], heavy), *(rng.choice(rows, 1) for rows in chosen[1:])]
        ours = [rng.choice(of_customer[at]) for at in rng.integers(len(of_customer), size=size)]
    else:
        ours = rng.integers(len(chats.rows), size=size)
    person = np.repeat(np.arange(customers), [len(rows) for rows in chosen])
    found = compared(chats.turns, chats.rows[np.concatenate(chosen)], shorter(rng, chats.rows[ours], how, most), person)
    return judged(*found, same_lengths=not how)


def real_habit(rng, habit="please", amount=0.15, source="star", how=None, most=3, size=100, last_only=False):
    """The simulator's chats are real people's, with a habit in a share `amount` more of their turns, or of their last
    turns. For `words`, each turn is longer by that share. Naming another habit is wrong."""
    chats = real_chats(source)
    theirs, ours = (chats.rows[side] for side in dealt(rng, chats, size, size))
    ours = shorter(rng, ours, how, most)
    ends = np.cumsum([len(chat) for chat in ours])
    changed = chats.turns[np.concatenate(ours)]
    if habit == "words":
        changed = changed.with_columns((pl.col("words") * (1 + amount)).round().cast(pl.UInt32))
        changed = changed.with_columns(letters=(pl.col("word_length") * pl.col("words")).round().cast(pl.UInt32))
    else:
        added = (rng.random(ends[-1]) < amount) & (np.isin(np.arange(ends[-1]), ends - 1) | (not last_only))
        changed = changed.with_columns(pl.col(habit) | pl.Series(added))
    ours = np.split(chats.turns.height + np.arange(ends[-1]), ends[:-1])
    gap, named, _ = compared(pl.concat([chats.turns, changed]), theirs, ours)
    right = {"words", "opening_words"} if habit == "words" else {habit}
    habits = {row["habit"]: row["value"] > row["human_value"] for row in named if row["habit"] in COMPARED}
    return {
        "told apart": gap["p_value"] < ALPHA,
        "names it": any(habits.get(name) for name in right),
        "names another": any(name not in right or not is_more for name, is_more in habits.items()),
        "auc": gap["auc"],
    }


def uniform_group(rng, odds_ratio=1.0, outcome=True, is_reference=False, crossed=False, each=1, size=150):
    """Groups A and B, and five people of group C who all have one `outcome`. B's odds are `odds_ratio` times A's.

    Each person does `each` of 8 tasks, or else the only one. With `crossed`, there are two regions that make no
    difference, and C has five people in both. Where the ratio is 1, `finds a gap` is wrong; `finds an interaction`,
    `no figure` and `misses the truth` always are.
    """
    group = np.repeat(["A", "B", "C"], [size, size // 2, 10 if crossed else 5])
    person = np.repeat(np.arange(len(group)), each)
    task = rng.random((len(group), 8)).argsort(axis=1)[:, :each].ravel() if each > 1 else np.zeros(len(group), int)
    odds = np.where(group == "B", 2 * odds_ratio, 2)[person]
    success = np.where(group[person] == "C", outcome, rng.random(len(person)) < odds / (1 + odds))
    answers = {"dialect": group} | ({"region": np.resize(["N", "S"], len(group))} if crossed else {})
    analysis = {"attributes": ["dialect"], "reference_groups": {"dialect": "C" if is_reference else "A"}}
    analysis["crossings"] = [["dialect", "region"]] if crossed else []
    ids = [f"p{one}" for one in person]
    sources = sources_of([outcomes(success, task, participant_id=ids)], answers, analysis=analysis)
    tests = computed(["disparity_tests"], sources)["disparity_tests"]
    wanted = tests.filter(pl.col("group_name") != "C")
    (overall,) = wanted.filter(kind="overall", group_name="B").to_dicts()
    flagged = wanted.filter(pl.col("p_value_study") < ALPHA)["kind"]
    found = {"no figure": wanted["p_value"].has_nulls(), "finds a gap": (flagged != "interaction").any()}
    if overall["beta"] is not None:
        found["misses the truth"] = not overall["ci_low"] <= np.log(odds_ratio) <= overall["ci_high"]
    return found | ({"finds an interaction": "interaction" in flagged} if crossed else {})
