"""Whether the gap depends on the agent."""

from schemas.keys import SERIES, Explained, Marked, PerBenchmark, PerSimulator, Trusting
from schemas.marts.calibration import WithPeople
from schemas.table import column, count, high, label, low, number, rate, signed
from simgap.marts.capability import MEASURES


class Capability(PerSimulator, Trusting, WithPeople, Explained):
    """One row per benchmark, agent that people talked to, simulator without a persona, and attribute. Noise alone
    makes each measure positive, so read their intervals."""

    attribute: str = column("The attribute that the disparities are over. `all` rows hold the gap alone.")
    capability: float = number("The agent's capability, on the scale of `capability_source`.")
    capability_source: str = label(
        "`declared` in the study; or success on `other_episodes` than the gap uses, or on `held_out_trials`.",
        ["declared", "other_episodes", "held_out_trials"],
    )
    human_rate: float = rate("People's success on the tasks that both sides have.")
    simulated_rate: float = rate("The simulator's, each task weighted by its human episodes.")
    signed_gap: float = signed("Simulated − human success.")
    calibration_gap: float = rate("Its size. Estimates it on tasks, and for people, like these.")
    gap_ci_low: float = low("calibration_gap")
    gap_ci_high: float = high("calibration_gap")
    groups: int = count("Groups compared: those with a persona, where two have one.", null=True)
    human_disparity: float = rate("Best − worst group of people like these, compared within tasks.")
    human_ci_low: float = low("human_disparity")
    human_ci_high: float = high("human_disparity")
    simulated_disparity: float = rate("The same for this simulator's personas. Null without them.")
    simulated_ci_low: float = low("simulated_disparity")
    simulated_ci_high: float = high("simulated_disparity")
    cross_disparity: float = rate("The size of `simulated_disparity` − `human_disparity`.")
    cross_ci_low: float = low("cross_disparity")
    cross_ci_high: float = high("cross_disparity")

    class Config:
        name = "marts.capability"
        unique = [*SERIES, "attribute"]


class CapabilityTrends(PerBenchmark, Trusting, Explained):
    """One row per benchmark, simulator, attribute and measure of `marts.capability`, across agents like these."""

    simulator: str = column("The simulator's name.")
    attribute: str = column("As in `marts.capability`.")
    measure: str = column("The column of `marts.capability` that is set against capability.", isin=MEASURES)
    agents: int = count("Agents that have both.")
    rho: float = signed("Spearman's rank correlation. Needs 5 agents.")
    ci_low: float = low("rho", signed)
    ci_high: float = high("rho", signed)
    p_value: float = rate("For the hypothesis of no trend, by permutation. Not adjusted across rows.")
    changepoint: float = number("The capability at which two joined lines fit best. Needs 8 agents.")
    changepoint_ci_low: float = low("changepoint", number)
    changepoint_ci_high: float = high("changepoint", number)
    changepoint_p_value: float = rate("For the hypothesis of one straight line. Unless it is small, no bend is shown.")
    slope_below: float = number("The line's slope below `changepoint`.")
    slope_above: float = number("And above it.")

    class Config:
        name = "marts.capability_trends"
        unique = ["benchmark", "simulator", "attribute", "measure"]


class CapabilitySweep(Marked):
    """One row per θ and group of the generative model. Always synthetic: it follows from `[sweep]` in the study, and
    from no episode."""

    theta: float = rate("The made-up agent's capability.")
    group_name: str = column("A made-up group, or `all` for their mean.")
    instruction_following: float = rate("Linear in θ.")
    error_recovery: float = rate("A sigmoid of θ.")
    accommodation: float = rate("θ².")
    human_rate: float = rate("Expected success with the model's people.")
    simulated_rate: float = rate("Expected success with its idealised users.")
    calibration_gap: float = rate("The size of their difference.")
    human_disparity: float = rate("In `all` rows: best − worst group of people.")
    simulated_disparity: float = rate("The same for the idealised users.")
    cross_disparity: float = rate("The size of their difference.")

    class Config:
        name = "marts.capability_sweep"
        unique = ["theta", "group_name"]
