import operator
import os
from contextlib import closing
from functools import partial

import pytest

from simgap._util.workers import MOST_WORKERS, Workers
from simgap.errors import SimgapError


def test_results_come_in_order_and_an_error_belongs_to_its_piece():
    with closing(Workers(partial(int, 12))) as workers:
        first, second, third = workers.each(operator.floordiv, [3, 0, 2])
        assert (first(), third()) == (4, 6)
        with pytest.raises(ZeroDivisionError):
            second()


def test_only_a_few_pieces_are_taken_ahead_of_the_reader():
    pieces = iter(range(1000))
    with closing(Workers(int)) as workers:
        next(workers.each(operator.add, pieces))()
    assert next(pieces) <= 2 * MOST_WORKERS + 1


def test_a_worker_that_dies_is_explained():
    with closing(Workers(partial(os._exit, 1))) as workers, pytest.raises(SimgapError, match="a worker process ended"):
        next(workers.each(operator.add, [1]))()
