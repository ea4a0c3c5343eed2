"""A quick, seeded run of benchmarks/validity.py. Bounds are 2.5 standard errors from 95% and 5%."""

import pytest

from benchmarks import studies
from benchmarks.studies import average


@pytest.mark.parametrize(
    ("study", "repeats", "setting"),
    [
        (studies.calibration, 400, (18, 40, 1.0)),
        (studies.disparity, 500, (18, 40, 1.0)),
        (studies.gee, 100, (18, 40, 1.0)),
        (studies.correction, 500, (18, 40, 1.0)),
        (studies.correction, 300, (18, 40, 1.0, True)),
        (studies.agents, 200, (8,)),
    ],
)
def test_intervals_cover_and_tests_hold_their_level(study, repeats, setting):
    found, slack = average(study, repeats, *setting), 2.5 * (0.05 * 0.95 / repeats) ** 0.5
    errors = [1 - value for name, value in found.items() if name.startswith("covers")]
    errors += [value for name, value in found.items() if name.startswith("rejects")]
    assert max(errors) <= 0.05 + slack, found


def test_real_effects_are_caught():
    assert average(studies.calibration, 100, 18, 120, 0.0, 1.5)["rejects ece"] >= 0.7
    assert average(studies.disparity, 100, 18, 120, 0.0, -1.0)["rejects groups"] >= 0.8
    assert average(studies.gee, 20, 18, 120, 0.0, -1.0)["rejects gee"] >= 0.7


def test_the_corrected_estimate_beats_people_alone_and_a_biased_simulator():
    found = average(studies.correction, 400, 30, 120, 1.0)
    assert (found["bias"], found["correlation"]) == pytest.approx((0.15, 0.72), abs=0.02)
    assert found["squared error of corrected"] < 0.8 * found["squared error of people"]
    assert found["squared error of people"] < found["squared error of simulator"]


def test_a_quiet_year_raises_about_one_alarm_at_most():
    assert studies.false_alarms_a_year(years=15, series=3, tasks=18) <= 1.5
