import numpy as np
import pytest

from benchmarks.habit_studies import real_chats
from benchmarks.likeness_studies import mixed, sample, shortened
from benchmarks.studies import average
from simgap.stats.likeness import Change, changes, measures
from simgap.tuning.mix import best_mix, blended
from simgap.tuning.proof import failed_checks, verdict_of
from tests.support import shared

CLOSER, FURTHER = Change(0.05, 0.25, 0.03, 40), Change(0.25, 0.05, 0.03, 40)


def change(value, baseline):
    return Change(value, baseline, 0.03, 40)


@pytest.mark.parametrize(
    ("found", "verdict"),
    [
        ({"absolute_gap": CLOSER}, "better"),
        ({"auc": FURTHER}, "worse"),
        ({"length_gap": CLOSER}, "better"),
        ({"auc": CLOSER, "length_gap": FURTHER}, "cannot tell"),
        ({"absolute_gap": change(0.2, 0.25)}, "cannot tell"),
        ({"absolute_gap": CLOSER, "auc": FURTHER}, "cannot tell"),
        ({"absolute_gap": CLOSER, "worst_group_gap": FURTHER}, "cannot tell"),
    ],
)
def test_better_takes_a_gain_beyond_noise_and_no_loss(found, verdict):
    assert verdict_of(found, []) == verdict


def test_each_use_of_the_test_people_raises_the_bar():
    narrowly = {"auc": change(0.7, 0.765)}
    assert [verdict_of(narrowly, [], use) for use in (1, 2)] == ["better", "cannot tell"]


@pytest.mark.parametrize(
    ("found", "failed"),
    [
        ({"early_stops": change(0.4, 0.1)}, ["early_stops"]),
        ({"early_stops": change(0.2, 0.0)}, []),
        ({"fidelity": change(0.6, 0.95)}, ["fidelity"]),
        ({"goal_overlap": change(0.05, 0.9)}, ["goal_overlap"]),
        ({"goal_overlap": change(0.3, 0.9)}, []),
        ({"auc": change(0.6, 0.9), "ngram_auc": change(0.99, 0.9)}, ["ngram_auc"]),
        ({"auc": change(0.6, 0.9), "ngram_auc": change(0.7, 0.9)}, []),
    ],
)
def test_sabotage_and_fooling_one_classifier_do_not_count_but_becoming_like_people_does(found, failed):
    assert failed_checks(found, {"early_stops": 0.15, "fidelity": 0.9, "goal_overlap": 0.3}) == failed
    assert verdict_of(found | {"absolute_gap": CLOSER}, failed) == ("cannot tell" if failed else "better")


def test_a_mix_finds_the_known_weights():
    task = np.repeat(np.arange(10), 20)
    members = {"always": sample(task, success=np.ones(200)), "never": sample(task, success=np.zeros(200))}
    people = sample(task, success=np.arange(200) % 20 < 6)
    weights = best_mix(members, people, people)
    assert weights == pytest.approx({"always": 0.3, "never": 0.7}, abs=0.02)
    assert measures(people, blended(members, weights))["absolute_gap"] < 0.02


def test_with_nothing_to_gain_it_seldom_claims_better_and_with_much_it_mostly_does():
    assert average(mixed, 40, (0.15, 0.15))["better"] <= 0.065
    assert average(mixed, 10, (0.2, -0.2), 115, 300)["better"] >= 0.7


def test_saying_less_does_not_lower_the_auc_and_is_worse_but_mending_length_is_better():
    shared("people", "star.jsonl.gz")
    real, task = real_chats("star").matrices, np.arange(60)
    people, wordy = sample(task, turns=real[:120:2]), [turns * np.r_[2, [1] * 22] for turns in real[1:120:2]]
    before, after = (sample(task, turns=np.fromiter((one[:most] for one in wordy), object)) for most in (None, 1))
    found = changes(people, after, before)
    assert found["auc"].value == found["auc"].baseline and verdict_of(found, []) == "worse"
    assert shortened(np.random.default_rng(0), 3, None)["better"]


def test_a_gain_that_is_sure_but_slight_is_not_better():
    found = Change(0.99, 1.0, 0.001, 40)
    assert found.direction() < 0 and verdict_of({"auc": found}, []) == "cannot tell"
