"""How often an agent succeeds."""

from schemas.keys import SERIES, USER, FromBatches, PerSimulator, PerUser
from schemas.table import column, count, high, low, rate


class Success(PerUser, FromBatches):
    """One row per benchmark, agent and user. Each row is over its own tasks: to compare people with a
    simulator, use `marts.calibration`, which keeps to the tasks that both have."""

    episodes: int = count("Scored episodes.")
    successes: int = count("Scored episodes that succeeded.")
    tasks: int = count("Tasks with a scored episode.")
    participants: int = count("People with an id and a scored episode.", null=True)
    errors: int = count("Episodes with status `error`, which are not in the rate.")
    abandoned: int = count("Episodes that a person left, which are not in the rate.")
    unjudged: int = count("Episodes of tasks whose assertions lack a verdict, which are not in the rate.")
    success_rate: float = rate("Successes ÷ episodes. Estimates success on tasks, and with people, like these.")
    ci_low: float = low("success_rate")
    ci_high: float = high("success_rate")
    lenient_success_rate: float = rate("The same, forgiving list order and 250 against 250.0.")
    lenient_ci_low: float = low("lenient_success_rate")
    lenient_ci_high: float = high("lenient_success_rate")
    nontrivial_episodes: int = count("Scored episodes of the pack's tasks that an agent fails by doing nothing.")
    nontrivial_success_rate: float = rate("Their success. Estimates it on tasks, and with people, like these.")
    nontrivial_ci_low: float = low("nontrivial_success_rate")
    nontrivial_ci_high: float = high("nontrivial_success_rate")
    database_episodes: int = count("Replayed episodes, the unjudged ones included.")
    database_success_rate: float = rate("The share of them that finished with the right database, on tasks like these.")
    database_ci_low: float = low("database_success_rate")
    database_ci_high: float = high("database_success_rate")

    class Config:
        name = "marts.success"
        unique = USER


class PassHatK(PerSimulator, FromBatches):
    """One row per benchmark, agent, simulator and k, up to 16."""

    k: int = count("Tries at a task.")
    tasks: int = count("Tasks with at least k scored episodes.")
    tasks_left_out: int = count("Tasks with fewer. Where this is above 0, rows cover different tasks.")
    pass_hat_k: float = rate("The chance that k tries at a task like these all succeed.")
    ci_low: float = low("pass_hat_k")
    ci_high: float = high("pass_hat_k")

    class Config:
        name = "marts.pass_hat_k"
        unique = [*SERIES, "k"]


class Difficulty(PerSimulator, FromBatches):
    """One row per benchmark, agent, simulator and task."""

    task_id: str = column("The benchmark task's id.")
    episodes: int = count("Scored episodes.")
    successes: int = count("Scored episodes that succeeded.")
    success_rate: float = rate("Successes ÷ episodes. Estimates success on exactly this task.")
    ci_low: float = low("success_rate")
    ci_high: float = high("success_rate")
    level: float = rate("The success rate to the nearest 0.2, halves up. 0 is the hardest.")

    class Config:
        name = "marts.difficulty"
        unique = [*SERIES, "task_id"]
