import pytest
from pandera.errors import SchemaError

from schemas.table import Table, rate, signed


class Figures(Table):
    share: float = rate("A rate.")
    gap: float = signed("A difference of rates.")


def test_rates_and_gaps_may_reach_their_bounds_or_be_null():
    assert Figures.from_tuples([(0.0, -1.0), (1.0, 1.0), (None, None)]).height == 3


@pytest.mark.parametrize("row", [(-0.01, 0.0), (1.01, 0.0), (0.0, -1.01), (0.0, 1.01), (float("nan"), 0.0)])
def test_a_figure_out_of_bounds_is_refused(row):
    with pytest.raises(SchemaError):
        Figures.from_tuples([row])
