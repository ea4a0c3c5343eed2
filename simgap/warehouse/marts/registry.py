"""Every mart. To add one, write its file in this package and name the file in `FILES`."""

from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from importlib import import_module
from typing import Any

from simgap._util.workers import one_thread
from simgap.warehouse.marts.step import Step

FILES = (
    "common",
    "tuning",
    "sides",
    "panel",
    "evidence",
    "hang_ups",
    "success",
    "pass_hat_k",
    "difficulty",
    "robustness",
    "simulator_pairs",
    "rankings",
    "agent_pairs",
    "calibration",
    "corrected_success",
    "disparities",
    "disparity_tests",
    "persona_disparities",
    "persona_success",
    "capability",
    "capability_trends",
    "capability_sweep",
    "error_types",
    "error_sources",
    "policy_violations",
    "fault_rates",
    "label_agreement",
    "conversations",
    "behaviour_gap",
    "style",
    "usi",
    "self_reports",
    "fidelity",
    "interventions",
    "cost",
    "history",
    "measured",
    "outcomes",
    "goal_pursuit",
    "outcome_calibration",
    "outcome_history",
    "next_turn",
    "next_turn_leaving",
    "data_quality",
)

_declared = (value for file in FILES for value in vars(import_module(f"simgap.warehouse.marts.{file}")).values())
STEPS = {step.name: step for step in _declared if isinstance(step, Step)}
MARTS = {name: step.table for name, step in STEPS.items() if step.table}


def in_order() -> list[Step]:
    """Every step, after those that it rests on."""
    graph = TopologicalSorter({name: step.inputs for name, step in STEPS.items()})
    return [STEPS[name] for name in graph.static_order() if name in STEPS]


def computed(names: Sequence[str], sources: Mapping[str, Any]) -> dict[str, Any]:
    """These steps' results. Only the steps that they rest on are run, each once."""
    known = dict(sources)

    def result(name: str) -> Any:
        if name not in known:
            known[name] = STEPS[name].run(**{given: result(given) for given in STEPS[name].inputs})
        return known[name]

    with one_thread():
        return {name: result(name) for name in names}
