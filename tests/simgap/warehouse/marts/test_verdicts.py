"""The two verdicts, on made-up outcomes whose truth is known."""

import numpy as np
import polars as pl
import pytest

import simgap
from benchmarks import decision_studies as studies
from benchmarks.frames import episodes, people, sources_of
from benchmarks.studies import average
from simgap.report.findings.standing_in import calibration_verdict
from simgap.report.findings.summary import summarise
from simgap.stats.power import Design
from simgap.warehouse.marts.registry import computed
from tests.support import build_and_show, ingest, log, query, said, write_logs

RATES = np.linspace(0.05, 0.95, 60)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def calibration(*frames):
    (row,) = simgap.analyse(pl.concat(frames, how="diagonal_relaxed"), random_tasks=True)["calibration"].to_dicts()
    return row


def unscored(frame, where):
    return frame.with_columns(success=pl.when(~where).then("success"))


def test_a_simulator_can_be_right_on_this_benchmark_and_undecided_on_tasks_like_these(rng):
    rates = np.linspace(0.3, 0.7, 6)
    found = calibration(people(rng, rates, 1500), episodes(rng, rates, 1000))
    assert (found["benchmark_verdict"], found["verdict"]) == ("can_stand_in", "undecided")
    assert found["benchmark_gap_ci_low"] < 0 < found["benchmark_gap_ci_high"] < 0.05 < found["gap_ci_high"]
    text = calibration_verdict(found).text
    assert text.startswith("On this benchmark, s can stand in") and "For other tasks like these" in text


def test_each_task_counts_once_and_those_that_nobody_did_widen_the_interval(rng):
    frames = people(rng, RATES, 100, tasks=[0] * 20 + [*range(20)]), episodes(rng, RATES, 10, tasks=range(20))
    rates = [frame.group_by("task_id").agg(pl.col("success").mean())["success"].mean() for frame in frames]
    whole, part = calibration(*frames), calibration(*frames, episodes(rng, RATES, 10, tasks=range(20, 60)))
    assert whole["benchmark_gap"] == part["benchmark_gap"] == pytest.approx(rates[1] - rates[0])
    assert (whole["benchmark_tasks"], part["benchmark_tasks"]) == (20, 60)
    assert part["benchmark_gap_ci_high"] > whole["benchmark_gap_ci_high"]


def test_a_verdict_that_abandoned_episodes_could_change_is_undecided(rng):
    frames = people(rng, RATES, 1000), episodes(rng, RATES, 60)
    assert calibration(*frames)["benchmark_verdict"] == "can_stand_in"
    left = unscored(people(rng, RATES, 200, first=1000), pl.lit(True))
    found = calibration(*frames, left)
    assert (found["benchmark_verdict"], found["verdict"], found["abandoned_episodes"]) == (
        "undecided",
        "undecided",
        800,
    )
    assert "if abandoned episodes count as failures" in calibration_verdict(found).text and not found["people_needed"]
    assert "if errors count as failures" in calibration(*frames, left.with_columns(status=pl.lit("error")))["reason"]
    assert calibration(frames[0], episodes(rng, RATES**0.3, 60), left)["benchmark_verdict"] == "cannot_stand_in"


@pytest.mark.parametrize("done_by_people", [range(60), range(12, 60)])
def test_so_is_one_that_the_simulators_errors_could_change(rng, done_by_people):
    real, is_hard = people(rng, RATES, 1000, tasks=done_by_people), pl.col("task_id").cast(int) < 12
    simulated = episodes(rng, RATES, 60)
    found = calibration(real, unscored(simulated, is_hard))
    assert (found["benchmark_verdict"], found["error_tasks"]) == ("undecided", 12) and "only errors" in found["reason"]
    assert calibration(real, unscored(simulated, is_hard & (pl.col("trial") > 50)))["error_tasks"] == 0
    assert calibration(real, unscored(episodes(rng, RATES**0.2, 60), is_hard))["benchmark_verdict"] == "cannot_stand_in"


def test_an_undecided_verdict_says_how_many_people_and_trials_and_dollars_would_settle_it(rng):
    sources = sources_of([people(rng, RATES, 30), episodes(rng, RATES, 5)])
    costs = {"episode_costs": {("b", "a", "s"): {"agent": 0.03, "user": 0.01}}}
    (found,) = computed(["calibration"], sources | costs)["calibration"].to_dicts()
    assert found["episodes_needed"] == 60 * (found["trials_needed"] - 5) > 0 and 100 < found["people_needed"] < 500
    assert found["cost_to_settle"] == pytest.approx(0.04 * found["episodes_needed"] + 0.12 * found["people_needed"])
    assert f"about {found['people_needed']} more people" in (text := calibration_verdict(found).text) and "$" in text


def test_a_simulator_that_hangs_up_is_never_accepted_or_closest_although_its_rate_fits(workspace):
    def hung_up(task):
        return {"task_id": task, "messages": said("Hello. ###STOP###"), "simulator": "rude"}

    logs = [log(task, False, participant_id=f"p{n}") for task in range(12) for n in range(6)]
    logs += [hung_up(task) | {"trial": n} for task in range(12) for n in range(6)]
    logs += [log(task, task < 2, simulator=name) for task in range(12) for name in ("keen", "eager")]
    ingest(workspace, write_logs(workspace.root / "logs", logs), agent="bot")
    out = build_and_show(workspace)
    (found,) = query(workspace, "FROM marts.calibration WHERE simulator = 'rude'")
    assert (found["benchmark_gap"], found["verdict"], found["benchmark_verdict"]) == (0, *["cannot_stand_in"] * 2)
    told = " ".join(one.text for one in summarise(workspace.warehouse))
    assert "rude cannot stand in for people: it hangs up" in told and "Closest to people: rude" not in told
    assert "Do not rely on the figures with rude: 72 episodes end with" in out
    flagged = query(workspace, "SELECT simulator, affected FROM marts.data_quality WHERE check_name = 'hangs_up'")
    assert flagged == [{"simulator": "rude", "affected": 72}]


def test_groups_that_did_different_tasks_are_not_told_apart_and_a_real_difference_is_found():
    assert max(average(studies.groups_apart, 100, 0.95).values()) <= 0.065
    assert min(average(studies.groups_apart, 30, 0.5, -1.5).values()) >= 0.7


def test_a_plan_that_spreads_people_needs_about_as_many_as_the_studies_did(rng):
    trials = np.full(115, 20)
    design = Design(rng.binomial(trials, rng.beta(0.54, 0.35, 115)), trials, np.arange(115), spread=True)
    assert 125 <= design.to_accept(0.05, 0.8, 115, 20).participants <= 300
