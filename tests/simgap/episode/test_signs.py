"""A quick test before a slow pattern must let through all that the pattern matches."""

import re
import sys
from string import ascii_lowercase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgap.environment.policy import mentions
from simgap.episode.signs import DECLINES, DECLINES_CLUES, has_any, identifiers


@given(st.from_regex(DECLINES, fullmatch=True))
def test_each_way_to_decline_holds_a_clue(text):
    assert has_any(text, DECLINES_CLUES)


def test_a_clue_is_found_in_every_case_that_a_pattern_ignores():
    others = "".join(re.findall("(?i)[a-z]", "".join(map(chr, range(sys.maxunicode + 1)))))
    for letter in ascii_lowercase:
        assert all(has_any(f"<{form}>", [f"<{letter}>"]) for form in re.findall(f"(?i){letter}", others))


@pytest.mark.parametrize("given", ["ann@example.com", "ann_lee_7", "w1234567", "12345"])
def test_an_identifier_is_found_on_its_own_among_words(given):
    assert identifiers(f"It is {given.upper()}, I think, not 1234.") == {given}


@pytest.mark.parametrize(
    ("text", "value", "found"),
    [
        ("My Gift Card", "gift_card", True),
        ("w12", "#W12", True),
        ("aw12 w123 w12.5", "#W12", False),
        ("aw12, then w12.", "#W12", True),
        ("card or gift", "gift_card", False),
        ("#", "#", False),
    ],
)
def test_a_value_is_mentioned_only_as_a_whole_word(text, value, found):
    assert mentions(text, value) is found


@pytest.mark.parametrize("piece", ["a1b2c3_9", "a.", "1", "a_", "QUJD+/9x"])
def test_a_token_of_megabytes_is_searched_in_one_pass(piece):
    """At a cost that grows with the square, this would take hours."""
    assert "ada@example.test" in identifiers(f"{piece * 500_000}_12345 ada@example.test")
