"""Style, USI, fidelity and interventions, on made-up episodes whose truth is known."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import cohen_kappa_score

from benchmarks.frames import episodes, outcomes, people, sources_of
from schemas import core
from simgap.stats.agreement import kappa
from tests.simgap.warehouse.marts.test_statistics import RATES, row, rows


def with_features(sources, **by_simulator):
    """Every feature is 0.5, but for those given for a simulator."""

    def filled(table, **fixed):
        lists = {name: [] for name, kind in table.types().items() if kind.is_nested()}
        return table.from_rows(
            dict.fromkeys(table.types(), 0.5)
            | lists
            | fixed
            | {"episode_id": episode_id}
            | by_simulator.get(simulator, {})
            for episode_id, simulator in sources["episodes"].select("episode_id", "simulator").rows()
        )

    return sources | {
        "features": filled(core.Features, word_lists="ours"),
        "writing": filled(core.Writing, suggested_turns=0),
        "episodes": sources["episodes"].with_columns(tool_calls=2),
    }


def twins(**settings):
    """People, and simulators with just their outcomes."""
    success, task = np.arange(20) % 3 == 0, range(20)
    frames = [outcomes(success, task, participant_id=[f"p{n}" for n in task])]
    return sources_of([*frames, *(outcomes(success, task, simulator=name) for name in ("same", "gushing"))], **settings)


def test_a_source_against_itself_scores_100_and_each_feature_moves_its_own_dimension():
    sources = with_features(twins(), gushing={"polite": 1.0})
    same, gushing = (row(sources, "usi", simulator=name) for name in ("same", "gushing"))
    assert [same[name] for name in ("d1", "d2", "d3", "d4", "usi", "ece", "terms")] == [100] * 5 + [0, 5]
    assert [gushing[f"d{n}"] for n in (1, 2)] == pytest.approx([100 * (6 + 2 / 3) / 7, 100])
    assert row(sources, "style", simulator="gushing", measure="user_politeness")["difference"] == 0.5


def test_eval_is_the_distance_between_answers_and_one_left_out_counts_as_random():
    sources, answers = with_features(twins()), []
    for episode_id, simulator in sources["episodes"].select("episode_id", "simulator").rows():
        given = {None: ("5 (Excellent)", "Too few"), "same": ("4", "too many"), "gushing": ("5", None)}[simulator]
        answers += [
            (episode_id, name, None, answer)
            for name, answer in zip(("overall_score", "question_amount_preference"), given, strict=True)
        ]
    sources = dict(sources, surveys=core.Surveys.from_rows(answers))
    found = [row(sources, "usi", simulator=name) for name in ("same", "gushing")]
    assert [one["eval"] for one in found] == pytest.approx([100 * (1 - 0.25 / 2), 100 * (1 - 1 / 3 / 2)])
    assert found[0]["terms"] == 6


def test_cohorts_give_the_ceiling_and_a_given_map_sets_the_bins():
    task = np.arange(10)
    first, second = (
        outcomes(task < 5 if name == "1" else task >= 5, task, participant_id=name).with_columns(cohort=pl.lit(name))
        for name in "12"
    )
    sources = with_features(sources_of([first, second, outcomes(task < 5, task, simulator="s")]))
    assert (row(sources, "usi", user_kind="human")["ece"], row(sources, "usi", simulator="s")["ece"]) == (1, 0.5)
    one_bin = dict(sources, usi_difficulty={f"retail_{n}": 0.5 for n in task})
    assert row(one_bin, "usi", simulator="s")["ece"] == 0


def test_ufs_counts_only_episodes_whose_outcome_is_known():
    verdicts = [
        ("met", "met"),
        ("met", "not_applicable"),
        ("violated", "met"),
        ("met", None),
        ("not_applicable",) * 2,
        ("violated", None),
    ]
    sources = sources_of([outcomes([1, 0, 1, 1, 1, 1], range(6), simulator="s")])
    rulings = core.Rulings.from_rows(
        {"episode_id": f"a s {task} 0", "kind": "criterion", "ruling_index": at, "subject": "", "positions": []}
        | {"family": ("groundedness", "goal_deviation")[at], "verdict": verdict}
        for task, pair in enumerate(verdicts)
        for at, verdict in enumerate(pair)
    )
    sources = dict(sources, rulings=rulings)
    found = row(sources, "fidelity", family="all")
    names = ("episodes", "without_verdict", "ufs", "violation_rate_in_successes", "rule_pass_rate")
    assert [found[name] for name in names] == [3, 2, pytest.approx(2 / 3), 0.5, None]
    assert row(sources, "fidelity", family="groundedness")["ufs"] == pytest.approx(0.6)


def test_an_intervention_that_mends_calibration_shows_it_and_one_that_does_nothing_rarely_seems_to():
    rng, simulators = (
        np.random.default_rng(0),
        {name: {"recorded": True, "baseline": "base"} for name in ("fix", *"abcdefghij")},
    )
    frames = [people(rng, RATES, 200), episodes(rng, RATES**0.3, 5, "base"), episodes(rng, RATES, 9, "fix")]
    frames += [episodes(rng, RATES**0.3, 5, name) for name in "abcdefghij"]
    sources = with_features(sources_of(frames, simulators=simulators), fix={"polite": 0.2})
    found = {one["measure"]: one for one in rows(sources, "interventions", simulator="fix")}
    assert max(found[name]["ci_high"] for name in ("ece", "success", "user_politeness")) < 0
    assert sum(one["beyond_noise"] for one in rows(sources, "interventions", measure="ece")) <= 2


def test_error_rates_are_compared_on_common_tasks_and_never_for_a_small_group():
    rng = np.random.default_rng(0)
    sources = sources_of(
        [people(rng, RATES, 40, tasks=range(30)), episodes(rng, RATES, 2)], {"age": ["a"] * 36 + ["b"] * 4}
    )
    sources = dict(sources, episodes=sources["episodes"].with_columns(extra_action=pl.col("task_id").cast(int) >= 30))
    found = {r["group_name"]: r for r in rows(sources, "error_types", simulator="s", error_type="extra_action")}
    assert [(found[name]["rate"], found[name]["difference"]) for name in ("all", "a", "b")] == [
        (0.5, 0),
        (0.5, 0),
        (0.5, None),
    ]
    assert {r["failures"] for r in rows(sources, "error_sources", user_kind="human", group_name="b")} == {None}


def test_kappa_is_scikit_learns():
    first, noise = np.random.default_rng(0).integers(0, 4, (2, 90))
    second = np.where(noise < 3, first, 0)
    assert kappa(first, second).value == pytest.approx(cohen_kappa_score(first, second))
