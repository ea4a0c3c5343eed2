from collections.abc import Iterator, Sequence

import numpy as np

from simgap.episode.frames import GROUP, Row
from simgap.episode.participants import CROSSED, MIN_GROUP, TOO_FEW, answer_key
from simgap.stats.disparity import compare_groups, in_both
from simgap.stats.intervals import MIN_TASKS, Array
from simgap.study.settings import AnalysisSettings, Study
from simgap.warehouse.keys import PerAgent, PerGroup, Tested, WithTrustFlag
from simgap.warehouse.marts.common import adjust, in_every_reading, spread
from simgap.warehouse.marts.panel import Group, Panel, People
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import count, high, label, low, rate, signed

FEW_SHARED = f"the groups share too few tasks: a comparison needs {MIN_TASKS}, with {MIN_GROUP} people of each on them"


class Disparities(
    PerAgent, PerGroup, WithTrustFlag, Tested, name="marts.disparities", grain=["benchmark", "agent", *GROUP]
):
    """One row per benchmark, agent and group of people. Each group's ECE is in `marts.calibration`."""

    participants: int = count("People in the group with a scored episode.")
    episodes: int = count("Their scored episodes.")
    tasks: int = count("Tasks among those episodes.")
    success_rate: float = rate("The group's success. Estimates it on tasks, and for people, like these.")
    ci_low: float = low("success_rate")
    ci_high: float = high("success_rate")
    gap: float = signed(
        "Group − reference success, for people like these on exactly the tasks that both did. "
        "Null where it would show a disparity that `adjusted_gap` does not, since the mix of tasks may be all of it."
    )
    gap_ci_low: float = low("gap", signed)
    gap_ci_high: float = high("gap", signed)
    adjusted_gap: float = signed("The gap taken within each task, so that the mix of tasks does not count.")
    adjusted_ci_low: float = low("adjusted_gap", signed)
    adjusted_ci_high: float = high("adjusted_gap", signed)
    adjusted_for: str = label("`task`, where there is an `adjusted_gap`.", ["task"])
    p_value_raw: float = rate("For the hypothesis that `adjusted_gap` is 0, clustered by participant.")
    best_minus_worst: float = rate("The range of `success_rate` over the attribute. Noise alone makes it positive.")


@mart(Disparities, from_outcomes=True)
def rows(panels: list[Panel], study: Study) -> list[Row]:
    found = []
    for panel in panels:
        of_agent = [
            panel.key | panel.groups[0].marks | row
            for readings in zip(*(one.attributes().values() for one in panel.readings), strict=True)
            for row in _groups(readings, study.analysis)
        ]
        adjust(of_agent, "p_value_raw", "p_value")
        found += of_agent
    adjust(found, "p_value_raw", "p_value_study")
    return found


def large_enough(groups: dict[str, Group]) -> dict[str, Group]:
    return {name: group for name, group in groups.items() if not group.too_small(group.people)}


def reference_of(groups: dict[str, Group], analysis: AnalysisSettings) -> str | None:
    """The study's choice, or else the largest. Never the best: one picked by its result would inflate every gap."""

    def as_chosen(name: str) -> int:
        attribute, chosen = groups[name].key["attribute"], analysis.reference_groups
        # A crossed group is the nearer, the more of its parts are their attributes' references.
        parts = zip(attribute.split(CROSSED), name.split(CROSSED), strict=False)
        return 3 * same_answer(name, chosen.get(attribute, "")) + sum(
            same_answer(v, chosen.get(a, "")) for a, v in parts
        )

    return max(groups, key=lambda name: (as_chosen(name), groups[name].people.size), default=None)


def same_answer(first: str, second: str) -> bool:
    """Age bands have a dash that few keyboards do."""
    return answer_key(first.replace("–", "-")) == answer_key(second.replace("–", "-"))


def side_by_side(group: People, reference: People) -> tuple[People, Array]:
    both = group.joined(reference)
    return both, np.arange(both.episodes) < group.episodes


def enough_in_common(both: People, in_group: Array, strata: Array) -> bool:
    common = in_both(strata, in_group)
    return all(both.where(common & side).size >= MIN_GROUP for side in (in_group, ~in_group))


def share_enough(both: People, in_group: Array) -> bool:
    """Whether the two can be compared within a task. On a benchmark of very few tasks, all of them will do."""
    shared = np.unique(both.task[in_both(both.task, in_group)])
    return len(shared) >= min(MIN_TASKS, len(np.unique(both.task))) and enough_in_common(both, in_group, both.task)


def _groups(readings: Sequence[dict[str, Group]], analysis: AnalysisSettings) -> Iterator[Row]:
    shown = large_enough(groups := readings[0])
    rates = {name: group.people.rate() for name, group in shown.items()}
    values, reference = [rate.value or 0.0 for rate in rates.values()], reference_of(shown, analysis)
    for name, (key, people, *_) in groups.items():
        row = key | {"participants": people.size, "episodes": people.episodes, "tasks": people.sizes()["tasks"]}
        if name not in shown or reference is None:
            yield row | {"reason": TOO_FEW}
            continue
        row |= spread(rates[name], "success_rate") | {"reference_group": reference}
        row["best_minus_worst"] = max(values) - min(values) if len(values) > 1 else None
        if name == reference:
            yield row | {"gap": 0.0, "adjusted_gap": 0.0}
        else:
            gaps = [group_gap(*side_by_side(one[name].people, one[reference].people)) for one in readings]
            yield row | in_every_reading(gaps, "adjusted_gap", "p_value_raw", "adjusted_")


def group_gap(both: People, in_group: Array) -> Row:
    found = share_enough(both, in_group) and compare_groups(both.success, both.task, both.person, in_group)
    if not found:
        return {"reason": FEW_SHARED}
    plain, adjusted = found
    row = spread(adjusted.estimate(), "adjusted_gap", "adjusted_")
    row |= {"adjusted_for": "task", "p_value_raw": adjusted.p_value()}
    if plain.direction() not in (0, adjusted.direction()):
        return row | {"reason": "the plain gap is beyond noise, but may be due to the groups' mix of tasks"}
    return row | spread(plain.estimate(), "gap", "gap_")
