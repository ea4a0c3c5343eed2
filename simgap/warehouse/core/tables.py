"""The `core` tables that are made whole by every build, and the counts that they are checked against."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import duckdb
import msgspec
import polars as pl

from simgap._util.jsontext import as_json_text
from simgap.environment.pack import Pack
from simgap.episode import SCORED
from simgap.episode.frames import SERIES, USER, Row, in_one_spelling, is_human, is_left_behind
from simgap.episode.participants import REVOKED, SYNTHETIC, YES, one_spelling, person_key
from simgap.errors import SimgapError
from simgap.scoring.attribution.weaknesses import weaknesses
from simgap.store.connection import Store, now
from simgap.store.episodes import count_episodes, totals
from simgap.store.files import set_aside
from simgap.store.labels import stored_labels
from simgap.store.people import stored_participants
from simgap.store.simulated import erred_before
from simgap.warehouse.connection import SCHEMA_VERSION, connect


def without_unjudged_tasks(episodes: pl.DataFrame, findings: Collection[str]) -> pl.DataFrame:
    """Hide the verdicts and `findings` of a whole task. Keeping only the episodes that have one would bias the rate."""
    if not episodes["unjudged"].any():
        return episodes
    unjudged = pl.col("unjudged").any().over(*USER, "batch", "task_id") & pl.col("status").is_in(SCORED)
    hidden = {"success", "lenient_success", "reward_agrees", *findings} & {*episodes.columns} - {"episode_id"}
    return episodes.with_columns(*(pl.when(~unjudged).then(name).alias(name) for name in hidden), unjudged=unjudged)


# The columns of `core.episodes` that can change though nothing about the episode itself has.
DEPEND_ON_OTHERS = ("unjudged", "participant_id", "in_marts", "is_synthetic", "erred")
ORDER = (*SERIES, "batch", "task_id", "trial", "episode_id")


def with_erred(episodes: pl.DataFrame, store: Store) -> pl.DataFrame:
    """Trying a cell until it ends without an error must not wipe the agent's errors out."""
    return episodes.with_columns(erred=(pl.col("status") == "error") | pl.col("episode_id").is_in(erred_before(store)))


def finished_episodes(episodes: pl.DataFrame, participants: pl.DataFrame, batches: pl.DataFrame) -> pl.DataFrame:
    """Add the columns that need other tables: `in_marts`, `is_synthetic`, and the participant's id as listed."""
    # `P01` and `p01` are one person, spelt as the participant table has it.
    written = episodes["participant_id"].drop_nulls().unique().sort(descending=True).to_list()
    spelling = {person_key(id_): id_ for id_ in (*written, *participants["participant_id"])}
    person = pl.col("participant_id").replace({id_: spelling[person_key(id_)] for id_ in written})
    made_up = person.is_in(participants.filter("is_synthetic")["participant_id"].implode()).fill_null(False)
    keys = (*SERIES, "batch")
    return episodes.join(batches.select(*keys, "in_marts"), on=keys, how="left").with_columns(
        person,
        in_marts=is_human | (pl.col("in_marts") & ~is_left_behind),
        is_synthetic=pl.col("is_synthetic") | made_up,
    )


def participant_rows(store: Store, columns: Collection[str]) -> tuple[list[Row], list[Row]]:
    """A row for each person, with their answers under `columns`; and a row for each answer."""
    wide, long = [], []
    for person, answers in one_spelling(dict(stored_participants(store).values())).items():
        key = {"participant_id": person, "is_synthetic": answers.pop(SYNTHETIC, "").lower() in YES}
        revoked = {REVOKED: answers.pop(REVOKED, "").lower() in YES}
        wide.append({name: value for name, value in answers.items() if name in columns} | key | revoked)
        long += [key | {"attribute": name, "value": value} for name, value in answers.items()]
    return wide, long


def with_logged_attributes(answers: pl.DataFrame, logged: pl.DataFrame, episodes: pl.DataFrame) -> pl.DataFrame:
    """`answers` are the participant tables', which stand. `logged` is `core.episode_attributes`."""
    named = episodes.filter(is_human).drop_nulls("participant_id")
    latest = (
        logged.join(named.select("episode_id", "participant_id", "started_at", "is_synthetic"), on="episode_id")
        .sort("started_at", "episode_id")
        .unique(["participant_id", "name"], keep="last", maintain_order=True)
        .rename({"name": "attribute"})
        .join(answers, on=["participant_id", "attribute"], how="anti", maintain_order="left")
    )
    if latest.is_empty():
        return answers
    return in_one_spelling(pl.concat([answers, latest.select(answers.columns)]), "attribute")


def task_rows(packs: Mapping[str, Pack]) -> Iterator[Row]:
    for pack in packs.values():
        found = weaknesses(pack)
        for task in pack.tasks.values():
            weakness = found.get(task.id)
            yield {
                "benchmark": pack.name,
                "task_id": task.id,
                "suite_version": pack.suite,
                "domain": pack.manifest.domain,
                "rules": pack.manifest.rules,
                "instruction": task.instruction,
                "actions": as_json_text(msgspec.to_builtins(task.actions)),
                "outputs": list(task.outputs),
                "assertions": list(task.assertions),
                "reward_basis": list(task.reward_basis),
                "writes": sum(action.name in pack.domain.writing for action in task.actions),
                "must_pass": task.must_pass,
                "passes_idle": weakness.passes_idle if weakness else None,
                "passes_by_transfer": bool(weakness and weakness.passes_by_transfer),
                "chat_episode_id": task.chat,
                "goal_from": task.goal_from,
                "is_synthetic": pack.manifest.synthetic,
            }


def label_rows(store: Store) -> list[Row]:
    return [
        {name: getattr(one, name) for name in ("episode_id", "labeller", "source", "note")}
        for one in stored_labels(store)
    ]


def set_aside_rows(store: Store) -> list[tuple[str, ...]]:
    return [(Path(path).name, *rest) for path, *rest in set_aside(store)]


def build_row(store: Store, own_marts: list[str]) -> Row:
    episodes = count_episodes(store, retracted_too=True)
    return {
        "built_at": datetime.fromisoformat(now()),
        "simgap_version": version("simgap"),
        "schema_version": SCHEMA_VERSION,
        "episodes": episodes,
        "own_marts": own_marts,
    }


def tally(store: Store, copies: Collection[str], warehouse: Path, new_since: str | None) -> dict[str, Any]:
    """What the store holds, and what was last published. None that this build scored is older than `new_since`."""
    published = 0
    # A warehouse that is missing, damaged or locked by a writer must not stand in the way of a new one.
    with suppress(SimgapError, duckdb.Error), connect(warehouse, any_schema=True) as old:
        published = old.execute("SELECT episodes FROM core.build").fetchall()[0][0]
    return totals(store, copies) | {"published": published, "new_since": new_since or now()}
