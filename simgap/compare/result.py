"""B minus A under each user that both met, and the answer that those give together."""

from collections.abc import Iterator, Mapping
from typing import Literal

import polars as pl
from msgspec import Struct

from simgap.compare.sides import NothingToCompare, Question, Side, Stored, episodes_of
from simgap.findings.sentences import UNRELIABLE
from simgap.marts.agent_pairs import MOVED, figures, outcomes_of
from simgap.stats.agent_difference import AgentDifference, agent_difference, times_the_data
from simgap.stats.holm import holm
from simgap.stats.intervals import ALPHA
from simgap.warehouse.frames import Row, each, is_scored

Verdict = Literal["better", "worse", "same", "mixed", "undecided"]
# By benchmark and simulator: the level of its interval, where a run may have stopped early.
Levels = Mapping[tuple[str, str | None], float]


class MovedTask(Struct):
    task_id: str
    a_success_rate: float
    b_success_rate: float
    # One of each that went the way of the change.
    a_episode_id: str
    b_episode_id: str


class WithUser(Struct, kw_only=True):
    benchmark: str
    user_kind: str
    simulator: str | None
    tasks: int
    episodes: int
    a_success_rate: float
    b_success_rate: float
    # B − A.
    difference: float
    ci_low: float
    ci_high: float
    p_value: float
    # After Holm's correction over the users.
    verdict: Verdict = "undecided"
    # If undecided: about how many more episodes would settle it, and their dollars.
    episodes_needed: int | None = None
    cost_to_settle: float | None = None
    fixed: list[MovedTask]
    broken: list[MovedTask]

    @property
    def user(self) -> str:
        return self.simulator or "people"


class Comparison(Struct, kw_only=True):
    a: str
    b: str
    verdict: Verdict
    # No two simulators' differences have opposite signs. None with fewer than two.
    simulators_agree: bool | None
    margin: float
    users: list[WithUser]
    caveats: list[str]
    is_synthetic: bool
    # Only for a comparison that ran episodes.
    stopped_because: str | None = None
    episodes_run: int | None = None
    episodes_saved: int | None = None
    cost: float | None = None

    @property
    def settled(self) -> set[tuple[str, str | None]]:
        """The benchmarks and users that have an answer."""
        return {(one.benchmark, one.simulator) for one in self.users if one.verdict != "undecided"}

    @property
    def is_worse(self) -> bool:
        return any(one.verdict == "worse" for one in self.users)


def compare(
    stored: Stored, a: Side, b: Side, asked: Question, margin: float, levels: Levels | None = None
) -> Comparison:
    """Raises NothingToCompare, so that no caller can take that for a pass."""
    narrowed = {name: value for name in ("benchmark", "simulator") if (value := getattr(asked, name))}
    first, second = (episodes_of(side, stored.episodes).filter(True, **narrowed) for side in (a, b))
    # People belong to every batch that the marts use, so both sides can hold the very same episodes.
    twice = first.join(second, on="episode_id", how="semi").select("episode_id")
    both = pl.concat([first.with_columns(is_b=False), second.with_columns(is_b=True)]).join(
        twice, on="episode_id", how="anti"
    )
    both = both.with_columns(
        task=pl.col("task_id").rank("dense").cast(pl.Int64),
        person=pl.coalesce("participant_id", "episode_id").rank("dense").cast(pl.Int64),
    )
    users, caveats = [], list[str]()
    for key, episodes in each(both, "benchmark", "user_kind", "simulator"):
        usable = episodes.filter(is_scored, ~pl.col("task_differs"))
        ours, theirs = usable.filter("is_b"), usable.filter(~pl.col("is_b"))
        found = agent_difference(outcomes_of(ours), outcomes_of(theirs)) if ours.height and theirs.height else None
        alpha = (levels or {}).get((key["benchmark"], key["simulator"]), ALPHA)
        if found:
            users.append(_with_user(key, found, usable, alpha, margin, stored.cost))
        caveats += _caveats(key, episodes, found, stored, is_planned=levels is not None)
    if not users:
        why = (
            "they are the same episodes" if twice.height and both.is_empty() else "no user met both on 2 or more tasks"
        )
        raise NothingToCompare(" ".join([f"nothing to compare for {a} and {b}: {why}.", *caveats, _WAY_OUT]))
    for one, p_value in zip(users, holm([one.p_value for one in users]), strict=True):
        if p_value is not None and p_value < ALPHA:
            one.verdict = "better" if one.difference > 0 else "worse"
        elif max(-one.ci_low, one.ci_high) <= margin:
            one.verdict = "same"
        if one.verdict != "undecided":
            one.episodes_needed = one.cost_to_settle = None
    return Comparison(
        a=str(a),
        b=str(b),
        verdict=_together({one.verdict for one in users}),
        simulators_agree=_agree(users),
        margin=margin,
        users=users,
        caveats=caveats,
        is_synthetic=bool(both["is_synthetic"].any()),
    )


_WAY_OUT = "`simgap status` shows what each has, and --run simulates what is missing."


def _with_user(
    key: Row, found: AgentDifference, episodes: pl.DataFrame, alpha: float, margin: float, cost: pl.DataFrame
) -> WithUser:
    row, episodes = figures(found), episodes.filter(pl.col("task").is_in(found.tasks.tolist()))
    _, low, high = found.difference.estimate(ALPHA / alpha)
    more = (times_the_data(found.difference, margin) - 1) * episodes.height
    spent = cost.join(episodes, on=["benchmark", "agent", "simulator", "batch"], how="semi").drop_nulls("episodes")
    is_priced = not spent.is_empty() and not spent["cost"].null_count()
    moved = _moved_tasks(episodes)
    return WithUser(
        **key,
        **{name: row[name] for name in ("tasks", "difference")},
        episodes=episodes.height,
        a_success_rate=row["other_success_rate"],
        b_success_rate=row["success_rate"],
        ci_low=low or 0.0,
        ci_high=high or 0.0,
        p_value=min(1.0, row["p_value"] * (ALPHA / alpha)),
        episodes_needed=more,
        cost_to_settle=more * float(spent["cost"].sum()) / episodes.height if is_priced else None,
        fixed=[task for task in moved if task.b_success_rate > task.a_success_rate],
        broken=[task for task in moved if task.b_success_rate < task.a_success_rate],
    )


def _moved_tasks(episodes: pl.DataFrame) -> list[MovedTask]:
    """The widest change first."""
    success, is_b, episode = pl.col("success"), pl.col("is_b"), pl.col("episode_id")
    a_rate, b_rate = success.filter(~is_b).mean(), success.filter(is_b).mean()
    rose, size = b_rate > a_rate, (pl.col("b_success_rate") - pl.col("a_success_rate")).abs().round(9)
    tasks = episodes.group_by("task_id").agg(
        a_success_rate=a_rate,
        b_success_rate=b_rate,
        a_episode_id=episode.filter(~is_b, success != rose).min(),
        b_episode_id=episode.filter(is_b, success == rose).min(),
    )
    ranked = tasks.filter(size >= MOVED).sort(-size, pl.col("task_id").str.len_chars(), "task_id")
    return [MovedTask(**row) for row in ranked.to_dicts()]


def _caveats(
    key: Row, episodes: pl.DataFrame, found: AgentDifference | None, stored: Stored, is_planned: bool
) -> Iterator[str]:
    user = f"With {key['simulator'] or 'people'} on {key['benchmark']}"
    if episodes["is_b"].n_unique() < 2:
        yield f"{user}, only {'B' if episodes['is_b'][0] else 'A'} has episodes."
        return
    tasks = episodes["task"].n_unique()
    sides = episodes.filter(is_scored, ~pl.col("task_differs")).group_by("task").agg(pl.col("is_b").n_unique())
    if left := tasks - sides.filter(is_b=2).height:
        kinds = {
            "ended in an error": pl.col("status") == "error",
            "were abandoned": pl.col("status") == "abandoned",
            "have another version of their task": pl.col("task_differs"),
        }
        counts = [f"{count:,} {what}" for what, kind in kinds.items() if (count := episodes.filter(kind).height)]
        why = f" Of the episodes, {', '.join(counts)}." if counts else ""
        yield f"{user}, a side has no score on {left:,} of {tasks:,} tasks, which are left out.{why}"
    if found is None and left < tasks:
        yield f"{user}, there is no figure: that takes 2 tasks that both sides did, and among people, 2 people."
    if episodes["reward_trusted"].any():
        yield f"{user}, the figures rest on recorded rewards, which no replay has checked."
    series = ["benchmark", "agent", "simulator"]
    if (
        not is_planned
        and stored.batches.filter(pl.col("coverage") < 1).join(episodes, on=[*series, "batch"], how="semi").height
    ):
        yield f"{user}, a batch is incomplete. If it was stopped for its result, only --run gives a valid interval."
    doubts = stored.quality.join(episodes.filter("in_marts"), on=series, how="semi", nulls_equal=True)
    for doubt in doubts.filter(pl.col("check_name").is_in(list(UNRELIABLE))).to_dicts():
        yield f"{user}, do not rely on the figures of {doubt['agent']}: {doubt['detail']}."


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
