from collections.abc import Iterator

import polars as pl

from simgap.episode import CHECKS, INTERRUPTED
from simgap.episode.frames import USER, Row, each, is_scored
from simgap.warehouse.keys import FromBatches, PerUser
from simgap.warehouse.marts.common import WHO, provenance, rate_of, spread
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import count, high, low, rate

# The endings that τ² calls `infrastructure_error`: a failed API call, an empty message, or arguments that are not JSON.
# A recorded error that gives no cause is taken for one.
_INFRASTRUCTURE = "(infrastructure_error|provider_error|request_refused|no_reply|invalid_arguments|recorded_error)$"
# These ended our run, and not the episode: upstream would have no record of them.
_NEVER_COUNTED = ["model_unusable", INTERRUPTED]
_COLUMNS = (
    "task_id", "status", "reason", "success", "state_match", "lenient_success", "passes_idle", "unjudged", "ungraded",
)  # fmt: skip


class Success(PerUser, FromBatches, name="marts.success", grain=USER):
    """One row per benchmark, agent and user. Each row is over its own tasks: to compare people with a
    simulator, use `marts.calibration`, which keeps to the tasks that both have."""

    episodes: int = count("Scored episodes.")
    successes: int = count("Scored episodes that succeeded.")
    tasks: int = count("Tasks with a scored episode.")
    participants: int = count("People with an id and a scored episode.", null=True)
    errors: int = count("Episodes with status `error`, which are not in the rate.")
    abandoned: int = count("Episodes that a person left, which are not in the rate.")
    unjudged: int = count("Episodes of tasks whose assertions lack a verdict, which are not in the rate.")
    ungraded: int = count("Chats with no task or no reward, which are not in the rate.")
    without_task: int = count("Those of them that have no task. The rest have no reward.")
    success_rate: float = rate("Successes ÷ episodes. Estimates success on tasks, and with people, like these.")
    ci_low: float = low("success_rate")
    ci_high: float = high("success_rate")
    upstream_success_rate: float = rate(
        "Success as the benchmark's own harness counts it, to set beside published scores. Under tau1 rules an error "
        "is a failure; under tau2 rules infrastructure errors are left out, and others are failures. Null for people."
    )
    lenient_success_rate: float = rate("The same, forgiving list order and 250 against 250.0.")
    lenient_ci_low: float = low("lenient_success_rate")
    lenient_ci_high: float = high("lenient_success_rate")
    nontrivial_episodes: int = count("Scored episodes of the pack's tasks that an agent fails by doing nothing.")
    nontrivial_success_rate: float = rate("Their success. Estimates it on tasks, and with people, like these.")
    nontrivial_ci_low: float = low("nontrivial_success_rate")
    nontrivial_ci_high: float = high("nontrivial_success_rate")
    database_episodes: int = count(
        "Replayed episodes, unjudged ones included, but not of tasks that only have checks or a goal."
    )
    database_success_rate: float = rate("The share of them that finished with the right database, on tasks like these.")
    database_ci_low: float = low("database_success_rate")
    database_ci_high: float = high("database_success_rate")


@mart(Success, from_outcomes=True)
def rows(current: pl.DataFrame, tasks: pl.DataFrame) -> Iterator[Row]:
    tau2 = set(tasks.filter(rules="tau2")["benchmark"])
    unchecked = tasks.filter(
        ~pl.col("reward_basis").list.contains("DB"),
        pl.col("reward_basis").list.contains(CHECKS) | pl.col("chat_episode_id").is_not_null(),
    )
    for user, episodes in each(current.select(*WHO, *_COLUMNS), *USER):
        scored = episodes.filter(is_scored)
        replayed, lenient = (episodes.drop_nulls(name) for name in ("state_match", "lenient_success"))
        replayed = replayed.filter(
            ~pl.col("task_id").is_in(unchecked.filter(benchmark=user["benchmark"])["task_id"].implode())
        )
        right_database = replayed["state_match"] & (replayed["status"] == "finished")
        nontrivial = scored.filter(~pl.col("passes_idle"))
        yield {
            **user,
            **provenance(episodes),
            **spread(rate_of(scored, scored["success"]), "success_rate"),
            **spread(rate_of(lenient, lenient["lenient_success"]), "lenient_success_rate", "lenient_"),
            **spread(rate_of(replayed, right_database), "database_success_rate", "database_"),
            **spread(rate_of(nontrivial, nontrivial["success"]), "nontrivial_success_rate", "nontrivial_"),
            "upstream_success_rate": _upstream_rate(episodes, user["benchmark"] in tau2) if user["simulator"] else None,
            "nontrivial_episodes": nontrivial.height,
            "database_episodes": replayed.height,
            "unjudged": episodes["unjudged"].sum(),
            "ungraded": episodes["ungraded"].sum(),
            "without_task": episodes.filter("ungraded", task_id="").height,
            "episodes": scored.height,
            "successes": scored["success"].sum(),
            "tasks": scored["task_id"].n_unique(),
            "participants": scored["participant_id"].drop_nulls().n_unique() or None,
            "errors": (episodes["status"] == "error").sum(),
            "abandoned": (episodes["status"] == "abandoned").sum(),
        }


def _upstream_rate(episodes: pl.DataFrame, tau2: bool) -> float | None:
    reason = pl.col("reason")
    left_out = reason.str.contains(_INFRASTRUCTURE) if tau2 else reason == "infrastructure_error"
    # A task that lacks verdicts is left out whole, or only its errors would count.
    failed = (pl.col("status") == "error") & ~pl.col("unjudged").any().over("task_id")
    counted = episodes.filter(is_scored | failed, ~left_out, ~reason.is_in(_NEVER_COUNTED))["success"]
    return int(counted.sum()) / counted.len() if counted.count() else None
