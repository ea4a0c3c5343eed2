"""Aggregate: the rest of `core`, from every episode's verdict and the store's small tables."""

from collections.abc import Mapping

import polars as pl

from schemas import core
from simgap.environment.pack import Pack
from simgap.episode.frames import Frames
from simgap.store.batches import batch_records, batch_rows
from simgap.store.connection import Store
from simgap.study.settings import Study
from simgap.warehouse.core import tables
from simgap.warehouse.core.building import Build
from simgap.warehouse.core.rows import uncounted_players
from simgap.warehouse.draft import writing
from simgap.warehouse.writing import Writer
from tasks.stage import stage


@stage
def aggregate(build: Build, verdicts: pl.DataFrame) -> Frames:
    """Returns the `core` tables that marts can rest on, without their transcripts."""
    with writing(build.draft) as writer:
        return _aggregate(verdicts, build.store, build.workspace.study, build.references.packs, writer)


def _aggregate(verdicts: pl.DataFrame, store: Store, study: Study, packs: Mapping[str, Pack], writer: Writer) -> Frames:
    episodes = tables.with_erred(tables.without_unjudged_tasks(verdicts, core.Attributed.types()), store)
    writer.append(core.Players, core.Players.from_rows(uncounted_players(store, packs)))
    people, answers = tables.participant_rows(store, core.Participants.types())
    participants = core.Participants.from_rows(people)
    batches = core.Batches.from_rows(batch_rows(episodes, batch_records(store), study.batches))
    finished = core.Episodes.checked(tables.finished_episodes(episodes, participants, batches))
    writer.update(core.Episodes, finished, tables.DEPEND_ON_OTHERS, tables.ORDER)
    made = {
        "batches": batches,
        "participants": participants,
        "participant_attributes": core.ParticipantAttributes.from_rows(answers),
        "tasks": core.Tasks.from_rows(tables.task_rows(packs)),
        "labels": core.Labels.from_rows(tables.label_rows(store)).join(episodes, on="episode_id", how="semi"),
        "set_aside": core.SetAside.from_rows(tables.set_aside_rows(store)),
        "build": core.Build.from_rows([tables.build_row(store)]),
    }
    for name, frame in made.items():
        writer.append(core.CONTRACTS[name], frame)
    # No mart needs these rows of an older batch.
    current = finished.select("episode_id", "in_marts").filter("in_marts")
    return made | {
        "episodes": finished,
        "players": writer.read(core.Players),
        "surveys": writer.read(core.Surveys, of=current),
        "features": writer.read(core.Features, of=current),
        "writing": writer.read(core.Writing, of=current),
        "rulings": writer.read(core.Rulings, "subject", "positions"),
        "violations": writer.read(core.Violations, "detail", of=current),
        "attributions": writer.read(core.Attributions, "reason", "positions"),
    }
