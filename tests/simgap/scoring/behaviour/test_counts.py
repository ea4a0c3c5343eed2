import sys

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from simgap.scoring.behaviour.counts import letter_counts, word_counts


def assert_as_by_pattern(texts):
    series = pl.Series(texts, dtype=pl.String)
    assert word_counts(series).equals(series.str.count_matches(r"\S+"), check_dtypes=True)
    assert letter_counts(series).equals(series.str.count_matches(r"\p{L}"), check_dtypes=True)


@given(st.lists(st.text("aZé1字😀 \t\n\0\x1c\x85\xa0\u3000")))
def test_counts_are_those_of_the_patterns(texts):
    assert_as_by_pattern(texts)


def test_every_character_is_a_space_or_a_letter_as_in_the_patterns():
    characters = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code <= 0xDFFF]
    assert_as_by_pattern(["x".join(["", *characters[at : at + 500], ""]) for at in range(0, len(characters), 500)])
