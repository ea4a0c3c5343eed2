import pytest

from simgap.episode.participants import age_band, one_spelling


@pytest.mark.parametrize(
    ("age", "band"),
    [
        ("18", "18–34"),
        ("4.1E+01", "35–54"),
        ("35", "35–54"),
        ("54.9", "35–54"),
        ("25 to 34", "18–34"),
        ("30-39", "30–39"),
    ],
)
def test_ages_fall_in_bands(age, band):
    assert age_band(age) == band


def test_letter_case_does_not_split_a_group():
    people = {
        "a": {"country": "kenya"},
        "b": {"country": "Kenya"},
        "c": {"country": "Kenya"},
        "d": {"country": "Kenya."},
    }
    assert {answers["country"] for answers in one_spelling(people).values()} == {"Kenya"}


def test_curled_and_straight_quotes_are_one_group():
    people = {"a": {"country": "Côte d'Ivoire"}, "b": {"country": "Côte d\u2019Ivoire"}}
    assert one_spelling(people)["b"] == people["a"]
