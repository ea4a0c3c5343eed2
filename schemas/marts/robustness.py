"""How much a result depends on who played the user."""

from schemas.keys import SERIES, Explained, FromBatches, PerBenchmark, PerSimulator, Trusting
from schemas.table import column, count, high, label, low, rate, signed
from simgap.marts.rankings import VERDICTS


class Robustness(PerSimulator, FromBatches, Explained):
    """One row per benchmark, agent and simulator, on the tasks that the agent's simulators share. Each task counts
    once, and intervals are for tasks like these. `marts.rankings` compares the order of agents."""

    simulators: int = count("Simulators compared.", null=True)
    tasks: int = count("Tasks that they all have.", null=True)
    episodes: int = count("This simulator's scored episodes on them.", null=True)
    success_rate: float = rate("The mean over tasks of its success.")
    ci_low: float = low("success_rate")
    ci_high: float = high("success_rate")
    run_sd: float = rate("The SD of success between its passes over the tasks, as papers give after ±.")
    nontrivial_tasks: int = count("Those of the tasks that an agent fails by doing nothing.", null=True)
    nontrivial_success_rate: float = rate("Its success on them.")
    nontrivial_ci_low: float = low("nontrivial_success_rate")
    nontrivial_ci_high: float = high("nontrivial_success_rate")
    difference: float = signed("Its success − the mean of the other simulators', paired by task.")
    difference_ci_low: float = low("difference", signed)
    difference_ci_high: float = high("difference", signed)
    spread: float = rate("Highest − lowest success over the simulators. Noise alone makes it positive.")
    spread_ci_low: float = low("spread")
    spread_ci_high: float = high("spread")
    spread_p_value: float = rate("For the hypothesis that every simulator gives the same success.")

    class Config:
        name = "marts.robustness"
        unique = SERIES


class SimulatorPairs(PerSimulator, Trusting, Explained):
    """One row per benchmark, agent and ordered pair of simulators: how they differ, and which is closer to people.
    Intervals are for tasks and people like these."""

    other_simulator: str = column("The simulator that it is compared with.")
    tasks: int = count("Tasks that both have.")
    difference: float = signed("Its success − the other's, paired by task.")
    ci_low: float = low("difference", signed)
    ci_high: float = high("difference", signed)
    p_value_raw: float = rate("For the hypothesis that `difference` is 0.")
    p_value: float = rate("`p_value_raw` after Holm's correction over this agent's pairs.")
    human_episodes: int = count("People's scored episodes on those tasks.", null=True)
    human_tasks: int = count("Tasks among them.", null=True)
    ece: float = rate("Its ECE on them, from each task's first trials: as many as both simulators have.")
    other_ece: float = rate("The other's.")
    brier_difference: float = signed("Its squared distance from people's task rates − the other's, trial noise aside.")
    brier_ci_low: float = low("brier_difference", signed)
    brier_ci_high: float = high("brier_difference", signed)
    closeness_p_value_raw: float = rate("For the hypothesis that `brier_difference` is 0.")
    closeness_p_value: float = rate("The same after Holm's correction over this agent's pairs.")
    closer: str = label("The one that is closer to people, where that is beyond noise.")

    class Config:
        name = "marts.simulator_pairs"
        unique = [*SERIES, "other_simulator"]


class Rankings(PerBenchmark, Trusting, Explained):
    """One row per benchmark, simulator and other user that share two agents or more: whether they put the agents in
    the same order, on tasks like those that all of them have."""

    simulator: str = column("The simulator's name.")
    other_kind: str = column("The other user: `human` or `simulated`.", isin=["human", "simulated"])
    other_simulator: str = label("The other simulator. Null for people.")
    agents: int = count("Agents compared.")
    tasks: int = count("Tasks that both users did with each.")
    ranking: list[str] = label("The agents by success with this simulator, best first.")
    other_ranking: list[str] = label("The same with the other user.")
    kendall_tau: float = signed("Kendall's τ-b between the two, as observed.")
    pairs: int = count("Pairs of agents.", null=True)
    agreed_beyond_noise: int = count("Pairs that both users order alike, each by more than noise.", null=True)
    reversed: int = count("Pairs that they order differently.", null=True)
    reversed_beyond_noise: int = count("Those where each user's order is beyond noise.", null=True)
    reversals: list[str] = label("Those pairs, as this simulator orders them.")
    verdict: str = label("`holds` if every pair agrees beyond noise; `changes` if any is reversed beyond it.", VERDICTS)

    class Config:
        name = "marts.rankings"
        unique = ["benchmark", "simulator", "other_kind", "other_simulator"]
