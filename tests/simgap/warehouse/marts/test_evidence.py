"""Which batches, people and tasks a verdict rests on, with made-up outcomes whose truth is known."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

from benchmarks.frames import episodes, people, sources_of
from benchmarks.mess import Mess, arriving, as_frame, night
from simgap.report.findings.decision import decide
from simgap.report.findings.sentences import corrected_success
from simgap.report.findings.standing_in import calibration_verdict
from simgap.study.task_selection import TaskSelection
from tests.simgap.warehouse.marts.test_statistics import RATES, row, rows

FIGURES = ("ece", "ece_floor", "p_value", "benchmark_gap", "benchmark_gap_ci_low", "benchmark_verdict")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def calibration(*frames, **settings):
    return row(sources_of(frames, **settings), "calibration", attribute="all")


def test_five_copies_of_each_conversation_say_what_one_does(rng):
    theirs, played = people(rng, RATES, 120), Mess(copies=1).play(rng, RATES, 5)
    five, one = (calibration(theirs, as_frame(part)) for part in (played, played.where(slice(60))))
    assert [five[name] for name in FIGURES] == pytest.approx([one[name] for name in FIGURES])
    assert (five["simulated_episodes"], five["independent_episodes"]) == (300, 60)
    assert "raise its temperature" in calibration_verdict(five).text


def test_a_real_gap_within_the_margin_is_no_reason_to_reject(rng):
    found = calibration(people(rng, RATES, 3000), episodes(rng, RATES + 0.03, 200))
    assert found["p_value"] < 0.05 and found["benchmark_verdict"] == "can_stand_in"
    assert decide([found], [], ()).claim.startswith("Use s:")


def test_only_a_recorded_draw_lets_peoples_tasks_speak_for_the_rest(rng):
    rates, ids = np.tile(RATES, 2), [str(task) for task in range(120)]
    theirs, simulated = people(rng, rates, 1500, tasks=range(80)), episodes(rng, rates, 100)
    found = calibration(theirs, simulated)
    assert (found["benchmark_verdict"], found["verdict"], found["covered_tasks"]) == ("undecided", "undecided", 80)
    text = calibration_verdict(found).text
    assert "within the margin on the tasks that people did" in text and "like these" not in text
    assert (
        "no corrected success rate" in corrected_success(row(sources_of([theirs, simulated]), "corrected_success")).text
    )

    plan, dealt = TaskSelection("b", "a", ids, dict.fromkeys(ids, 1), "spread"), pl.lit("collected").alias("origin")
    assert calibration(theirs, simulated, plan=plan)["benchmark_verdict"] == "undecided"
    assert calibration(theirs.with_columns(dealt), simulated, plan=plan)["benchmark_verdict"] == "can_stand_in"
    assert calibration(theirs, simulated, analysis={"random_tasks": True})["benchmark_verdict"] == "can_stand_in"


def test_one_task_that_nobody_did_cannot_move_the_gap_far_enough_to_matter(rng):
    found = calibration(people(rng, RATES, 1500, tasks=range(59)), episodes(rng, RATES, 100))
    assert (found["benchmark_verdict"], found["covered_tasks"]) == ("can_stand_in", 59)


def test_people_are_set_against_the_version_of_the_agent_that_they_met(rng):
    def night_of(number, rates, version):
        return episodes(rng, rates, 60, batch=night(number), agent_version=version, user_version="u").with_columns(
            pl.col("trial") + 60 * number
        )

    old, new = (
        people(rng, RATES**2, 1000, agent_version="old"),
        people(rng, RATES, 1000, first=1000, agent_version="new"),
    )
    first, second = night_of(0, RATES**2, "old"), night_of(1, RATES, "new")
    found = calibration(old, new, first, second)
    assert (found["benchmark_verdict"], found["batch"], found["other_version_episodes"]) == (
        "can_stand_in",
        night(1),
        4000,
    )
    found = calibration(old, first, second)
    assert (found["benchmark_verdict"], found["batch"]) == ("can_stand_in", night(0))
    assert "earlier version of the agent" in decide([found], [], ()).text
    found = calibration(old, second)
    assert found["benchmark_verdict"] == "undecided" and "another version" in calibration_verdict(found).text


def test_people_who_fare_better_as_time_goes_on_give_no_verdict_unless_their_group_explains_it(rng):
    is_early = np.arange(600) < 400
    theirs = people(rng, RATES, 600, -1.5 * is_early, stored_at=arriving(np.repeat(np.arange(600), 4)))
    found = calibration(theirs, simulated := episodes(rng, RATES, 20))
    assert found["benchmark_verdict"] == "undecided" and "as if the agent had changed" in found["reason"]
    by_country = calibration(theirs, simulated, answers={"country": np.where(is_early, "A", "B")})
    assert by_country["benchmark_verdict"] == "cannot_stand_in"


def test_unchanged_nights_are_pooled_and_changed_ones_are_not(rng):
    theirs, played = people(rng, RATES, 300), Mess().play(rng, RATES, 5, 6)
    nights = as_frame(played, nightly=True)
    assert calibration(theirs, nights)["simulated_episodes"] == 6 * 300
    assert row(sources_of([theirs, nights]), "success", simulator="s")["batch"] == night(5)
    reworded = nights.with_columns(user_settings=pl.Series(np.where(played.batch < 4, "old", "new")))
    worse = nights.with_columns(pl.col("success") & pl.Series((played.batch >= 4) | (rng.random(1800) < 0.6)))
    for frame in (reworded, worse):
        assert calibration(theirs, frame)["batch"] == f"{night(4)}, {night(5)}"
    assert calibration(theirs, nights, batches=[night(5)])["batch"] == night(5)


def test_errors_make_no_agent_better_and_no_night_a_shift(rng):
    hanging = Mess(errors=(0.9, 0))
    frames = [as_frame(Mess().play(rng, RATES, 5), agent="old"), as_frame(hanging.play(rng, RATES, 5), agent="new")]
    found = row(sources_of(frames), "agent_pairs", agent="new")
    assert found["difference"] > 0.2 and found["ci_low"] < 0 and found["verdict"] != "better" and found["errors"] > 100
    quiet, last = as_frame(Mess().play(rng, RATES, 5, 7), nightly=True), as_frame(hanging.play(rng, RATES, 5))
    last = last.with_columns(pl.col("trial") + 35, batch=pl.lit(night(7)))
    found = rows(sources_of([quiet, last]), "history")[-1]
    assert found["shift"] > 0.2 and not found["shift_flag"]


def test_people_of_no_known_version_did_not_meet_one_that_came_after_them(rng):
    def night_of(number, rates):
        stored_at = pl.Series([datetime(2026, 1, 2 + number)] * 3600)
        played = episodes(rng, rates, 60, batch=night(number), agent_version=f"v{number}", stored_at=stored_at)
        return played.with_columns(pl.col("trial") + 60 * number)

    frames = people(rng, RATES**2, 1000), night_of(0, RATES**2), night_of(1, RATES)
    found = calibration(*frames)
    assert (found["benchmark_verdict"], found["batch"]) == ("can_stand_in", night(0))
    assert calibration(*frames, batches=[night(1)])["benchmark_verdict"] == "cannot_stand_in"


def test_trials_that_always_agree_in_other_words_make_no_agent_better(rng):
    def verdict():
        frames = [as_frame(Mess(copies=1, copies_show=False).play(rng, RATES, 5), agent=name) for name in "xy"]
        return row(sources_of(frames), "agent_pairs", agent="x")["verdict"]

    assert sum(verdict() in ("better", "worse") for _ in range(20)) <= 2
