"""For whom an agent does worse."""

from schemas.keys import GROUP, PerAgent, PerGroup, Trusting
from schemas.table import Table, column, count, high, label, low, number, rate, signed
from simgap.marts import disparity_tests, personas


class Tested(Table):
    reference_group: str = label("The group that the others are compared with: the study's choice, or the largest.")
    p_value: float = rate("`p_value_raw` after Holm's correction over this agent's rows.")
    p_value_study: float = rate("The same over every agent's rows. Summaries report a disparity by this one.")


class Disparities(PerAgent, PerGroup, Trusting, Tested):
    """One row per benchmark, agent and group of people. Each group's ECE is in `marts.calibration`."""

    participants: int = count("People in the group with a scored episode.")
    episodes: int = count("Their scored episodes.")
    tasks: int = count("Tasks among those episodes.")
    success_rate: float = rate("The group's success. Estimates it on tasks, and for people, like these.")
    ci_low: float = low("success_rate")
    ci_high: float = high("success_rate")
    gap: float = signed("Group − reference success, for people like these on exactly the tasks that both did.")
    gap_ci_low: float = low("gap", signed)
    gap_ci_high: float = high("gap", signed)
    adjusted_gap: float = signed("The gap taken within each task or level, so that the mix of tasks does not count.")
    adjusted_ci_low: float = low("adjusted_gap", signed)
    adjusted_ci_high: float = high("adjusted_gap", signed)
    adjusted_for: str = label("`task`; or `level`, where the groups mostly did different tasks.", ["task", "level"])
    p_value_raw: float = rate("For the hypothesis that `adjusted_gap` is 0, clustered by participant.")
    best_minus_worst: float = rate("The range of `success_rate` over the attribute. Noise alone makes it positive.")

    class Config:
        name = "marts.disparities"
        unique = ["benchmark", "agent", *GROUP]


class DisparityTests(PerAgent, PerGroup, Trusting, Tested):
    """One row per test by a binomial GEE, clustered by participant: a group against its reference, overall or within
    a stratum, or a crossing's interaction. For people like these on exactly these tasks."""

    kind: str = column("`overall`, `stratum` or `interaction`.", isin=disparity_tests.KINDS)
    stratum_attribute: str = column("The second attribute of a crossing, or `all`.")
    stratum: str = column("Its value, or `all`.")
    adjusted_for: str = label("The covariates in the model.")
    levels_from: str = column("Whose success on a task sets its level.")
    participants: int = count("People in the fit.", null=True)
    episodes: int = count("Episodes in the fit. A level or covariate value of one outcome drops out.", null=True)
    beta: float = number("Log odds of success, group against reference. Null for an interaction.")
    ci_low: float = low("beta", number)
    ci_high: float = high("beta", number)
    standard_error: float = number("Of `beta`, with Mancl and DeRouen's correction.")
    odds_ratio: float = number("exp(`beta`).")
    p_value_raw: float = rate("For the hypothesis that `beta` is 0, or that it is the same in every stratum.")

    class Config:
        name = "marts.disparity_tests"
        unique = ["benchmark", "agent", "kind", *GROUP, "stratum_attribute", "stratum"]


class PersonaDisparities(PerAgent, PerGroup, Trusting):
    """One row per benchmark, agent, family of persona simulators and group that one of them plays. Gaps are taken
    within each task, for tasks and people like these."""

    family: str = column("The simulators' `baseline`, or else their model.")
    reference_group: str = label("The group that this one is compared with.")
    simulators: str = column("The simulators that play the group, then those that play the reference.")
    human_episodes: int = count("Both groups' scored episodes on the tasks that all four sides have.", null=True)
    simulated_episodes: int = count("The simulators' episodes on them.", null=True)
    tasks: int = count("Those tasks.", null=True)
    participants: int = count("People among them.", null=True)
    human_gap: float = signed("Group − reference success, for people.")
    human_ci_low: float = low("human_gap", signed)
    human_ci_high: float = high("human_gap", signed)
    simulated_gap: float = signed("The same for their personas.")
    simulated_ci_low: float = low("simulated_gap", signed)
    simulated_ci_high: float = high("simulated_gap", signed)
    difference: float = signed("`simulated_gap` − `human_gap`.")
    ci_low: float = low("difference", signed)
    ci_high: float = high("difference", signed)
    p_value_raw: float = rate("For the hypothesis that `difference` is 0.")
    p_value: float = rate("`p_value_raw` after Holm's correction over this family's rows for this agent.")
    verdict: str = label(
        "`matches` within the study's margin, `differs` beyond noise, or `undecided`.", personas.VERDICTS
    )

    class Config:
        name = "marts.persona_disparities"
        unique = ["benchmark", "agent", "family", *GROUP]
