import numpy as np
import pytest

from simgap.stats import usi


@pytest.mark.parametrize(
    ("terms", "published"),
    [((51.6, 88.9, 68.2, 76.9, 73.7, 0.196), 73.3), ((47.3, 77.4, 73.3, 88.1, 72.1, 0.331), 70.9)],
)
def test_the_published_rows_come_out(terms, published):
    # The terms are rounded to a tenth, as the index is.
    assert usi.index(np.array(terms[:4]), *map(np.array, terms[4:])) == pytest.approx(published, abs=0.1)


def test_a_cut_belongs_to_the_bin_above():
    assert usi.bin_of(np.array([0, 0.2, 0.1 + 0.3, 3 / 5, 0.79, 0.8, 1])).tolist() == [0, 1, 2, 3, 3, 4, 4]
