"""Aggregate: the rest of `core`, from every episode's verdict and the store's small tables."""

import polars as pl

from schemas import core
from simgap.episode.frames import Frames
from simgap.scoring.outcomes import stored_outcomes
from simgap.store.batches import batch_records, batch_rows
from simgap.warehouse.core import tables
from simgap.warehouse.core.building import Build
from simgap.warehouse.core.next_turns import next_turn_rows
from simgap.warehouse.core.outcomes import goal_words, refuse_shared_names
from simgap.warehouse.core.rows import uncounted_players
from simgap.warehouse.draft import writing
from simgap.warehouse.writing import Writer
from tasks.stage import stage


@stage
def aggregate(build: Build, verdicts: pl.DataFrame) -> Frames:
    """Returns the `core` tables that marts can rest on, without their transcripts."""
    with writing(build.draft) as writer:
        return _aggregate(verdicts, build, writer)


def _aggregate(verdicts: pl.DataFrame, build: Build, writer: Writer) -> Frames:
    store, study, packs = build.store, build.workspace.study, build.references.packs
    episodes = tables.with_erred(tables.without_unjudged_tasks(verdicts, core.Attributed.types()), store)
    writer.append(core.Players, core.Players.from_rows(uncounted_players(store, packs)))
    people, answers = tables.participant_rows(store, core.Participants.types())
    participants = core.Participants.from_rows(people)
    batches = core.Batches.from_rows(batch_rows(episodes, batch_records(store), study.batches))
    finished = core.Episodes.checked(tables.finished_episodes(episodes, participants, batches))
    writer.update(core.Episodes, finished, tables.DEPEND_ON_OTHERS, tables.ORDER)
    attributes, logged = writer.read(core.EpisodeAttributes), writer.read(core.Outcomes)
    worked_out = core.Outcomes.from_rows(stored_outcomes(store, study)).join(episodes, on="episode_id", how="semi")
    refuse_shared_names(logged, worked_out)
    writer.append(core.Outcomes, worked_out)
    own_marts = [query.name for query in build.own_marts if not query.fault]
    made = {
        "batches": batches,
        "participants": participants,
        "participant_attributes": tables.with_logged_attributes(
            core.ParticipantAttributes.from_rows(answers), attributes, finished
        ),
        "tasks": core.Tasks.from_rows(tables.task_rows(packs)),
        "labels": core.Labels.from_rows(tables.label_rows(store)).join(episodes, on="episode_id", how="semi"),
        "next_turns": core.NextTurns.from_rows(next_turn_rows(store)),
        "set_aside": core.SetAside.from_rows(tables.set_aside_rows(store)),
        "build": core.Build.from_rows([tables.build_row(store, own_marts)]),
    }
    for name, frame in made.items():
        writer.append(core.CONTRACTS[name], frame)
    # No mart needs these rows of an older batch.
    current = finished.select("episode_id", "in_marts").filter("in_marts")
    return made | {
        "episodes": finished,
        "tags": writer.read(core.Tags),
        "episode_attributes": attributes,
        # The name `outcomes` is the mart's.
        "outcome_values": pl.concat([logged, worked_out]),
        "goal_words": goal_words(writer, finished, made["tasks"]),
        "players": writer.read(core.Players),
        "surveys": writer.read(core.Surveys, of=current),
        "features": writer.read(core.Features, of=current),
        "writing": writer.read(core.Writing, of=current),
        "rulings": writer.read(core.Rulings, "subject", "positions"),
        "violations": writer.read(core.Violations, "detail", of=current),
        "faults": writer.read(core.Faults, "evidence", "positions", of=current),
        "attributions": writer.read(core.Attributions, "reason", "positions"),
    }
