"""The generative model at each capability. Every figure here is synthetic."""

from collections.abc import Iterator
from statistics import fmean

from simgap.marts.facts import ALL, Facts, Row
from simgap.stats.generative import Abilities, Traits, human_success, simulated_success
from simgap.study.settings import SweepSettings

STEPS = 20


def rows(facts: Facts) -> Iterator[Row]:
    return sweep(facts.study.sweep)


def sweep(settings: SweepSettings, steps: int = STEPS) -> Iterator[Row]:
    groups = {name: Traits(**traits.model_dump()) for name, traits in settings.groups.items()}
    for theta in (step / steps for step in range(steps + 1)):
        agent = Abilities(theta)
        key = {"theta": theta, "is_synthetic": True, "instruction_following": agent.following}
        key |= {"error_recovery": agent.recovery, "accommodation": agent.accommodation}
        human = [human_success(theta, traits) for traits in groups.values()]
        simulated = [simulated_success(theta, traits, settings.idealisation) for traits in groups.values()]
        apart = max(human) - min(human), max(simulated) - min(simulated)
        everyone = {"human_disparity": apart[0], "simulated_disparity": apart[1]}
        yield (
            key | _rates(ALL, fmean(human), fmean(simulated)) | everyone | {"cross_disparity": abs(apart[0] - apart[1])}
        )
        yield from (key | _rates(*group) for group in zip(groups, human, simulated, strict=True))


def _rates(group: str, human: float, simulated: float) -> Row:
    return {
        "group_name": group,
        "human_rate": human,
        "simulated_rate": simulated,
        "calibration_gap": abs(simulated - human),
    }
