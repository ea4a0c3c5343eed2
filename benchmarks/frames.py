"""Made-up outcomes in the shape that marts take, with no conversation behind them. Shared with the test suite."""

from datetime import datetime

import numpy as np
import polars as pl
from scipy.special import expit, logit

from schemas import core
from simgap.episode.frames import SERIES
from simgap.scoring.attribution.flags import ERROR_TYPES
from simgap.store.batches import BatchRecords, batch_rows
from simgap.store.counted import LeftOut
from simgap.store.tunings import Tunings
from simgap.study.settings import Study


def outcomes(success, task, **columns):
    fixed = {"benchmark": "b", "agent": "a", "simulator": None, "participant_id": None, "trial": 0} | columns
    frame = pl.DataFrame({"success": np.asarray(success, bool), "task_id": pl.Series(np.asarray(task)).cast(pl.String)})
    return frame.with_columns(
        (pl.lit(value) if np.isscalar(value) or value is None else pl.Series(value))
        .cast(core.Episodes.types()[name])
        .alias(name)
        for name, value in fixed.items()
    )


def episodes(rng, rates, trials, simulator="s", tasks=None, **columns):
    task = np.repeat(np.arange(len(rates)) if tasks is None else tasks, trials)
    trial = np.arange(len(task)) % trials
    return outcomes(rng.random(len(task)) < rates[task], task, simulator=simulator, trial=trial, **columns)


def people(rng, rates, count, shift=0.0, tasks=None, first=0, **columns):
    """Four tasks each. `shift` is on the logit scale, for everyone or by person."""
    tasks = np.arange(len(rates)) if tasks is None else np.asarray(tasks)
    task = tasks[rng.random((count, len(tasks))).argsort(axis=1)[:, :4].ravel()]
    person = np.repeat(np.arange(count), 4)
    chance = expit(logit(rates[task]) + np.broadcast_to(shift, count)[person])
    return outcomes(
        rng.random(len(task)) < chance, task, participant_id=[f"p{first + one}" for one in person], **columns
    )


def sources_of(frames, answers=None, idle=(), plan=None, **settings):
    """`answers` has each attribute's values, in the order of people. `idle` are the tasks that doing nothing passes."""
    frame = pl.concat(frames, how="diagonal_relaxed")
    names = pl.concat_str("agent", pl.coalesce("simulator", "participant_id"), "task_id", "trial", separator=" ")
    false = ("reward_trusted", "unjudged", "ungraded", "task_differs", "requires_outputs", *ERROR_TYPES)
    usual = {
        "batch": pl.lit("main"),
        "origin": pl.lit("ingested"),
        "status": pl.when(pl.col("success").is_null()).then(pl.lit("error")).otherwise(pl.lit("finished")),
        "stored_at": pl.lit(datetime(2026, 1, 1)),
    }
    frame = frame.with_columns(
        **dict.fromkeys(false, False),
        **{name: pl.coalesce(name, value) if name in frame.columns else value for name, value in usual.items()},
        **dict.fromkeys(("suite_version", "earlier_version"), pl.lit(None, pl.String)),
        episode_id=names,
        user_kind=pl.when(pl.col("simulator").is_null()).then(pl.lit("human")).otherwise(pl.lit("simulated")),
        error_source=pl.when(~pl.col("success")).then(pl.lit("undetermined")),
        reason=pl.lit("user_stop"),
        lenient_success="success",
        state_match="success",
        is_synthetic=True,
    )
    batches = core.Batches.from_rows(batch_rows(frame, BatchRecords(), []))
    keys = [*SERIES, "batch"]
    frame = frame.join(batches.select(*keys, "in_marts"), on=keys, how="left", maintain_order="left")
    frame = frame.with_columns(pl.col("in_marts").fill_null(True), erred=pl.col("status") == "error")
    frame = pl.concat([core.Episodes.from_rows([]), frame], how="diagonal_relaxed")
    marked = {"is_synthetic": True}
    attributes = core.ParticipantAttributes.from_rows(
        {"participant_id": f"p{at}", "attribute": name, "value": str(value), **marked}
        for name, values in (answers or {}).items()
        for at, value in enumerate(values)
        if value is not None
    )
    ids = attributes["participant_id"].unique()
    participants = core.Participants.from_rows(
        {"participant_id": id_, "consent_revoked": False, **marked} for id_ in ids
    )
    tasks = (
        frame.select("benchmark", "task_id")
        .unique()
        .with_columns(
            domain=pl.lit("retail"),
            rules=pl.lit("tau1"),
            chat_episode_id=pl.lit(None, pl.String),
            instruction=pl.lit(""),
            reward_basis=pl.lit(["DB"]),
            passes_idle=pl.col("task_id").is_in(list(idle)),
        )
    )
    return {
        "episodes": frame,
        "participant_attributes": attributes,
        "participants": participants,
        "players": core.Players.from_rows([]),
        "batches": batches,
        "set_aside": core.SetAside.from_rows([]),
        "tasks": tasks,
        "next_turns": core.NextTurns.from_rows([]),
        "habit_words": {},
        "tags": core.Tags.from_rows([]),
        "episode_attributes": core.EpisodeAttributes.from_rows([]),
        "outcome_values": core.Outcomes.from_rows([]),
        "goal_words": pl.DataFrame(schema={"episode_id": pl.String, "text": pl.String}),
        "surveys": core.Surveys.from_rows([]),
        "features": core.Features.from_rows([]),
        "writing": core.Writing.from_rows([]),
        "rulings": core.Rulings.from_rows([]),
        "violations": core.Violations.from_rows([]),
        "faults": core.Faults.from_rows([]),
        "attributions": core.Attributions.from_rows([]),
        "left_out": LeftOut(set(), set(), 0, 0),
        "tunings": Tunings([], set()),
        "charges": [],
        "is_swept": True,
        "word_lists": "",
        "usi_difficulty": None,
        "study": Study.model_validate(settings),
        "plan": plan,
    }
