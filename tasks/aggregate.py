"""Aggregate: the rest of `core`, and every mart."""

from collections.abc import Iterable
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

import msgspec
import polars as pl

from schemas import core
from schemas.explanations import Attributions, Features, Rulings
from simgap.attribution.weaknesses import weakness_of
from simgap.behaviour.difficulty import load_difficulty
from simgap.grading.verdict import Grader
from simgap.jsontext import shown
from simgap.marts.registry import MARTS, computed
from simgap.participants import REVOKED, SYNTHETIC, YES, one_spelling, person_key
from simgap.progress import progress
from simgap.store.batches import batch_rows
from simgap.store.charges import charges
from simgap.store.connection import now
from simgap.store.people import stored_participants
from simgap.store.simulated import stored_plans
from simgap.study.task_selection import load_selection
from simgap.warehouse.frames import SERIES, Row, is_human
from simgap.workers import uncollected
from tasks.draft import Draft
from tasks.stage import stage


@stage
def aggregate(draft: Draft, attributed: pl.DataFrame) -> None:
    facts = _finish_core(draft, attributed)
    with progress("Building marts", len(MARTS)) as advance, uncollected():
        for name, frame in computed(list(MARTS), facts).items():
            draft.append(MARTS[name], frame)
            advance(1)


def _finish_core(draft: Draft, attributed: pl.DataFrame) -> Row:
    participants, attributes = _participants(draft)
    attributed = _with_one_id_a_person(attributed, participants)
    made_up = pl.col("participant_id").is_in(participants.filter("is_synthetic")["participant_id"].implode())
    batches = core.Batches.from_rows(batch_rows(attributed, stored_plans(draft.store), draft.study.batches))
    keys = (*SERIES, "batch")
    episodes = attributed.join(batches.select(*keys, "in_marts"), on=keys, how="left").with_columns(
        in_marts=is_human | pl.col("in_marts"), is_synthetic=pl.col("is_synthetic") | made_up.fill_null(False)
    )
    episodes = core.Episodes.checked(episodes.sort(*keys, "task_id", "trial", "episode_id"))
    build = {
        "built_at": datetime.fromisoformat(now()),
        "simgap_version": version("simgap"),
        "episodes": draft.store.execute("SELECT count(*) FROM episodes").fetchone()[0],
    }
    draft.append(core.Episodes, episodes)
    draft.append(core.Batches, batches)
    draft.append(core.Participants, participants)
    draft.append(core.ParticipantAttributes, attributes)
    draft.append(core.Tasks, tasks := core.Tasks.from_rows(_tasks(draft)))
    draft.append(core.Build, core.Build.from_rows([build]))
    aside = draft.store.execute("SELECT path, place, reason FROM set_aside")
    set_aside = core.SetAside.from_tuples([(Path(path).name, place, reason) for path, place, reason in aside])
    draft.append(core.SetAside, set_aside)
    left_out = draft.left_out
    named = draft.study.analysis.usi_difficulty
    return {
        "episodes": episodes,
        "participant_attributes": attributes,
        "participants": participants,
        "batches": batches,
        "set_aside": set_aside,
        "tasks": tasks,
        "players": draft.read(core.Players),
        "surveys": draft.read(core.Surveys),
        "features": draft.read(Features),
        "rulings": draft.read(Rulings).drop("subject", "positions"),
        "attributions": draft.read(Attributions).drop("reason", "positions"),
        "left_out": left_out,
        "study": draft.study,
        "plan": load_selection(draft.workspace.plan_file),
        "charges": list(charges(draft.store)),
        "word_lists": draft.context.words.version,
        "usi_difficulty": load_difficulty(draft.workspace.root / named) if named else None,
    }


def _with_one_id_a_person(episodes: pl.DataFrame, participants: pl.DataFrame) -> pl.DataFrame:
    """`P01` and `p01` are one person, spelt as the participant table has it."""
    written = episodes["participant_id"].drop_nulls().unique().sort(descending=True).to_list()
    spelling = {person_key(id_): id_ for id_ in (*written, *participants["participant_id"])}
    return episodes.with_columns(pl.col("participant_id").replace({id_: spelling[person_key(id_)] for id_ in written}))


def _participants(draft: Draft) -> tuple[pl.DataFrame, pl.DataFrame]:
    wide, long, columns = [], [], core.Participants.types()
    for person, answers in one_spelling(dict(stored_participants(draft.store).values())).items():
        key = {"participant_id": person, "is_synthetic": answers.pop(SYNTHETIC, "").lower() in YES}
        revoked = {REVOKED: answers.pop(REVOKED, "").lower() in YES}
        wide.append({name: value for name, value in answers.items() if name in columns} | key | revoked)
        long += [key | {"attribute": name, "value": value} for name, value in answers.items()]
    return core.Participants.from_rows(wide), core.ParticipantAttributes.from_rows(long)


def _tasks(draft: Draft) -> Iterable[Row]:
    for pack in draft.packs.values():
        grader = Grader(pack)
        for task in pack.tasks.values():
            yield {
                "benchmark": pack.name,
                "task_id": task.id,
                "domain": pack.manifest.domain,
                "rules": pack.manifest.rules,
                "instruction": task.instruction,
                "actions": shown(msgspec.to_builtins(task.actions)),
                "outputs": list(task.outputs),
                "assertions": list(task.assertions),
                "reward_basis": list(task.reward_basis),
                "writes": sum(action.name in pack.domain.writing for action in task.actions),
                "passes_idle": weakness_of(grader, task).passes_idle,
                "is_synthetic": pack.manifest.synthetic,
            }
