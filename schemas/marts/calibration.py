"""How well a simulator foretells people."""

from schemas.keys import GROUP, SERIES, FromBatches, PerGroup, PerSimulator
from schemas.table import Table, column, count, high, label, low, number, rate, signed
from simgap.marts.calibration import VERDICTS


class WithPeople(Table):
    human_episodes: int = count("People's scored episodes on tasks that the simulator has too.")
    tasks: int = count("Tasks that both sides have.")
    participants: int = count("People with an id among those episodes.", null=True)


class Compared(PerSimulator, PerGroup, FromBatches, WithPeople):
    levels_from: str = column("The simulator whose success on a task sets its level.")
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
    ece_ci_low: float = rate("Lower end of the 95% interval for the ECE that unlimited episodes would give here.")
    ece_ci_high: float = rate("Its upper end. `ece` includes noise, so it lies towards this end.")
    ece_floor: float = rate("The mean ECE that a perfect simulator would score on these same counts.")
    ece_excess: float = signed("`ece` − `ece_floor`. It can be negative, and is not an effect size.")
    p_value: float = rate("How often a perfect simulator scores this ECE or more. Not adjusted across rows.")
    p_value_adjusted: float = rate("For a group, `p_value` after Holm's correction over this simulator's groups.")
    margin: float = rate("The study's largest gap that does not matter.")
    verdict: str = label(
        "`can_stand_in`: the gap's interval is within ±`margin` and no miscalibration is found. `cannot_stand_in`: "
        "the gap is beyond the margin, or ECE beyond its floor, by more than noise. Otherwise `undecided`.",
        VERDICTS,
    )
    data_needed: int = count("If undecided: it takes at least this many times the tasks and people.", null=True)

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
    excess_gap: float = number("Simulated − human success, less what a perfect simulator would show at this level.")
    p_value_raw: float = rate("How often a perfect simulator's gap at this level is as far out.")
    p_value: float = rate("`p_value_raw` after Holm's correction over this group's levels.")
    direction: str = label(
        "What the simulator does to people's success here, where that is beyond noise.",
        ["overestimates", "underestimates"],
    )

    class Config:
        name = "marts.calibration_levels"
        unique = [*SERIES, *GROUP, "level"]


class CorrectedSuccess(PerSimulator, PerGroup, FromBatches, WithPeople):
    """One row per benchmark, agent, simulator and group: what people would score over all the simulator's tasks.
    Each task counts once, and every rate here is for exactly those tasks."""

    all_tasks: int = count("Tasks that the simulator has.")
    simulated_episodes: int = count("Its scored episodes.")
    corrected_rate: float = rate("The prediction-powered estimate of success with people like these.")
    ci_low: float = low("corrected_rate")
    ci_high: float = high("corrected_rate")
    human_rate: float = rate("The estimate of the same from people's episodes alone.")
    human_ci_low: float = low("human_rate")
    human_ci_high: float = high("human_rate")
    simulated_rate: float = rate("The simulator's own success. Its interval allows for trials, and not for its bias.")
    simulated_ci_low: float = low("simulated_rate")
    simulated_ci_high: float = high("simulated_rate")
    simulator_weight: float = rate("λ: how much of the simulator's difference between all tasks and people's is added.")
    weighted_by_level: bool = column("People's tasks were picked by level, so each stands for its level's tasks.")
    effective_episodes: float = count(
        "People alone need this many to be as precise, with tasks and people growing in step.", null=True
    )
    episodes_gained: float = number("`effective_episodes` − `human_episodes`. It can be negative.")
    gains: bool = column("The simulator adds more to the effective episodes than luck would.", null=True)
    no_gain_because: str = label("Why it does not.")
    caveat: str = label("A sign that people's tasks do not stand for all tasks.")

    class Config:
        name = "marts.corrected_success"
        unique = [*SERIES, *GROUP]
