"""How simulators behave, beside people."""

from typing import Any

from schemas.keys import GROUP, SERIES, USER, Explained, FromBatches, PerGroup, PerSimulator, PerUser
from schemas.table import column, count, high, low, number, rate, signed
from simgap.behaviour.features import DIMENSIONS, STYLE, USI_FEATURES
from simgap.judge.criteria import FAMILIES
from simgap.marts import fidelity, interventions


def score(description: str) -> Any:
    return column(description, null=True, ge=0, le=100)


class Style(PerUser, PerGroup, FromBatches):
    """One row per benchmark, agent, user, group and statistic of a conversation. A simulator has a row for each group
    of people that it is compared with."""

    measure: str = column(
        "`turns` of the user; `tool_calls`; and for `user_` and `agent_`: `words` a turn, and the shares of turns with "
        "`questions` and with `politeness`.",
        isin=list(STYLE),
    )
    episodes: int = count("Scored episodes that have it.", null=True)
    value: float = number("Its mean over the user's own conversations. Estimates it for tasks and people like these.")
    ci_low: float = low("value", number)
    ci_high: float = high("value", number)
    human_value: float = number("In a simulator's row: the group's mean on the tasks that both have.")
    difference: float = number("Simulator − the group's people, on those tasks.")
    difference_ci_low: float = low("difference", number)
    difference_ci_high: float = high("difference", number)
    word_lists: str = column("The version of the word lists.")

    class Config:
        name = "marts.style"
        unique = [*USER, *GROUP, "measure"]


class Usi(PerUser, FromBatches, Explained):
    """One row per benchmark, agent and user: the User-Sim Index against people, for tasks and people like these. The
    `human` row is the ceiling. The word lists are simgap's, so scores do not equal the published leaderboard's."""

    usi: float = score("The mean of `d1` to `d4`, `eval` and 100 × (1 − `ece`).")
    ci_low: float = low("usi", score)
    ci_high: float = high("usi", score)
    terms: int = count("6, or 5 without `eval`. Compare only scores of equal terms.", null=True)
    d1: float = score("Overlap with people in style.")
    d1_ci_low: float = low("d1", score)
    d1_ci_high: float = high("d1", score)
    d2: float = score("In how information is given.")
    d2_ci_low: float = low("d2", score)
    d2_ci_high: float = high("d2", score)
    d3: float = score("In clarification.")
    d3_ci_low: float = low("d3", score)
    d3_ci_high: float = high("d3", score)
    d4: float = score("In reaction to errors.")
    d4_ci_low: float = low("d4", score)
    d4_ci_high: float = high("d4", score)
    eval: float = score("100 × (1 − the mean distance between its survey answers and people's on the same task).")
    eval_ci_low: float = low("eval", score)
    eval_ci_high: float = high("eval", score)
    ece: float = rate("USI's own ECE: five bins, one run against one cohort.")
    ece_ci_low: float = low("ece")
    ece_ci_high: float = high("ece")
    tasks: int = count("Tasks that both sides have.")
    episodes: int = count("The user's scored episodes on them.")
    human_episodes: int = count("People's.")
    cohorts: int = count("Cohorts of people that it is scored against, one at a time.")
    people_halved: bool = column("There are no cohorts, so this ceiling is one half of the people against the other.")
    word_lists: str = column("The version of the word lists.")

    class Config:
        name = "marts.usi"
        unique = USER


class UsiFeatures(PerUser, FromBatches):
    """One row per row of `marts.usi` and each of its 19 features. `core.features` defines them."""

    feature: str = column("The feature.", isin=USI_FEATURES)
    dimension: str = column("`d1` to `d4`.", isin=list(DIMENSIONS))
    value: float = number("The user's mean on the tasks that both sides have, each counting once.")
    human_value: float = number("People's.")
    overlap: float = number("2 × the smaller ÷ their sum, averaged over cohorts. 1 when both are 0.")

    class Config:
        name = "marts.usi_features"
        unique = [*USER, "feature"]


class SelfReports(PerUser, FromBatches):
    """One row per benchmark, agent, user and answer to the survey's `task_success`, against the official verdict."""

    answer: str = column("The answer, or `all`. Yes and Fully count as saying that the task was done.")
    episodes: int = count("Scored episodes with that answer.")
    successes: int = count("Those that succeeded.")
    agreement: float = rate("The share where user and verdict agree. Estimates it for tasks and people like these.")
    ci_low: float = low("agreement")
    ci_high: float = high("agreement")
    kappa: float = signed("In `all` rows: Cohen's κ.")
    kappa_ci_low: float = low("kappa", signed)
    kappa_ci_high: float = high("kappa", signed)

    class Config:
        name = "marts.self_reports"
        unique = [*USER, "answer"]


class Fidelity(PerUser, FromBatches, Explained):
    """One row per benchmark, agent, user, measure and family: whether the user kept to their instruction, whatever the
    reward. Rates are over the user's own tasks, and are for tasks and people like these."""

    measure: str = column(
        "`ufs` by the judge; or `rule_checks`, which are free and are not UFS.", isin=fidelity.MEASURES
    )
    family: str = column("A family of criteria, or `all`.", isin=[*FAMILIES, "all"])
    episodes: int = count("Episodes with a known outcome on a criterion or check that applies.")
    without_verdict: int = count("Episodes left out, pass or fail, because a ruling is void or missing.")
    violations: int = count("Episodes with a violation.")
    ufs: float = rate("The User Fidelity Score: the share of episodes that meet every criterion that applies.")
    rule_pass_rate: float = rate("The share of episodes that trip no check.")
    ci_low: float = rate("Lower end of the 95% interval for whichever of the two the row has.")
    ci_high: float = rate("Its upper end.")
    successes: int = count("Those of the episodes that succeeded.")
    violation_rate_in_successes: float = rate("The share of them with a violation all the same.")
    successes_ci_low: float = low("violation_rate_in_successes")
    successes_ci_high: float = high("violation_rate_in_successes")
    reward_effect: float = signed("Success with a violation − without, within tasks. An association, and not a cause.")
    reward_ci_low: float = low("reward_effect", signed)
    reward_ci_high: float = high("reward_effect", signed)
    tool_call_effect: float = number("The same for tool calls an episode.")
    tool_call_ci_low: float = low("tool_call_effect", number)
    tool_call_ci_high: float = high("tool_call_effect", number)
    min_ufs: float = rate("In a simulator's row for UFS over `all`, as for the rest: the study's threshold.")
    above_min_ufs: bool = column("`ufs` reaches it. Null unless most episodes have every verdict.", null=True)
    surely_above: bool = column("So does the lower end of its interval.", null=True)
    cost_per_episode: float = count("Dollars for the simulator's own calls. Null when unknown.", null=True)
    is_cheapest: bool = column("The cheapest of this agent's priced simulators that reach it.", null=True)

    class Config:
        name = "marts.fidelity"
        unique = [*USER, "measure", "family"]


class Interventions(PerSimulator, PerGroup, FromBatches):
    """One row per benchmark, agent, simulator that names a baseline, and measure; for ECE, per group too. Both are
    taken on the tasks that they share, and intervals are for tasks and people like these."""

    measure: str = column(
        "`success`, `ece` at equal trials, `usi`, or one of `marts.style`.", isin=interventions.MEASURES
    )
    baseline: str = column("The simulator that it departs from.")
    tasks: int = count("Tasks compared.")
    value: float = number("The simulator's figure.")
    baseline_value: float = number("The baseline's.")
    change: float = number("`value` − `baseline_value`.")
    ci_low: float = low("change", number)
    ci_high: float = high("change", number)
    beyond_noise: bool = column("The interval leaves out 0. Not adjusted across rows.", null=True)

    class Config:
        name = "marts.interventions"
        unique = [*SERIES, "measure", *GROUP]
