"""B minus A in one outcome, under each user that both met."""

import math
from pathlib import Path
from typing import Literal

import polars as pl
from msgspec import Struct

from simgap._util.figures import listed
from simgap.compare.answer import Gated
from simgap.compare.result import is_b, sides_of
from simgap.compare.sides import NothingToCompare, Question, Side, Stored, numbered, on_shared_versions
from simgap.episode.frames import Row, each
from simgap.errors import InputError
from simgap.stats.gate import Cause, Outcome, gravest
from simgap.stats.holm import holm
from simgap.stats.intervals import ALPHA
from simgap.stats.outcome_difference import OutcomeDifference, is_rate, paired, scale_of, unpaired
from simgap.study.settings import OutcomeSettings, Study
from simgap.warehouse.connection import connect, quoted
from simgap.warehouse.marts.sides import are_other_simulators

value = pl.col("value")
_MOST_MISSING_APART = 0.1
_JUDGED = "These are the judge's own answers. A correction learnt on one agent's chats is no proof for another's."
_UNPAIRED = (
    "People's chats are not paired by task, so any change in who came, or what they asked, is in the difference."
)


class OnOutcome(Struct, kw_only=True):
    benchmark: str
    user_kind: str
    simulator: str | None
    is_paired: bool
    a_mean: float
    b_mean: float
    a_episodes: int
    b_episodes: int
    a_missing: int
    b_missing: int
    # B − A, in the outcome's units, as the margin is.
    difference: float
    ci_low: float
    ci_high: float
    # After Holm's correction over the users.
    p_value: float
    p_value_raw: float
    margin: float
    verdict: Literal["better", "worse", "same", "undecided"]
    gate: Outcome
    undecided_because: Cause | None


class OutcomeComparison(Gated, kw_only=True):
    """`--format json` prints exactly this."""

    a: str
    b: str
    outcome: str
    is_rate: bool
    lower_is_better: bool
    users: list[OnOutcome]
    caveats: list[str]
    is_synthetic: bool


def read_outcome(warehouse: Path, name: str) -> pl.DataFrame:
    with connect(warehouse) as db:
        values = pl.DataFrame(db.sql(f"SELECT episode_id, value FROM core.outcomes WHERE name = {quoted(name)}").pl())
        if values.is_empty():
            known = [one for (one,) in db.execute("SELECT DISTINCT name FROM core.outcomes ORDER BY 1").fetchall()]
            others = f"There are: {listed(known, 12)}." if known else "There are none yet."
            raise InputError(
                f"no episode has the outcome {name}. {others} `simgap judge` asks a question of study.toml."
            )
    return values


def compare_outcome(
    stored: Stored, values: pl.DataFrame, a: Side, b: Side, asked: Question, study: Study, name: str
) -> OutcomeComparison:
    settings, (first, second, _) = study.outcome(name), sides_of(stored, a, b, asked, study)
    both = numbered(on_shared_versions(pl.concat([first.with_columns(is_b=False), second.with_columns(is_b=True)])))
    both = both.filter(~pl.col("task_differs")).join(values, on="episode_id", how="left", maintain_order="left")
    parts = list(each(both, "benchmark", "user_kind", "simulator"))
    found = [(key, part, _difference(part)) for key, part in parts]
    p_values = holm([one.p_value if one else None for *_, one in found])
    users = [
        _with_user(key, part, one, p_value or 0.0, asked.margin, study, settings)
        for (key, part, one), p_value in zip(found, p_values, strict=True)
        if one
    ]
    if not users:
        raise NothingToCompare(f"nothing to compare for {a} and {b}: no user gave both of them {name} twice or more.")
    is_run = set(study.to_run().simulators_to_run())
    unmet = [
        key["simulator"]
        for key, part, one in found
        if not one and key["simulator"] and part.filter(~is_b)["value"].count()
        if key["simulator"] in is_run or not is_run or part["is_b"].any()
    ]
    # As for success: people can fail the gate, and else simulators decide.
    causes = [one.undecided_because for one in [one for one in users if one.simulator] or users]
    cause = gravest([*causes, "missing_tasks" if unmet else None])
    has_failed = any(one.gate == "fail" for one in users)
    caveats = [_JUDGED] * bool(settings.question) + [_UNPAIRED] * any(not one.is_paired for one in users)
    return OutcomeComparison(
        a=str(a),
        b=str(b),
        outcome=name,
        gate="fail" if has_failed else "undecided" if cause else "pass",
        undecided_because=None if has_failed else cause,
        is_rate=is_rate(values["value"].to_numpy()),
        lower_is_better=settings.lower_is_better,
        users=users,
        caveats=caveats + [f"With {one}, B has too few episodes with {name}." for one in unmet],
        is_synthetic=bool(both["is_synthetic"].any()),
    )


def _is_paired(episodes: pl.DataFrame) -> bool:
    return bool((episodes["task_id"] != "").all())


def _difference(episodes: pl.DataFrame) -> OutcomeDifference | None:
    old, new = (episodes.drop_nulls("value").filter(side) for side in (~is_b, is_b))
    if old.is_empty() or new.is_empty():
        return None
    scale = scale_of(old["value"].to_numpy())
    if not _is_paired(episodes):
        return _among_people(old, new, scale)
    tasks = _by_task(episodes)
    found = paired((tasks["b"] - tasks["a"]).to_numpy(), tasks["task"].to_numpy(), None, scale)
    if not found or old["simulator"][0]:
        return found
    # A few people who each did many tasks are still a few people.
    shared = episodes.drop_nulls("value").join(tasks, on="task").with_columns(value - (pl.col("a") + pl.col("b")) / 2)
    if not (other := _among_people(shared.filter(~is_b), shared.filter(is_b), scale)):
        return None
    return OutcomeDifference(
        found.value, min(found.low, other.low), max(found.high, other.high), max(found.p_value, other.p_value)
    )


def _among_people(old: pl.DataFrame, new: pl.DataFrame, scale: float) -> OutcomeDifference | None:
    who = pl.coalesce("participant_id", "episode_id").rank("dense").cast(pl.Int64)
    ours, theirs = ((side["value"].to_numpy(), side.select(who).to_series().to_numpy()) for side in (new, old))
    return unpaired(*ours, *theirs, scale)


def _differ_in_missing(old: pl.Series, new: pl.Series) -> bool:
    """If one side has the outcome far more often, their means are of different kinds of chat."""
    first, second = (side.null_count() / max(len(side), 1) for side in (old, new))
    noise = math.sqrt(first * (1 - first) / max(len(old), 1) + second * (1 - second) / max(len(new), 1))
    return abs(first - second) > max(_MOST_MISSING_APART, 2 * noise)


def _by_task(episodes: pl.DataFrame) -> pl.DataFrame:
    means = episodes.group_by("task").agg(a=value.filter(~is_b).mean(), b=value.filter(is_b).mean())
    return means.drop_nulls().sort("task")


def _with_user(
    key: Row,
    episodes: pl.DataFrame,
    found: OutcomeDifference,
    p_value: float,
    margin: float | None,
    study: Study,
    settings: OutcomeSettings,
) -> OnOutcome:
    old, new = (episodes.filter(side)["value"] for side in (~is_b, is_b))
    margin, sign = (
        margin or study.analysis.margin * scale_of(old.drop_nulls().to_numpy()),
        1 - 2 * settings.lower_is_better,
    )

    def is_within(one: OutcomeDifference | None) -> bool:
        return one is not None and min(sign * one.low, sign * one.high) >= -margin

    verdict: Literal["better", "worse", "same", "undecided"] = "undecided"
    if p_value < ALPHA:
        verdict = "better" if sign * found.value > 0 else "worse"
    elif max(abs(found.low), abs(found.high)) <= margin:
        verdict = "same"
    cause: Cause | None = None if is_within(found) else "too_little_data"
    # A simulator's errors are counted below.
    ended = episodes.filter(pl.col("status") != "error") if key["simulator"] else episodes
    if _differ_in_missing(*(ended.filter(side)["value"] for side in (~is_b, is_b))):
        verdict, cause = "worse" if verdict == "worse" else "undecided", "missing_tasks"
    if key["simulator"]:
        # An agent must not pass by breaking off, or by skipping, the conversations that would have gone badly.
        worst = value.max() if settings.lower_is_better else value.min()
        is_lost = is_b & (pl.col("status") == "error")
        erred = episodes.with_columns(value.fill_null(pl.when(is_lost).then(worst)))
        skipped = episodes.filter(~is_b, value.is_not_null()).join(
            erred.drop_nulls("value").filter(is_b), on="task", how="anti"
        )
        absent = skipped.with_columns(is_b=True, value=pl.lit(episodes.select(worst).item()))
        if not is_within(with_errors := _difference(erred)):
            is_their_doing = is_within(found) or (with_errors and sign * (found.value - with_errors.value) > margin)
            cause = "errors" if is_their_doing else cause
        elif _is_paired(episodes) and not is_within(_difference(pl.concat([erred, absent]))):
            cause = "missing_tasks"
        versions = (
            set(episodes.filter(side, value.is_not_null())["user_version"].drop_nulls()) for side in (is_b, ~is_b)
        )
        if are_other_simulators(*versions):
            verdict, cause = "undecided", "changed_simulator"
    gate: Outcome = "fail" if verdict == "worse" and not is_within(found) else "undecided" if cause else "pass"
    means = _by_task(episodes).select("a", "b").mean().row(0) if _is_paired(episodes) else (old.mean(), new.mean())
    return OnOutcome(
        **key,
        is_paired=_is_paired(episodes),
        **dict(zip(("a_mean", "b_mean"), means, strict=True)),
        a_episodes=old.count(),
        b_episodes=new.count(),
        a_missing=old.null_count(),
        b_missing=new.null_count(),
        difference=found.value,
        ci_low=found.low,
        ci_high=found.high,
        p_value=p_value,
        p_value_raw=found.p_value,
        margin=margin,
        verdict=verdict,
        gate=gate,
        undecided_because=cause if gate == "undecided" else None,
    )
