import numpy as np
import pytest

from benchmarks.mess import Mess
from simgap.stats.drift import drift_of, unchanged_around
from simgap.stats.trials import Outcomes, correlation_of


def one_task(success, conversation):
    zeros = np.zeros(len(success), int)
    return Outcomes(np.array(success, float), zeros, zeros > 0, np.array(conversation), zeros, zeros - 1).by_task(1)


def test_copies_count_in_the_rate_and_not_as_evidence():
    found = one_task([1, 1, 1, 0], [7, 7, 7, 8])
    assert (found.rate[0], found.worth[0]) == (0.75, 16 / 10)
    assert one_task([1] * 5, [7] * 5).worth[0] == 1


def test_a_transcript_that_ends_both_ways_is_a_stub_and_no_copy():
    assert one_task([1, 1, 0, 0], [7, 7, 7, 7]).worth[0] == 4


@pytest.mark.parametrize("correlation", [0, 0.25, 0.6])
def test_the_correlation_of_trials_is_recovered_from_people(rng, correlation):
    rates = Mess(tasks=2000).rates(rng)
    simulated, people = (Mess(correlation=one).play(rng, rates, 5).by_task(2000) for one in (correlation, 0))
    assert correlation_of(simulated, people).value == pytest.approx(correlation, abs=0.05)


def test_a_lasting_change_ends_a_pool_and_does_not_pass_for_drift(rng):
    rates = Mess().rates(rng)
    batches = [Mess().play(rng, one, 5).by_task(115) for one in [rates] * 12 + [rates**2] * 8]
    assert (unchanged_around(batches, 3), unchanged_around(batches, 19)) == (slice(0, 12), slice(12, 20))
    assert drift_of(batches).variance < 0.015**2
