"""The generative model at each capability. Every figure here is synthetic."""

from collections.abc import Iterator
from statistics import fmean

from simgap.episode.frames import Row
from simgap.stats.generative import Abilities, Traits, human_success, simulated_success
from simgap.study.settings import Study, SweepSettings
from simgap.warehouse.keys import WithSyntheticFlag
from simgap.warehouse.marts.common import ALL
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import column, rate

STEPS = 20


class CapabilitySweep(WithSyntheticFlag, name="marts.capability_sweep", grain=["theta", "group_name"]):
    """One row per θ and group of the generative model. Always synthetic: it follows from `[sweep]` in the study, and
    from no episode. It has rows only in the demo, and after `simgap sweep`."""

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


@mart(CapabilitySweep)
def rows(study: Study, is_swept: bool) -> Iterator[Row]:
    return sweep(study.sweep) if is_swept else iter(())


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
