"""B minus A under each user that both met, and the answer that those give together."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from simgap.compare.answer import Comparison, Estimate, MustPass, Unscored, Verdict, WithUser
from simgap.compare.details import caveats_of, cost_of, moved, must_pass, usage
from simgap.compare.sides import (
    NothingToCompare,
    Question,
    Side,
    Stored,
    episodes_of,
    newest_of,
    numbered,
    on_shared_versions,
    with_unchanged,
)
from simgap.episode.frames import SERIES, Row, each
from simgap.stats.agent_difference import AgentDifference, agent_difference, moved_tasks
from simgap.stats.gate import Cause, Outcome, gate, gravest
from simgap.stats.holm import holm
from simgap.stats.intervals import Array
from simgap.stats.trials import Outcomes
from simgap.study.settings import Study
from simgap.warehouse.marts.sides import (
    are_other_simulators,
    drift_around,
    looks_of,
    outcomes_of,
    unreached,
    user_versions,
    was_tried,
)

_WAY_OUT = "`simgap status` shows what each has, and --run simulates what B lacks."
_APART = (
    "They met different simulators, and part of any difference may be the simulator's. Run both with the same one; or, "
    "to compare them all the same, ingest both files again with one --simulator NAME."
)
_CHANGED = (
    "The simulator {} changed between A's batch and B's, in its settings, its code or the model that answered, so "
    "any difference may be its own. If its code shares a file with the agent's, move it to another. Run the baseline "
    "again, in a new batch."
)
is_b = pl.col("is_b")


class _Pair(NamedTuple):
    """Both sides with one user."""

    key: Row
    episodes: pl.DataFrame
    a: Outcomes
    b: Outcomes
    found: AgentDifference | None
    # The most that B may have lost on each task that a side has no score on, and not by chance.
    missing: Array
    # Tasks that a run which was cut short has not come to.
    unreached: int


def compare(stored: Stored, a: Side, b: Side, asked: Question, study: Study) -> Comparison:
    """Raises NothingToCompare, so that no caller can take that for a pass."""
    margin, (first, second, twice) = asked.margin or study.analysis.margin, sides_of(stored, a, b, asked, study)
    sides = with_unchanged(first, stored, second).with_columns(is_b=False), second.with_columns(is_b=True)
    both = numbered(on_shared_versions(pl.concat(sides)))
    pairs = [_pair(key, part, first, stored) for key, part in each(both, "benchmark", "user_kind", "simulator")]
    caveats = [line for one in pairs for line in caveats_of(one.key, one.episodes, bool(one.found), stored.quality)]
    p_values = holm([one.found.p_value if one.found else None for one in pairs])
    like_these = holm([one.found.on_tasks_like_these().p_value if one.found else None for one in pairs])
    tested = zip(pairs, p_values, like_these, strict=True)
    users = [_with_user(one, one.found, p, wider, margin, stored) for one, p, wider in tested if one.found]
    if not users:
        why = "they are the same episodes" if twice and both.is_empty() else "no user met both on 2 or more tasks"
        is_apart = all(side["simulator"].count() for side in sides) and all(
            one.episodes["is_b"].n_unique() == 1 for one in pairs
        )
        way_out = _APART if is_apart else _WAY_OUT
        raise NothingToCompare(" ".join([f"nothing to compare for {a} and {b}: {why}.", *caveats, way_out]))
    unscored, unmet = list(_unscored(pairs, study.to_run())), must_pass(second, stored.must_pass)
    # People are too few to show a margin, and no run can add any. They can fail the gate, and else simulators decide.
    deciding = [one for one in users if one.simulator] or users
    outcome, cause = _gate(users, deciding, unscored, unmet)
    verdict = _together({one.verdict for one in users})
    caveats += [_CHANGED.format(one.user) for one in users if one.undecided_because == "changed_simulator"]
    return Comparison(
        a=str(a),
        b=str(b),
        verdict="undecided" if verdict in ("better", "same") and any(one.b_errors for one in unscored) else verdict,
        gate=outcome,
        undecided_because=cause,
        margin=margin,
        supported_margin=max(one.supported_margin for one in deciding),
        simulators_agree=_agree(users),
        users=users,
        unscored=unscored,
        must_pass=unmet,
        caveats=caveats,
        is_synthetic=bool(both["is_synthetic"].any()),
        is_sequential=any(one.found and len(one.found.looks.sizes) > 1 for one in pairs),
    )


def sides_of(stored: Stored, a: Side, b: Side, asked: Question, study: Study) -> tuple[pl.DataFrame, pl.DataFrame, int]:
    """Each one's episodes, and how many were left out for being both's."""
    narrowed = {name: value for name in ("benchmark", "simulator") if (value := getattr(asked, name))}
    first = episodes_of(a, stored.episodes).filter(True, **narrowed)
    second = (episodes_of(b, stored.episodes) if study.batches else newest_of(b, stored)).filter(True, **narrowed)
    # People belong to every batch that the marts use, so both sides can hold the very same episodes.
    twice = first.join(second, on="episode_id", how="semi").select("episode_id")
    return first.join(twice, on="episode_id", how="anti"), second.join(twice, on="episode_id", how="anti"), twice.height


def _pair(key: Row, episodes: pl.DataFrame, unpooled: pl.DataFrame, stored: Stored) -> _Pair:
    of_series = stored.batches.filter(benchmark=key["benchmark"], simulator=key["simulator"] or "").sort("sequence")

    def batches_of(side: pl.DataFrame) -> pl.DataFrame:
        names = [*SERIES, "batch"]
        return of_series.join(side.select(names).unique(), on=names, how="semi", maintain_order="left")

    old, new = episodes.filter(~is_b), episodes.filter(is_b)
    a, b = outcomes_of(old.filter(was_tried), batches_of(old)["batch"].to_list()), outcomes_of(new.filter(was_tried))
    played = batches_of(new), batches_of(anchor := unpooled.filter(pl.col("simulator").eq_missing(key["simulator"])))
    drift = None
    if batches_of(old).height == 1 and (own := of_series.filter(agent=old["agent"][0])).height > 2:
        theirs = stored.episodes.filter(was_tried, agent=old["agent"][0], **key)
        drift = drift_around(numbered(theirs), own, old["batch"][0])
    to_come = unreached(*played)
    due = {*new["task_id"], *anchor.filter(benchmark=key["benchmark"])["task_id"]} - to_come
    if set(new["suite_version"]) - set(old["suite_version"]):
        # The baseline could not have played a task that was added or edited after it.
        due &= set(old.filter(~pl.col("task_differs"))["task_id"])
    found = agent_difference(b, a, looks_of(*played), len(to_come), drift)
    return _Pair(key, episodes, a, b, found, _missing(episodes, a, b, due), len(to_come))


def _missing(episodes: pl.DataFrame, a: Outcomes, b: Outcomes, due: set[str]) -> Array:
    """A task that B has only errors on is not among them: the readings of its errors cover it."""
    # A task that no side has the pack's version of is not the benchmark's.
    tasks = episodes.filter(pl.col("task_id").is_in(list(due - {""})), ~pl.col("task_differs"))["task"].unique()
    slots = int(episodes["task"].to_numpy().max()) + 1
    old, new = a.rates(slots)[tasks], b.with_errors_failed().rates(slots)[tasks]
    return np.asarray((np.nan_to_num(old, nan=1) - np.nan_to_num(new, nan=0))[np.isnan(old - new)])


def _with_user(
    pair: _Pair,
    found: AgentDifference,
    p_value: float | None,
    p_like_these: float | None,
    margin: float,
    stored: Stored,
) -> WithUser:
    scored, verdict, episodes = found.scored, found.verdict(margin, p_value), pair.episodes.filter(was_tried)
    outcome, supported, cause = gate(found, verdict, margin, pair.missing)
    if are_other_simulators(*(user_versions(episodes.filter(side)) for side in (is_b, ~is_b))):
        verdict, outcome, cause = "undecided", "undecided", "changed_simulator"
    elif cause == "too_little_data" and pair.unreached:
        cause = "missing_tasks"
    a, b = (usage(episodes.filter(side), stored.cost) for side in (~is_b, is_b))
    size = int(scored.ours.episodes.sum() + scored.theirs.episodes.sum())
    more = dollars = None
    if verdict == "undecided" and cause in (None, "too_little_data"):
        times, new = found.times_the_data(margin), int(scored.ours.episodes.sum())
        more = (times - 1) * new + max(0, times * new - (size - new))
        dollars = (each_one := cost_of(episodes, stored.cost)) and more * each_one
    fixed, broken = moved_tasks(pair.b, pair.a)
    return WithUser(
        **pair.key,
        **_estimate(found, p_value),
        tasks=len(scored.tasks),
        episodes=size,
        a_success_rate=float(scored.theirs.rate.mean()),
        b_success_rate=float(scored.ours.rate.mean()),
        a_errors=a.errors,
        b_errors=b.errors,
        difference=scored.on_these.value,
        difference_with_errors=found.with_errors_failed.on_these.value,
        like_these=Estimate(**_estimate(found.on_tasks_like_these(), p_like_these)),
        verdict=verdict,
        gate=outcome,
        supported_margin=supported,
        undecided_because=cause,
        missing_tasks=len(pair.missing) + pair.unreached,
        episodes_needed=more,
        cost_to_settle=dollars,
        trials_repeat=bool(2 * scored.ours.worth.sum() <= scored.ours.episodes.sum()),
        a=a,
        b=b,
        fixed=moved(episodes, fixed, rose=True),
        broken=moved(episodes, broken, rose=False),
    )


def _estimate(found: AgentDifference, corrected: float | None) -> Row:
    _, low, high = found.estimate()
    return {"ci_low": low, "ci_high": high, "p_value": corrected, "p_value_raw": found.p_value}


def _unscored(pairs: list[_Pair], study: Study) -> Iterator[Unscored]:
    """B need not have met a simulator, or a benchmark, that the study no longer runs."""
    for key, episodes, a, b, found, *_ in pairs:
        is_run = key["simulator"] in study.simulators_to_run() and key["benchmark"] in study.benchmark
        is_due = is_run or not study.simulators or episodes["is_b"].any()
        if key["simulator"] and not found and not episodes["is_b"].all() and is_due:
            yield Unscored(key["benchmark"], key["simulator"], int(a.erred.sum()), int(b.erred.sum()))


def _gate(
    users: list[WithUser], deciding: list[WithUser], unscored: list[Unscored], unmet: list[MustPass]
) -> tuple[Outcome, Cause | None]:
    problems = {task.problem for task in unmet}
    if "failed" in problems or any(one.gate == "fail" for one in users):
        return "fail", None
    causes = {one.undecided_because for one in deciding}
    causes |= {"errors" if one.a_errors or one.b_errors else "missing_tasks" for one in unscored}
    causes |= {"errors" if problem == "erred" else "missing_tasks" for problem in problems}
    cause = gravest(causes)
    return "undecided" if cause else "pass", cause


def _together(verdicts: set[Verdict]) -> Verdict:
    if {"better", "worse"} <= verdicts:
        return "mixed"
    ranked: tuple[Verdict, ...] = "worse", "better", "undecided", "same"
    return next(one for one in ranked if one in verdicts)


def _agree(users: list[WithUser]) -> bool | None:
    signs: dict[str, list[float]] = {}
    for one in users:
        if one.simulator:
            signs.setdefault(one.benchmark, []).append(round(one.difference, 9))
    several = [differences for differences in signs.values() if len(differences) > 1]
    return all(min(differences) >= 0 or max(differences) <= 0 for differences in several) if several else None
