import pytest

from simgap.report.findings.tuning import did_tuning_help


def row(measure, before, after, low, high):
    key = {"benchmark": "b", "agent": "a", "simulator": "blend", "baseline": "hasty", "is_synthetic": False}
    verdict = {"verdict": "better", "method": "mix", "failed_checks": [], "on_turns": False, "test_use": 1}
    figures = {"baseline_value": before, "value": after, "change": after - before, "ci_low": low, "ci_high": high}
    return key | verdict | figures | {"measure": measure, "people": 80}


@pytest.mark.parametrize(("high", "is_noise"), [(0.1, True), (-0.02, False)])
def test_a_verdict_that_length_alone_earned_says_so(high, is_noise):
    rows = [row("absolute_gap", 0.17, 0.05, -0.34, high), row("length_gap", 0.4, 0.1, -0.5, -0.1)]
    verdict, _ = did_tuning_help(rows)
    assert ("Only its gap in length moved beyond noise" in verdict.claim) == is_noise
    assert any("can show only a change of over" in caveat for caveat in verdict.caveats) == is_noise
