import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

from benchmarks.workload import real_episodes
from simgap.episode import Message
from simgap.scoring.behaviour.features import USI_FEATURES, features, message_frame
from simgap.scoring.behaviour.words import load_word_lists
from simgap.scoring.behaviour.writing import writing
from tests.support import episode, shared


def of(*turns, words=None):
    return described(episode(0, *turns), words or load_word_lists())


def described(one, words):
    messages = message_frame([one])
    return writing(messages, words.lists).row(0, named=True) | features(messages, words).row(0, named=True)


def test_each_feature_is_as_counted_by_hand():
    found = of(
        "Please cancel order #W123 — I think it’s late",
        ("get_order_details", {}, "Please, sorry? A long result."),
        "Sorry! Which reason?",
        "OK, sure.",
        "Done",
        "Are you sure? What do you mean?",
        "Yes",
        "Ugh, useless. Refund instead? ###STOP###",
    )
    words = np.array([9, 2, 7, 4])
    quarter = ("polite", "short", "dash", "acknowledgement", "uncertain", "pushback", "information_question")
    expected = dict.fromkeys((*quarter, "emotional", "accusing", "pivot"), 0.25)
    expected |= {"clarifying": 0, "certain": 0, "repetition": 0, "agent_voice": 0, "words": 5.5, "opening_words": 9}
    expected |= {"length_variation": words.std() / 5.5, "front_loading": 0.5, "identifiers": 6 / 4}
    assert {name: found[name] for name in USI_FEATURES} == pytest.approx(expected)
    assert [found[f"agent_{name}"] for name in ("words", "question", "polite")] == pytest.approx([5 / 3, 1 / 3, 1 / 3])


def test_a_trigram_must_come_more_than_ten_times_within_turns():
    assert [of(*["Go Right now", "No"] * times)["repetition"] for times in (10, 11)] == [0, 1]
    assert of(*["go right", "No"] * 30)["repetition"] == 0


def test_stop_tokens_reasoning_and_a_suggested_opener_are_not_the_users_style():
    messages = (
        Message("assistant", "Welcome! How may I help?"),
        Message("user", "Hello, please help me with my order, thank you", suggested=True),
        Message("assistant", "Which"),
        Message("user", "the blue", reasoning="please, thanks"),
        Message("assistant", "Done"),
        Message("user", "###STOP###"),
    )
    found = described(replace(episode(0, "x"), messages=messages), load_word_lists())
    assert (found["turns"], found["suggested_turns"]) == (1, 1)
    assert [found[name] for name in ("words", "polite", "opening_words", "agent_words")] == [2, 0, None, 1]


def test_gpt_4o_is_far_more_polite_than_people_and_has_far_fewer_short_turns():
    """People in tau-usi: 15.3% polite, and 29.0% of at most three words."""
    shared()
    found = features(message_frame(real_episodes("upstream-airline/*.gz")), load_word_lists())
    polite, short = found.select(pl.col("polite", "short").mean()).row(0)
    assert polite > 2 * 0.153 and short < 0.29 / 5
