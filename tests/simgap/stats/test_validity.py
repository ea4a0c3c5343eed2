"""A shorter, seeded run of benchmarks/validity.py. Targets and powers are those of docs/validity.md."""

import pytest

from benchmarks import studies
from benchmarks.studies import average

# Tasks, people, and the spread of their skill: the smallest study that is documented.
SMALL = (18, 40, 1.0)


def figures(found, kind):
    return {name.removeprefix(kind): value for name, value in found.items() if name.startswith(kind)}


@pytest.mark.parametrize(
    ("study", "setting", "widths"),
    [
        (studies.calibration, SMALL, {"simulated": 0.35, "human": 0.35, "gap": 0.22, "ece": 0.21, "paired": 0.23}),
        (studies.disparity, SMALL, {"group_gap": 0.33, "adjusted_gap": 0.27, "persona": 0.35}),
        (studies.correction, SMALL, {"corrected": 0.27, "people_only": 0.32}),
        (studies.correction, (*SMALL, True), {"corrected": 0.44, "people_only": 0.44}),
    ],
)
def test_intervals_cover_the_truth_and_not_by_being_wide(study, setting, widths):
    found = average(study, 1000, *setting)
    assert figures(found, "width of ") == pytest.approx(widths, abs=0.01)
    assert min(found[f"covers {name}"] for name in widths) >= 0.93, found


@pytest.mark.parametrize(
    ("study", "repeats", "setting", "tests"),
    [
        (studies.calibration, 1000, SMALL, 6),
        (studies.disparity, 1000, SMALL, 2),
        (studies.gee, 200, SMALL, 2),
        (studies.agents, 4000, (8,), 4),
    ],
)
def test_false_findings_stay_within_the_target(study, repeats, setting, tests):
    false_findings = figures(average(study, repeats, *setting), "rejects ")
    assert len(false_findings) == tests
    assert max(false_findings.values()) <= 0.065, false_findings


@pytest.mark.parametrize(
    ("study", "repeats", "setting", "powers"),
    [
        (studies.calibration, 400, (*SMALL, 1.5), {"ece": 0.57, "ece at fixed levels": 0.68, "a level": 0.26}),
        (studies.calibration, 200, (115, 120, 1.0, 1.5), {"gap": 0.99, "closeness": 0.7, "spread": 0.99}),
        (studies.disparity, 300, (115, 120, 1.0, -1.0), {"groups": 0.75, "persona": 0.6}),
        (studies.gee, 50, (18, 120, 1.0, -1.0), {"gee": 0.78, "interaction": 0.61}),
        (studies.agents, 400, (8, 0.15), {"trend": 0.79, "bend": 0.54, "ranking": 0.91, "ranking by people": 0.82}),
    ],
)
def test_real_effects_are_caught_as_often_as_documented(study, repeats, setting, powers):
    found = average(study, repeats, *setting)
    for name, power in powers.items():
        assert found[f"rejects {name}"] >= power - 3 * (power * (1 - power) / repeats) ** 0.5, name


def test_the_corrected_estimate_beats_people_alone_and_a_biased_simulator():
    found = average(studies.correction, 400, 30, 120, 1.0)
    assert (found["bias"], found["correlation"]) == pytest.approx((0.15, 0.72), abs=0.02)
    assert found["squared error of corrected"] < 0.8 * found["squared error of people"]
    assert found["squared error of people"] < found["squared error of simulator"]
