import pytest

from simgap.report.findings.standing_in import closest_simulator, group_verdicts


def closest_of(gaps, rejected=(), closer=None):
    """Task by task, `a` is a little ahead of `b`."""
    calibration = [
        {"simulator": name, "tasks": 30, "signed_gap": gap, "verdict": "cannot_stand_in" if name in rejected else None}
        for name, gap in zip("ab", gaps, strict=True)
    ]
    pairs = [
        {"simulator": one, "other_simulator": other, "brier_difference": difference, "closer": closer}
        for one, other, difference in (("a", "b", -0.014), ("b", "a", 0.014))
    ]
    (finding,) = closest_simulator(calibration, pairs)
    return finding.text


@pytest.mark.parametrize(("gaps", "rejected"), [((0.19, -0.03), "a"), ((0.1, -0.03), ""), ((0.01, -0.03), "a")])
def test_a_lead_that_may_be_noise_names_nobody_when_gap_or_verdict_disagree(gaps, rejected):
    assert closest_of(gaps, rejected) == "These tasks do not show which of a and b is closest to people."


def test_a_lead_is_named_with_how_sure_it_is():
    assert closest_of((0.01, 0.2), "b") == "Closest to people: a, though task by task its lead over b may be noise."
    assert closest_of((0.1, 0.0), closer="a") == "Closest to people: a; task by task, its lead is beyond noise."


def test_the_widest_gap_is_among_groups_for_whom_it_is_beyond_noise():
    def group(attribute, name, gap, verdict="cannot_stand_in"):
        row = {"simulator": "s", "attribute": attribute, "group_name": name, "signed_gap": gap, "verdict": verdict}
        return row | {"gap_ci_low": gap - 0.1, "gap_ci_high": gap + 0.1, "batch": "main", "human_episodes": 20}

    def widest_gap(rows):
        return next((finding.text for finding in group_verdicts(group("all", "all", 0.3), rows, False)), None)

    rows = [group("team", "few", 0.6, "undecided"), group("team × age", "x × 55+", 0.7)]
    assert widest_gap(rows) is None
    rows += [group("team", "x", 0.2), group("team", "y", -0.4)]
    assert widest_gap(rows).endswith("team y: -40.0 points (95% interval -50.0 to -30.0).")
