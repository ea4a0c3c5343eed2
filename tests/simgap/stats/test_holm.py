import pytest

from simgap.stats.holm import holm


def test_holm_steps_down():
    assert holm([0.01, 0.04, None, 0.03, 0.005]) == pytest.approx([0.03, 0.06, None, 0.06, 0.02])
