"""How the study itself is going."""

from schemas.core import PerBatch
from schemas.keys import SERIES, Marked, PerAgent, Trusting
from schemas.table import column, count, high, low, rate, signed


class Cost(PerAgent):
    """One row per benchmark, agent, user, batch and role, for the calls that simgap made. Failed and interrupted
    tries are included: they were paid for."""

    simulator: str = column("The simulator's name. Null for people.", null=True)
    batch: str = column("The batch's name.")
    role: str = column("`agent`, `user` or `judge`.", isin=["agent", "user", "judge"])
    model: str = column("The model or callable that played the role.")
    episodes: int = count("Scored episodes. Null for the judge and for people.", null=True)
    attempts: int = count("Tries at an episode, scored or not. For the judge, questions; for people, their turns.")
    calls: int = count("Calls that were answered.")
    retries: int = count("Calls that failed and were made again.")
    input_tokens: int = count("Tokens read.")
    output_tokens: int = count("Tokens written.")
    cost: float = count("Dollars. Null when any call's price is unknown.", null=True)
    known_cost: float = count("Dollars for the calls whose price is known.")
    unpriced_calls: int = count("Calls whose price is unknown.")
    wasted_cost: float = count("The part of `cost` spent on tries that are not scored, or on void rulings.", null=True)
    cost_per_episode: float = count("`cost` ÷ scored episodes.", null=True)
    mean_latency: float = count("Seconds for an answered call, without waits for limits or retries.", null=True)

    class Config:
        name = "marts.cost"
        unique = [*SERIES, "batch", "role"]


class History(PerBatch, Trusting):
    """One row per benchmark, agent, simulator and batch, for every batch."""

    episodes: int = count("Scored episodes.")
    errors: int = count("Episodes with status `error` or `abandoned`.")
    unjudged: int = count("Episodes of tasks whose assertions lack a verdict.")
    success_rate: float = rate("Successes ÷ episodes. Estimates success on tasks like these.")
    ci_low: float = low("success_rate")
    ci_high: float = high("success_rate")
    baseline_batches: int = count("Earlier batches in the baseline: the last 7 at most.")
    baseline_rate: float = rate("Their success on this batch's tasks.")
    shift: float = signed("This batch's success − `baseline_rate`, on exactly the tasks that both have.")
    p_value: float = rate("For the hypothesis that no task's success rate has changed.")
    shift_flag: bool = column("The shift is at least `min_shift`, and beyond the study's false-alarm rate.")
    low_coverage_flag: bool = column("`coverage` is under `min_coverage`.")
    model_changed_flag: bool = column("A provider returned a model version that the batch before did not have.")
    settings_changed: bool = column("The agent's or simulator's settings differ from the batch before.")
    agent_versions: str = column("The model names that the agent's provider returned.", null=True)
    simulator_versions: str = column("The model names that the simulator's provider returned.", null=True)

    class Config:
        name = "marts.history"
        unique = [*SERIES, "batch"]


class DataQuality(Marked):
    """One row per doubt about the data, and one per check of the gate that this file passed."""

    check_name: str = column("What was checked.")
    severity: str = column(
        "`warning`, `info`, or `gate` for a check that blocks publishing.", isin=["warning", "info", "gate"]
    )
    passed: bool = column("False for every doubt.")
    benchmark: str = column("The pack's name, where the row is about one.", null=True)
    agent: str = column("The agent's name, where the row is about one.", null=True)
    user_kind: str = column("`human` or `simulated`, where the row is about one.", null=True)
    simulator: str = column("The simulator's name, where the row is about one.", null=True)
    affected: int = count("Episodes, people or rows concerned.")
    detail: str = column("The finding, in words.")
    example_episode_id: str = column("One to look at with `simgap show`.", null=True)

    class Config:
        name = "marts.data_quality"
