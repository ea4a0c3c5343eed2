import tracemalloc

import numpy as np
import pytest

from simgap.stats.correction import corrected_success


def test_the_plain_corrected_estimate_is_ppi_pythons(rng):
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    foretold, labelled = rng.random(20_000), np.arange(400)
    success = (rng.random(400) < 0.1 + 0.7 * foretold[:400]).astype(float)
    ours, theirs = corrected_success(success, labelled, labelled, foretold), (success, foretold[:400], foretold[400:])
    # Their λ weights the unlabelled tasks alone, and ours all tasks.
    same_weight = ppi_mean_pointestimate(*theirs, lam=ours.weight * 19_600 / 20_000)
    assert ours.corrected.value == pytest.approx(same_weight.item(), abs=1e-9)
    # With each fitting its own λ: within a tenth of the standard error, which is 0.023.
    assert ours.corrected.value == pytest.approx(ppi_mean_pointestimate(*theirs).item(), abs=0.0023)
    assert ours.corrected[1:] == pytest.approx(np.ravel(ppi_mean_ci(*theirs, alpha=0.05)), abs=0.002)


def test_memory_grows_with_the_tasks_and_not_with_their_square(rng):
    def peak(tasks):
        foretold, task = rng.random(tasks), np.arange(tasks)
        tracemalloc.start()
        try:
            corrected_success((rng.random(tasks) < foretold).astype(float), task, task, foretold)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(4000) < 6 * peak(1000)
