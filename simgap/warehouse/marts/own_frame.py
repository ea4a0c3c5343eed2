"""Marts from a frame of outcomes, with no store or conversation behind them."""

from typing import get_args

import polars as pl

from simgap.episode import MAIN_BATCH, SCORED, Status
from simgap.episode.frames import SERIES, Row
from simgap.episode.participants import ID, age_band, attribute_name, one_spelling
from simgap.errors import InputError
from simgap.store.tunings import Tunings
from simgap.study.settings import Study
from simgap.warehouse.marts.registry import STEPS, computed
from simgap.warehouse.marts.sides import SET_UP

_DEFAULTS: Row = {
    "benchmark": "benchmark",
    "agent": "agent",
    "simulator": None,
    ID: None,
    "trial": 0,
    "is_synthetic": False,
}
_DEFAULTS |= {"status": None, "hung_up": False, "cohort": None, "conversation_hash": None}
_NAMES = ("benchmark", "agent", "simulator", ID, "task_id")


def outcome_marts(episodes: pl.DataFrame, participants: pl.DataFrame | None, study: Study) -> dict[str, pl.DataFrame]:
    """The marts that need only outcomes, by name."""
    episodes = _as_core(episodes)
    tasks = episodes.select("benchmark", "task_id", passes_idle=pl.lit(None, pl.Boolean), rules=pl.lit("tau1")).unique()
    tasks = tasks.with_columns(reward_basis=pl.lit(["DB"]), chat_episode_id=pl.lit(None, pl.String))
    players = episodes.select("episode_id", *SERIES, scored=True, role=pl.lit(""), settings=pl.lit("")).clear()
    batches = pl.DataFrame(
        schema=dict.fromkeys((*SERIES, "batch"), pl.String) | {"in_marts": pl.Boolean, "looks": pl.Null}
    )
    tables = {"batches": batches, "drifts": {}}
    tables |= {"episodes": episodes, "participant_attributes": _attributes(participants), "tasks": tasks}
    names = [name for name, step in STEPS.items() if step.from_outcomes]
    return computed(
        names,
        tables | {"players": players, "episode_costs": {}, "tunings": Tunings([], set()), "study": study, "plan": None},
    )


def _as_core(episodes: pl.DataFrame) -> pl.DataFrame:
    if missing := [name for name in ("task_id", "success") if name not in episodes.columns]:
        raise InputError(f"episodes has no column {missing[0]}")
    if not {"simulator", ID} & set(episodes.columns):
        raise InputError(f"episodes needs a column simulator or {ID}, to say who the user was")
    episodes = episodes.with_columns(
        pl.lit(value).alias(name) for name, value in _DEFAULTS.items() if name not in episodes.columns
    )
    outcome = episodes["success"].cast(pl.Float64, strict=False).fill_nan(None)
    if not outcome.drop_nulls().is_in([0.0, 1.0]).all() or (episodes["success"].dtype == pl.String):
        raise InputError("episodes: success must be true or false, 1 or 0, or null for an episode that is not scored")
    texts = (_as_text(episodes[name]) for name in (*_NAMES, "status", "cohort", "conversation_hash"))
    episodes = episodes.select(
        *texts, "trial", "is_synthetic", pl.col("hung_up").cast(pl.Boolean), success=outcome == 1
    )
    if odd := set(episodes["status"].drop_nulls()) - set(get_args(Status)):
        raise InputError(f"episodes: status must be one of {', '.join(get_args(Status))}, and not {min(odd)!r}")
    # Nothing says that a person's unscored episode is missing at random, so by default it counts as abandoned.
    unscored = pl.when(pl.col("simulator").is_null(), pl.col("status").ne_missing("error")).then(pl.lit("abandoned"))
    episodes = episodes.with_columns(pl.when(pl.col("status").is_in(SCORED).fill_null(True)).then("success"))
    if blank := [name for name in ("benchmark", "agent", "task_id") if episodes[name].null_count()]:
        raise InputError(f"episodes: a row has no {blank[0]}")
    if episodes.select((pl.col("simulator").is_not_null() & pl.col(ID).is_not_null()).any()).item():
        raise InputError(f"episodes: a row has both a simulator and a {ID}")
    # Without trial numbers, equal rows are told apart by their order: sorting by outcome would bias any half of them.
    return episodes.sort(*_NAMES, "trial", maintain_order=True).with_columns(
        **dict.fromkeys(("reward_trusted", "unjudged", "ungraded", "task_differs"), False),
        **dict.fromkeys(("lenient_success", "state_match"), pl.lit(None, pl.Boolean)),
        episode_id=pl.int_range(pl.len()).cast(pl.String).str.zfill(12),
        user_kind=pl.when(pl.col("simulator").is_null()).then(pl.lit("human")).otherwise(pl.lit("simulated")),
        status=pl.when(pl.col("success").is_null())
        .then(unscored.otherwise(pl.lit("error")))
        .otherwise(pl.lit("finished")),
        **dict.fromkeys((*SET_UP, "source_file", "suite_version", "earlier_version"), pl.lit(None, pl.String)),
        erred=False,
        origin=pl.lit("ingested"),
        # Only cohorts say who came when.
        stored_at=pl.col("cohort").rank("dense").fill_null(0).cast(pl.Int64).cast(pl.Datetime),
        reason=pl.lit(""),
        batch=pl.lit(MAIN_BATCH),
        in_marts=True,
    )


def _as_text(column: pl.Series) -> pl.Series:
    """pandas holds whole numbers as floats once one is missing."""
    if column.dtype.is_float() and (column.fill_nan(None).drop_nulls() % 1 == 0).all():
        column = column.fill_nan(None).cast(pl.Int64)
    return column.cast(pl.String).replace("", None)


def _attributes(participants: pl.DataFrame | None) -> pl.DataFrame:
    people: dict[str, dict[str, str]] = {}
    if participants is not None:
        participants = pl.DataFrame([_as_text(column).alias(attribute_name(column.name)) for column in participants])
        if ID not in participants.columns or participants[ID].is_duplicated().any():
            raise InputError(f"participants needs a column {ID}, with one row a person")
        for row in participants.iter_rows(named=True):
            person = row.pop(ID)
            try:
                people[person] = {name: age_band(v) if name == "age" else v for name, v in row.items() if v is not None}
            except ValueError as error:
                raise InputError(f"participants: {person}: {error}") from None
    rows = [(person, *answer) for person, answers in one_spelling(people).items() for answer in answers.items()]
    return pl.DataFrame(rows, dict.fromkeys((ID, "attribute", "value"), pl.String), orient="row")
