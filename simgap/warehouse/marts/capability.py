"""The gap and the disparities of each agent, beside how capable it is."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl

from simgap.episode.frames import SERIES, Row
from simgap.episode.participants import CROSSED
from simgap.stats.calibration import signed_gap
from simgap.stats.intervals import Estimate
from simgap.study.settings import Study
from simgap.warehouse.keys import Explained, PerSimulator, WithPeople, WithTrustFlag
from simgap.warehouse.marts.common import ALL, spread
from simgap.warehouse.marts.panel import Panel, merged
from simgap.warehouse.marts.persona_disparities import Setup
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import column, count, high, label, low, number, rate, signed

# Pairs of a simulator and a task that every agent must have, to measure capability on.
MIN_CELLS = 10


class _Scale(NamedTuple):
    """Each agent's capability, and where it comes from."""

    source: str | None
    values: dict[str, float]


class Capability(
    PerSimulator, WithTrustFlag, WithPeople, Explained, name="marts.capability", grain=[*SERIES, "attribute"]
):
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


@mart(Capability, from_outcomes=True)
def rows(
    panels: list[Panel], disparities: pl.DataFrame, persona_disparities: pl.DataFrame, setups: list[Setup], study: Study
) -> Iterator[Row]:
    human, simulated = _by_attribute(disparities), _by_attribute(persona_disparities)
    setup_of = {setup.series: setup for setup in setups}
    for _, of_benchmark in groupby(panels, lambda panel: panel.key["benchmark"]):
        with_people = [panel for panel in of_benchmark if panel.groups]
        for name in sorted({name for panel in with_people for name in panel.simulators}):
            agents = [
                panel
                for whole in with_people
                if name in whole.simulators
                and (panel := whole.as_evidence_on(whole.simulators[name])).groups
                and not setup_of[*panel.key.values(), name].persona
                and panel.simulators[name].has[panel.groups[0].people.task].any()
            ]
            scale = _scale(study, agents, name, {setup.series[-1] for setup in setups if setup.persona})
            for panel in agents:
                row = panel.key | _gap(panel, name, scale) | {"simulator": name, "capability_source": scale.source}
                row["capability"] = scale.values.get(panel.key["agent"])
                if scale.source is None:
                    row["reason"] = "no episodes are left to measure capability on: declare it, or run more trials"
                yield row | {"attribute": ALL}
                for attribute in (attribute for attribute in panel.attributes() if CROSSED not in attribute):
                    key, model = (*panel.key.values(), attribute), setup_of[*panel.key.values(), name].model
                    own, shared = ([r for r in simulated.get(key, ()) if r["family"] == f] for f in (name, model))
                    found = _disparities(human[key], own or shared)
                    yield row | found | merged(row, *(own or shared)) | {"attribute": attribute}


def _scale(study: Study, agents: list[Panel], simulator: str, with_persona: set[str]) -> _Scale:
    """Capability is never taken from the gap's own episodes, whose luck would move both axes and fake a trend."""
    names = [panel.key["agent"] for panel in agents]
    declared = {name: agent.capability for name, agent in study.agents.items() if agent.capability is not None}
    if declared.keys() >= set(names):
        return _Scale("declared", declared)
    unseen = np.ones(len(agents[0].task_ids), bool)
    for panel in agents:
        unseen[panel.groups[0].people.task] = False
    usable = set.intersection(*(set(panel.simulators) for panel in agents)) - with_persona
    cells = {name: np.all([panel.simulators[name].has for panel in agents], axis=0) for name in sorted(usable)}
    cells[simulator] &= unseen
    if sum(tasks.sum() for tasks in cells.values()) >= MIN_CELLS:
        rates = [np.concatenate([p.simulators[name].rate[tasks] for name, tasks in cells.items()]) for p in agents]
        return _Scale("other_episodes", {name: rate.mean() for name, rate in zip(names, rates, strict=True)})
    runs = [panel.simulators[simulator] for panel in agents]
    if (tasks := np.all([one.episodes > 1 for one in runs], axis=0)).sum() < MIN_CELLS:
        return _Scale(None, {})
    rates = [one.first(one.episodes // 2)[tasks] / (one.episodes // 2)[tasks] for one in runs]
    return _Scale("held_out_trials", {name: rate.mean() for name, rate in zip(names, rates, strict=True)})


def _gap(panel: Panel, simulator: str, scale: _Scale) -> Row:
    runs, (_, everyone, marks, *_) = panel.simulators[simulator], panel.groups[0]
    held_out = runs.episodes // 2 * (scale.source == "held_out_trials")
    successes, episodes = runs.successes - runs.first(held_out), runs.episodes - held_out
    people = everyone.where(runs.has[everyone.task])
    predicted, simulated = successes[people.task] / episodes[people.task], int(episodes[np.unique(people.task)].sum())
    gap = signed_gap(people.success, predicted, people.task, people.person, simulated).estimate()
    rates = {"human_rate": people.success.mean(), "simulated_rate": predicted.mean(), "signed_gap": gap.value}
    return people.sizes() | merged(runs.source, marks) | rates | spread(_range([gap]), "calibration_gap", "gap_")


def _disparities(groups: list[Row], played: list[Row]) -> Row:
    """With personas, both sides are over the groups that have one, on the same tasks."""
    if played := [row for row in played if row.get("human_gap") is not None]:
        human, simulated = (_range(_estimates(played, f"{side}_gap", f"{side}_")) for side in ("human", "simulated"))
        row = spread(human, "human_disparity", "human_") | spread(simulated, "simulated_disparity", "simulated_")
        return row | spread(_apart(human, simulated), "cross_disparity", "cross_") | {"groups": len(played) + 1}
    if compared := [row for row in groups if row.get("adjusted_for")]:
        human = _range(_estimates(compared, "adjusted_gap", "adjusted_"))
        return spread(human, "human_disparity", "human_") | {"groups": len(compared) + 1}
    return {"reason": "no two groups of this attribute can be compared"}


def _estimates(found: list[Row], name: str, prefix: str) -> list[Estimate]:
    return [Estimate(row[name], row[f"{prefix}ci_low"], row[f"{prefix}ci_high"]) for row in found]


def _range(gaps: list[Estimate]) -> Estimate:
    """Best minus worst among a reference, at 0, and groups with these gaps to it. For one gap, its size."""
    values, lows, highs = np.array([(0.0, 0.0, 0.0), *gaps], dtype=float).T
    if np.isnan(lows).any():
        return Estimate(min(1.0, np.ptp(values)))
    apart = (highs[:, None] - lows)[~np.eye(len(values), dtype=bool)]
    return Estimate(*np.clip([np.ptp(values), lows.max() - highs.min(), apart.max()], 0, 1).tolist())


def _apart(first: Estimate, second: Estimate) -> Estimate:
    (a, a_low, a_high), (b, b_low, b_high) = np.array([first, second], dtype=float)
    ends = (a_low - b_high, a_high - b_low) if not np.isnan(a_low + b_low) else (None, None)
    return _range([Estimate(a - b, *ends)])


def _by_attribute(found: pl.DataFrame) -> dict[tuple[str, ...], list[Row]]:
    grouped: dict[tuple[str, ...], list[Row]] = {}
    for row in found.to_dicts():
        grouped.setdefault((row["benchmark"], row["agent"], row["attribute"]), []).append(row)
    return grouped
