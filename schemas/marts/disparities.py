"""For whom an agent does worse."""

from schemas.keys import GROUP, PerAgent, PerGroup, Trusting
from schemas.table import column, count, high, low, rate, signed


class Disparities(PerAgent, PerGroup, Trusting):
    """One row per benchmark, agent and group of people. Each group's ECE is in `marts.calibration`."""

    participants: int = count("People in the group with a scored episode.")
    episodes: int = count("Their scored episodes.")
    tasks: int = count("Tasks among those episodes.")
    success_rate: float = rate("The group's success. Estimates it on tasks, and for people, like these.")
    ci_low: float = low("success_rate")
    ci_high: float = high("success_rate")
    reference_group: str = column("The attribute's largest group, which the others are compared with.", null=True)
    gap: float = signed("Group − reference success, for people like these on exactly the tasks that both did.")
    gap_ci_low: float = low("gap", signed)
    gap_ci_high: float = high("gap", signed)
    adjusted_gap: float = signed("The same gap taken within each task, so that the mix of tasks does not count.")
    adjusted_ci_low: float = low("adjusted_gap", signed)
    adjusted_ci_high: float = high("adjusted_gap", signed)
    p_value_raw: float = rate("For the hypothesis that `adjusted_gap` is 0, clustered by participant.")
    p_value: float = rate("`p_value_raw` after Holm's correction over all of this agent's groups.")
    best_minus_worst: float = rate("The range of `success_rate` over the attribute. Noise alone makes it positive.")

    class Config:
        name = "marts.disparities"
        unique = ["benchmark", "agent", *GROUP]
