import polars as pl
import pytest

from simgap.episode.frames import frame_of


@pytest.mark.parametrize("lists", [[[], ["a"], None, [], ["b", "c"]], [[]], [None]])
def test_empty_lists_and_nulls_keep_their_places(lists):
    frame = frame_of([{"names": one} for one in lists], types := {"names": pl.List(pl.String)})
    assert frame["names"].to_list() == lists
    assert frame.schema == types
