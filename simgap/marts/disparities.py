from collections.abc import Iterator

import numpy as np

from simgap.marts.common import CROSSED, MIN_GROUP, TOO_FEW, adjust, spread
from simgap.marts.panel import Group, Panel, People
from simgap.marts.step import mart
from simgap.participants import answer_key
from simgap.stats.disparity import compare_groups, in_both
from simgap.stats.intervals import Array
from simgap.study.settings import AnalysisSettings, Study
from simgap.warehouse.frames import GROUP, Row
from simgap.warehouse.keys import PerAgent, PerGroup, Tested, Trusting
from simgap.warehouse.table import count, high, label, low, rate, signed


class Disparities(PerAgent, PerGroup, Trusting, Tested, name="marts.disparities", grain=["benchmark", "agent", *GROUP]):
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


@mart(Disparities, from_outcomes=True)
def rows(panels: list[Panel], study: Study) -> list[Row]:
    found = []
    for panel in panels:
        of_agent = [
            panel.key | panel.groups[0].marks | row
            for groups in panel.attributes().values()
            for row in _groups(panel, groups, study.analysis)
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
    both = People(*map(np.concatenate, zip(group, reference, strict=True)))
    return both, np.arange(both.episodes) < group.episodes


def enough_in_common(both: People, in_group: Array, strata: Array) -> bool:
    common = in_both(strata, in_group)
    return all(both.where(common & side).size >= MIN_GROUP for side in (in_group, ~in_group))


def _groups(panel: Panel, groups: dict[str, Group], analysis: AnalysisSettings) -> Iterator[Row]:
    shown = large_enough(groups)
    rates = {name: group.people.rate() for name, group in shown.items()}
    values, reference = [rate.value or 0.0 for rate in rates.values()], reference_of(shown, analysis)
    for name, (key, people, _) in groups.items():
        row = key | {"participants": people.size, "episodes": people.episodes, "tasks": people.sizes()["tasks"]}
        if name not in shown or reference is None:
            yield row | {"reason": TOO_FEW}
            continue
        row |= spread(rates[name], "success_rate") | {"reference_group": reference}
        row["best_minus_worst"] = max(values) - min(values) if len(values) > 1 else None
        if name == reference:
            yield row | {"gap": 0.0, "adjusted_gap": 0.0}
        else:
            yield row | _gap(panel, *side_by_side(people, shown[reference].people))


def _gap(panel: Panel, both: People, in_group: Array) -> Row:
    row: Row = {}
    if enough_in_common(both, in_group, both.task):
        found = compare_groups(both.success, both.task, both.person, in_group)
        assert found is not None
        row = spread(found.gap.estimate(), "gap", "gap_") | spread(
            found.adjusted_gap.estimate(), "adjusted_gap", "adjusted_"
        )
        row |= {"adjusted_for": "task", "p_value_raw": found.adjusted_gap.p_value()}
        if in_both(both.task, in_group).mean() >= 0.5:
            return row
    known = panel.levels[both.task] >= 0
    both, in_group = both.where(known), in_group[known]
    if enough_in_common(both, in_group, level := panel.levels[both.task]):
        found = compare_groups(both.success, level, both.person, in_group, both.task)
        assert found is not None
        row |= spread(found.adjusted_gap.estimate(), "adjusted_gap", "adjusted_")
        return row | {"adjusted_for": "level", "p_value_raw": found.adjusted_gap.p_value()}
    lack = "simulated levels" if known.any() else "tasks (simulate theirs, to compare by level)"
    return row or {"reason": f"{TOO_FEW} share with the reference group any {lack}"}
