"""Habits apart from length, on real people's chats. Shorter, seeded runs of benchmarks/habit_studies.py."""

import numpy as np
import pytest

from benchmarks.habit_studies import compared, cut_short, drawn_turns, real_chats, real_habit, regulars
from benchmarks.studies import average
from simgap.report.findings.behaviour import worth_naming
from simgap.scoring.behaviour.habits import COMPARED, HABITS
from simgap.scoring.behaviour.writing import by_episode
from simgap.stats.lengths import Cut, lengths_of
from tests.support import shared


@pytest.fixture
def star():
    shared("people", "star.jsonl.gz")
    return real_chats("star")


def test_habits_over_all_turns_are_those_of_core_writing(star):
    whole = Cut(lengths_of(star.matrices)).habits(star.matrices)
    assert {"turns", *COMPARED} == set(HABITS)
    np.testing.assert_allclose(whole, by_episode(star.turns).select(COMPARED).to_numpy(), atol=1e-6)


@pytest.mark.usefixtures("star")
@pytest.mark.parametrize(
    ("study", "arguments"),
    [
        (drawn_turns, {}),
        (drawn_turns, {"ends": True}),
        (cut_short, {}),
        (cut_short, {"how": "either"}),
        (cut_short, {"most": 1}),
        (cut_short, {"trials": 5, "size": 40, "human_size": 200}),
    ],
)
def test_shorter_chats_with_the_same_habits_are_told_as_length_and_nothing_else(study, arguments):
    found = average(study, 40, **arguments)
    assert found["auc"] == pytest.approx(0.5, abs=0.04) and found["coverage"] > 0.94 and found["tells length"] == 1
    # Of 40 studies at a true 5%, more than 5 are wrong once in 70 runs.
    assert max(found["false alarm"], found["names a habit"]) <= 5 / 40


@pytest.mark.usefixtures("star")
def test_one_customer_with_most_of_the_chats_does_not_speak_for_all():
    assert average(regulars, 40, heavy=100)["names a habit"] <= 5 / 40


@pytest.mark.usefixtures("star")
@pytest.mark.parametrize(
    "arguments",
    [
        {"habit": "thanks", "amount": 0.2, "how": "first"},
        {"habit": "thanks", "amount": 1, "how": "ends", "last_only": True},
    ],
)
def test_a_real_habit_is_still_named_in_shorter_chats(arguments):
    found = average(real_habit, 20, **arguments)
    assert min(found["told apart"], found["names it"]) >= 0.9


def test_the_finding_tells_length_plainly_and_says_what_to_change(star):
    long = [rows[:7] for rows in star.rows if len(rows) >= 7]
    gap, _, finding = compared(star.turns, long[:200:2], [rows[:3] for rows in long[1:200:2]])
    assert (gap["turns"], gap["human_turns"], gap["compared_turns"]) == (3, 7, 3)
    assert finding.claim.startswith("A classifier cannot tell s from people")
    assert finding.claim.endswith(
        "Its conversations are shorter than people's. It sends 3.0 messages a conversation; for your customers that is "
        "7.0."
    )
    assert any("End the chat after about 7 messages." in caveat for caveat in finding.caveats)


def test_chats_of_the_right_length_on_average_that_never_vary_are_told_so(star):
    long = [rows for rows in star.rows if len(rows) >= 7]
    people = [rows[: 3 + at % 5] for at, rows in enumerate(long[:100])]
    *_, finding = compared(star.turns, people, [rows[:5] for rows in long[100:200]])
    assert "vary less in length" in finding.claim and "shorter" not in finding.claim


def test_a_habit_in_the_same_share_of_turns_is_not_named_however_it_is_spread(star):
    """People say please in a tenth of every chat's turns, and the simulator in every turn of a tenth of its chats."""
    says, plain = (int(np.flatnonzero(star.turns["please"].to_numpy() == one)[0]) for one in (True, False))
    people = [np.array([plain] * 5 + [says] + [plain] * 4)] * 200
    gap, named, _ = compared(star.turns, people, [np.full(10, plain if at % 10 else says) for at in range(200)])
    assert gap["auc"] > 0.9 and "please" not in [row["habit"] for row in named]


@pytest.mark.parametrize(("habit", "value", "human"), [("please", 0.104, 0.096), ("words", 9.96, 10.4)])
def test_a_habit_whose_two_figures_read_the_same_is_not_named(habit, value, human):
    row = {"habit": habit, "value": value, "human_value": human, "auc": 0.6, "p_value": 0.001}
    assert worth_naming([row]) == [] and worth_naming([row | {"value": 2 * value}])
