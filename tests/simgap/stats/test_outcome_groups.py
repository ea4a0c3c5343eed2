"""Against statsmodels, and against made-up worlds whose answer is known."""

import numpy as np
import pytest
import statsmodels.api as sm

from simgap.stats.checked_judge import corrected
from simgap.stats.outcome_groups import Sample, change, gaps, means


def sample(values, people=None, topics=None, **more):
    nobody = np.zeros(len(values), int)
    people = np.arange(len(values)) if people is None else people
    return Sample(np.asarray(values, float), people, nobody if topics is None else topics, **more)


def test_a_gap_is_the_regressions_with_an_effect_for_each_topic_and_its_interval_is_clustered():
    rng = np.random.default_rng(0)
    people, topics = rng.integers(0, 80, 900), rng.integers(0, 6, 900)
    group = (people % 3 == 0).astype(int)
    values = rng.normal(size=80)[people] + topics + 0.8 * group + rng.normal(size=900)
    fitted = sm.OLS(values, np.column_stack([group, np.eye(6)[topics]])).fit()
    assert gaps(sample(values, people, topics), group)[1].value == pytest.approx(fitted.params[0])
    alone = sm.OLS(values, np.ones(900)).fit(cov_type="cluster", cov_kwds={"groups": people}, use_t=True)
    ((found, count),) = means(sample(values, people), np.zeros(900, int))
    assert ([found.low, found.high], count) == (pytest.approx(alone.conf_int()[0]), 80)


def test_a_group_that_only_asks_for_harder_things_has_no_gap():
    rng = np.random.default_rng(1)
    group = rng.integers(0, 2, 4000)
    hard = (rng.random(4000) < np.where(group, 0.8, 0.2)).astype(int)
    values = rng.random(4000) < np.where(hard, 0.4, 0.9)
    assert gaps(sample(values), group)[1].p_value < 1e-6
    within = gaps(sample(values, topics=hard), group)[1]
    assert abs(within.value) < 0.04 and within.p_value > 0.05


@pytest.mark.parametrize("rate", [0.5, 0.97])
def test_a_few_people_with_many_chats_raise_no_false_alarm(rate):
    rng, alarms = np.random.default_rng(2), 0
    for _ in range(300):
        people = np.repeat(np.arange(60), rng.geometric(0.1, 60))
        values = rng.random(len(people)) < rng.beta(4 * rate, 4 * (1 - rate), 60)[people]
        alarms += gaps(sample(values, people), (people < 8).astype(int))[1].p_value < 0.05
    assert alarms <= 0.065 * 300


def test_a_step_is_found_on_its_day_and_days_that_merely_wobble_show_none():
    rng, day = np.random.default_rng(3), np.repeat(np.arange(14), 300)

    def found(step):
        return change(sample(rng.random(len(day)) < 0.7 + rng.normal(0, 0.04, 14)[day] - step * (day >= 9)), day)

    assert sum(found(0).p_value < 0.05 for _ in range(60)) <= 5
    real = found(0.25)
    assert real.day == 9 and real.p_value < 0.01 and real.value == pytest.approx(-0.25, abs=0.08)


@pytest.mark.parametrize(("truth", "chats"), [(0.7, 2000), (0.9, 600)])
def test_a_judge_who_is_right_80_percent_of_the_time_is_corrected_by_150_labels(truth, chats):
    rng, covered, covered_without = np.random.default_rng(4), 0, 0
    everyone, people = np.zeros(chats, int), np.arange(chats) // 2
    for _ in range(1000):
        true = (rng.random(chats) < truth).astype(float)
        judged = np.where(rng.random(chats) < 0.8, true, 1 - true)
        labels = np.where(rng.permutation(chats) < 150, true, np.nan)
        values = corrected(judged, labels, people).values
        ((ours, _),) = means(sample(values, people, is_rate=True, is_corrected=True), everyone)
        covered += ours.low <= truth <= ours.high
        covered_without += abs(judged.mean() - truth) < 0.04
    assert covered >= 930 and covered_without < 100


def test_labels_from_the_happy_alone_are_seen_to_be_no_random_sample():
    rng = np.random.default_rng(5)
    true = (rng.random(2000) < 0.6).astype(float)
    judged, people = np.where(rng.random(2000) < 0.8, true, 1 - true), np.arange(2000)
    assert corrected(judged, np.where(rng.random(2000) < 0.02 + 0.2 * true, true, np.nan), people).is_selected
    assert not corrected(judged, np.where(rng.random(2000) < 0.15, true, np.nan), people).is_selected


def test_a_corrected_rate_that_lands_past_an_end_keeps_a_wide_interval():
    values = np.array([1.1] * 6 + [1.1, 1.1, -3] * 10)
    (small, _), _ = means(sample(values, is_rate=True, is_corrected=True), (np.arange(36) >= 6).astype(int))
    assert small.value == small.high == 1 and small.low < 0.6


@pytest.mark.parametrize(("strays", "has_gap"), [(1, False), (5, True)])
def test_a_group_with_a_topic_of_its_own_has_a_gap_only_where_enough_of_it_meets_the_rest(strays, has_gap):
    topics = np.repeat([0, 1], 60)
    group = (np.arange(120) >= 60 - strays).astype(int)
    values = np.random.default_rng(0).random(120) < 0.8
    assert (gaps(sample(values, topics=topics), group)[1].value is not None) == has_gap
