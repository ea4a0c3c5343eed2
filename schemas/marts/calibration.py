"""How well a simulator foretells people."""

from schemas.keys import GROUP, SERIES, FromBatches, PerGroup, PerSimulator
from schemas.table import count, high, low, rate, signed


class Compared(PerSimulator, PerGroup, FromBatches):
    human_episodes: int = count("People's scored episodes on tasks that the simulator has too.")
    tasks: int = count("Tasks that both sides have.")
    participants: int = count("People with an id among those episodes.", null=True)
    human_rate: float = rate("People's success. Estimates it on tasks, and for people, like these.")
    simulated_rate: float = rate("The simulator's success, each task weighted by its human episodes.")


class Calibration(Compared):
    """One row per benchmark, agent, simulator and group of people, on the tasks that both sides have."""

    simulated_episodes: int = count("The simulator's scored episodes on those tasks.")
    human_ci_low: float = low("human_rate")
    human_ci_high: float = high("human_rate")
    human_level_mean: float = rate("People's success as the unweighted mean over difficulty levels.")
    signed_gap: float = signed("Simulated − human success, on tasks and for people like these.")
    gap_ci_low: float = low("signed_gap", signed)
    gap_ci_high: float = high("signed_gap", signed)
    ece: float = rate("Mean |human − simulated| success over levels, weighted by human episodes.")
    ece_floor: float = rate("The mean ECE that a perfect simulator would score on these same counts.")
    ece_excess: float = signed("`ece` − `ece_floor`. It can be negative, and is not an effect size.")
    p_value: float = rate("How often a perfect simulator scores this ECE or more. Not adjusted across rows.")

    class Config:
        name = "marts.calibration"
        unique = [*SERIES, *GROUP]


class CalibrationLevels(Compared):
    """One row per row of `marts.calibration` and difficulty level that has human episodes."""

    level: float = rate("The tasks' simulated success rate to the nearest 0.2.")
    weight: float = rate("The level's share of the human episodes.")
    ci_low: float = low("human_rate")
    ci_high: float = high("human_rate")
    expected_human_rate: float = rate("The `human_rate` that a perfect simulator would leave at this level.")
    expected_low: float = rate("With a perfect simulator, `human_rate` is below this 2.5% of the time.")
    expected_high: float = rate("With a perfect simulator, `human_rate` is above this 2.5% of the time.")

    class Config:
        name = "marts.calibration_levels"
        unique = [*SERIES, *GROUP, "level"]
