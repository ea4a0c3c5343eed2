"""Splitting people into train, validation and test, once."""

from collections import Counter
from dataclasses import replace

import polars as pl

from simgap._util.jsontext import digest
from simgap.episode.frames import is_human
from simgap.errors import InputError
from simgap.simulation.points import Chats
from simgap.stats.two_sample import FOLDS, linked
from simgap.store.connection import Store, transaction
from simgap.store.people import forgotten_hash
from simgap.store.tunings import SPLITS, Split, save_splits, stored_splits
from simgap.tuning.evidence import TuningData
from simgap.warehouse.marts.behaviour_gap import as_conversations

SHARES: dict[Split, float] = {"train": 0.5, "validation": 0.2, "test": 0.3}
FEWEST_PEOPLE = 30
_WHO = pl.when(is_human).then(pl.coalesce("participant_id", "episode_id")).map_elements(forgotten_hash, pl.String)


def with_splits(db: Store, evidence: TuningData, save: bool = True) -> TuningData:
    """Adds the columns `who` and `split`."""
    episodes = evidence.episodes.with_columns(who=_WHO)
    known = _assigned(db, [episodes.filter(is_human, agent=evidence.agent), episodes.filter(is_human)], save)
    episodes = episodes.with_columns(split=pl.col("who").replace_strict(known, default=None, return_dtype=pl.String))
    if empty := set(SPLITS) - set(episodes.filter(agent=evidence.agent)["split"]):
        raise InputError(f"nobody of the {min(empty)} split did these simulators' tasks. Run them on more of people's.")
    return replace(evidence, episodes=episodes)


def splits_of(db: Store, chats: Chats, save: bool = True) -> dict[str, Split]:
    """By chat: its person's."""
    rows = [(one.episode_id, one.participant_id, one.task_id, one.task_id, "human") for one in chats.episodes]
    names = "episode_id", "participant_id", "task_id", "own_task", "user_kind"
    people = pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row").with_columns(who=_WHO)
    known = _assigned(db, [people], save)
    return {chat: known[person] for chat, person in chats.people.items()}


def _assigned(db: Store, frames: list[pl.DataFrame], save: bool) -> dict[str, Split]:
    """People who have no split yet get one, by their ids alone, frame by frame. Nobody's ever changes."""
    if (count := frames[0]["who"].n_unique()) < FEWEST_PEOPLE:
        raise InputError(
            f"{count} people are too few to split into train, validation and test. It takes {FEWEST_PEOPLE} on the "
            f"simulators' tasks, so {FEWEST_PEOPLE - count} more, and about 200 for a test that can show much."
        )
    with transaction(db):
        known = stored_splits(db)
        for people in frames:
            known = _filled(known, _sets(people))
        if "test" not in map(known.get, frames[0]["who"]):
            raise InputError(
                "nobody is left to test on: each person now has a chat that was trained or searched on under another "
                "id. Ingest the chats, with their customers' ids, into a new workspace, and train again."
            )
        save_splits(db, known if save else {})
    return known


def without_test(evidence: TuningData) -> TuningData:
    """All that a search may read: nothing of the test people, nor of any task that only they did."""
    episodes = evidence.episodes.filter(pl.col("split").ne_missing("test"), agent=evidence.agent)
    people = episodes.filter(is_human)
    tasks, ids = people["task_id"].unique(), people["participant_id"].unique()
    return replace(
        evidence,
        episodes=episodes.filter(pl.col("task_id").is_in(tasks.implode())),
        memberships=evidence.memberships.filter(pl.col("participant_id").is_in(ids.implode())),
        instructions={task_id: evidence.instructions.get(task_id, "") for task_id in tasks},
    )


def _sets(people: pl.DataFrame) -> list[list[str]]:
    """People who share a task stay together, unless that would join too many of them."""
    found = as_conversations(people)
    together = people.select("who", set=pl.Series(linked(found.person, found.task))).unique()
    sets = together.group_by("set").agg(pl.col("who").sort())["who"].to_list()
    is_possible = max(map(len, sets)) <= together.height / FOLDS
    return sorted(
        sets if is_possible else ([one] for one in together["who"]), key=lambda one: digest(["split", one[0]])
    )


def _filled(known: dict[str, Split], sets: list[list[str]]) -> dict[str, Split]:
    """Each new set goes to the split that is furthest short of its share."""
    known = dict(known)
    sizes = Counter(known[person] for people in sets for person in people if person in known)
    for people in sets:
        theirs = [known[person] for person in people if person in known]
        split = min(theirs, key=SPLITS.index) if theirs else min(SPLITS, key=lambda one: sizes[one] / SHARES[one])
        sizes[split] += len(people) - len(theirs)
        known |= {person: split for person in people if person not in known}
    return known
