"""The statistical marts, on made-up outcomes whose truth is known."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.frames import episodes, people, sources_of
from simgap.report.findings.sentences import worst_group
from simgap.study.task_selection import TaskSelection
from simgap.warehouse.marts.registry import MARTS, computed

RATES = np.linspace(0.05, 0.95, 60)
DIALECT = {"dialect": ["A", "B"] * 200}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def frame(sources, name):
    return computed([name], sources)[name]


def rows(sources, name, **where):
    return frame(sources, name).filter(True, **where).to_dicts()


def row(sources, name, **where):
    (found,) = rows(sources, name, **where)
    return found


def warnings(sources):
    return {found["check_name"] for found in rows(sources, "data_quality", severity="warning")}


def test_a_verdict_takes_evidence_either_way(rng):
    simulators = [
        episodes(rng, RATES, 60, "true"),
        episodes(rng, RATES**0.4, 5, "kind"),
        episodes(rng, RATES, 1, "once"),
    ]
    sources = sources_of([people(rng, RATES, 1000), *simulators])
    found = {r["simulator"]: r for r in rows(sources, "calibration")}
    verdicts = {name: r["verdict"] for name, r in found.items()}
    assert verdicts == {"true": "can_stand_in", "kind": "cannot_stand_in", "once": "undecided"}
    assert found["once"]["data_needed"] >= 4
    assert found["true"]["ece_ci_low"] == 0 < found["kind"]["ece_ci_low"]
    assert {r["direction"] for r in rows(sources, "calibration_levels", simulator="kind")} - {None} == {"overestimates"}
    pair = row(sources, "simulator_pairs", simulator="kind", other_simulator="true")
    mirror = row(sources, "simulator_pairs", simulator="true", other_simulator="kind")
    assert pair["closer"] == mirror["closer"] == "true"
    assert (pair["ece"], pair["ci_low"]) == (mirror["other_ece"], -mirror["ci_high"])
    narrow = sources_of([people(rng, RATES, 1000), simulators[0]], analysis={"margin": 0.01})
    assert row(narrow, "calibration")["verdict"] == "undecided"


def test_a_simulator_can_be_right_for_one_group_and_wrong_for_another(rng):
    sources = sources_of([people(rng, RATES, 400, np.tile([0, -1.5], 200)), episodes(rng, RATES, 10)], DIALECT)
    verdicts = [row(sources, "calibration", group_name=name)["verdict"] for name in "AB"]
    assert verdicts[0] != verdicts[1] == "cannot_stand_in"


def test_levels_can_come_from_a_reference_simulator(rng):
    frames = [people(rng, RATES, 50), episodes(rng, RATES, 5), episodes(rng, np.ones(60), 5, "easy")]
    sources = sources_of(frames, analysis={"reference_simulator": "easy"})
    assert row(sources, "calibration_levels", simulator="s")["level"] == 1
    found = row(sources, "calibration", simulator="s")
    assert (found["levels_from"], found["ece"]) == ("easy", pytest.approx(abs(found["signed_gap"])))
    assert "no_reference_simulator" in warnings(sources_of(frames, analysis={"reference_simulator": "typo"}))


def test_robustness_keeps_to_common_tasks_and_can_leave_out_those_that_doing_nothing_passes(rng):
    free = np.arange(60) < 15
    frames = [episodes(rng, free * 1.0, 2, "idle"), episodes(rng, np.ones(60), 2, "ace", range(50))]
    sources = sources_of([*frames, episodes(rng, RATES, 2, "stub", range(3))], idle=map(str, range(15)))
    idle = row(sources, "robustness", simulator="idle")
    assert (idle["tasks"], idle["success_rate"], idle["nontrivial_success_rate"]) == (50, pytest.approx(0.3), 0)
    assert 0.5 < idle["spread_ci_low"] < idle["spread"] == pytest.approx(0.7)
    assert row(sources, "success", simulator="idle")["nontrivial_success_rate"] == 0
    assert "under half" in row(sources, "robustness", simulator="stub")["reason"]


def test_a_ranking_holds_or_changes_only_beyond_noise(rng):
    skill = {"weak": RATES**3, "strong": RATES**0.3}
    frames = [people(rng, rates, 100, agent=name) for name, rates in skill.items()]
    for name, other in (("weak", "strong"), ("strong", "weak")):
        users = {"true": skill[name], "backwards": skill[other], "blind": RATES}
        frames += [episodes(rng, rates, 5, simulator, agent=name) for simulator, rates in users.items()]
    found = {r["simulator"]: r for r in rows(sources_of(frames), "rankings", other_kind="human")}
    assert {name: r["verdict"] for name, r in found.items()} == {
        "true": "holds",
        "backwards": "changes",
        "blind": "undecided",
    }
    assert found["backwards"]["reversals"] == ["weak > strong"]


def test_the_study_sets_attributes_references_crossings_and_covariates(rng):
    answers = DIALECT | {
        "region": ["N", "N", "S", "S"] * 100,
        "age": ["18–34"] * 300 + ["55+"] * 100,
        "pet": ["cat"] * 400,
    }
    # Only B speakers of the south fare worse.
    frames = [people(rng, RATES, 400, np.tile([0, 0, 0, -2], 100)), episodes(rng, RATES, 5)]
    analysis = {
        "attributes": ["Dialect", "age", "shoe size"],
        "reference_groups": {"dialect": "b", "age": "18-34"},
        "crossings": [["dialect", "region"]],
        "covariates": ["age"],
    }
    sources = sources_of(frames, answers, analysis=analysis)
    references = {r["attribute"]: r["reference_group"] for r in rows(sources, "disparities")}
    assert references == {"dialect": "B", "age": "18–34", "dialect × region": "B × N"}
    north, south = (row(sources, "disparity_tests", stratum=name) for name in "NS")
    assert north["ci_low"] < 0 < north["ci_high"] < south["ci_low"]
    assert south["adjusted_for"] == "age, level"
    assert row(sources, "disparity_tests", kind="interaction")["p_value"] < 0.001
    assert warnings(sources) == {"unknown_attribute"}


def test_groups_that_share_no_tasks_get_no_figure(rng):
    hard, easy = [*range(0, 30, 2), *range(30, 60, 6)], [*range(1, 30, 6), *range(31, 60, 2)]
    frames = [people(rng, RATES, 200, tasks=hard), people(rng, RATES, 200, tasks=easy, first=200)]
    sources = sources_of([*frames, episodes(rng, RATES, 40)], {"dialect": ["A"] * 200 + ["B"] * 200})
    first, second = rows(sources, "disparities")
    assert second["success_rate"] - first["success_rate"] > 0.15
    assert (second["gap"], second["adjusted_gap"], second["p_value"]) == (None, None, None)
    tested = row(sources, "disparity_tests")
    assert tested["beta"] is None and "too few tasks" in tested["reason"] and "too few tasks" in second["reason"]


def test_equal_groups_with_different_mixes_of_tasks_show_no_disparity(rng):
    hard, easy = [*range(30)] * 6 + [*range(30, 60)], [*range(30)] + [*range(30, 60)] * 6
    frames = [people(rng, RATES, 200, tasks=hard), people(rng, RATES, 200, tasks=easy, first=200)]
    sources = sources_of([*frames, episodes(rng, RATES, 1)], {"dialect": ["A"] * 200 + ["B"] * 200})
    found = row(sources, "disparities", group_name="B")
    assert found["gap"] is None and "mix of tasks" in found["reason"] and found["p_value"] > 0.05
    assert row(sources, "disparity_tests")["p_value"] > 0.05


def test_no_mart_gives_a_figure_for_a_group_of_four(rng):
    sources = sources_of([people(rng, RATES, 60), episodes(rng, RATES, 5)], {"dialect": ["A", "B"] * 28 + ["C"] * 4})
    for name in ("calibration", "corrected_success", "disparities", "disparity_tests"):
        found = row(sources, name, group_name="C")
        figures = [key for key, value in found.items() if isinstance(value, float) and not key.startswith("simulated")]
        assert (figures, "fewer than 5" in found["reason"]) == ([], True), name


def test_personas_are_set_against_the_groups_that_they_play(rng):
    lowered, frames, simulators = RATES**2.5, [], {}
    for family, rates in (("faithful", lowered), ("flat", RATES)):
        for dialect, theirs in (("a", RATES), ("B", rates)):
            frames.append(episodes(rng, theirs, 30, family + dialect))
            simulators[family + dialect] = {"model": family, "persona": {"Dialect": dialect}}
    frames += [people(rng, RATES, 600), people(rng, lowered, 600, first=600)]
    sources = sources_of(
        frames, {"dialect": ["A"] * 600 + ["B"] * 600}, simulators=simulators, analysis={"margin": 0.08}
    )
    assert {r["family"]: r["verdict"] for r in rows(sources, "persona_disparities")} == {
        "faithful": "matches",
        "flat": "differs",
    }


def test_the_corrected_estimate_undoes_a_lopsided_draw_and_says_when_it_gains_nothing(rng):
    easy = people(rng, RATES, 300, tasks=[0, 5, 10, 20, 30, *range(40, 60)])
    simulators = [episodes(rng, RATES, 40, "true"), episodes(rng, np.full(60, 0.5), 5, "blind")]
    sources = sources_of([easy, *simulators])
    good, blind = (row(sources, "corrected_success", simulator=name) for name in ("true", "blind"))
    assert good["ci_low"] < 0.5 < good["ci_high"] < good["human_rate"]
    assert good["gains"] and good["episodes_gained"] > 1200 and "random draw" in good["caveat"]
    assert not blind["gains"] and "too little" in blind["no_gain_because"]
    everything = row(sources_of([people(rng, RATES, 300), simulators[0]]), "corrected_success")
    assert (everything["episodes_gained"], everything["gains"]) == (pytest.approx(0, abs=1e-6), False)


def test_tasks_picked_by_a_plan_are_weighted_by_its_levels(rng):
    rates = np.where(np.arange(60) < 54, 1 - 1e-9, 1e-9)
    plan = TaskSelection("b", "a", [str(n) for n in range(51, 57)], {str(n): round(rates[n]) for n in range(60)})
    frames = [people(rng, rates, 30, tasks=range(51, 57)), episodes(rng, np.ones(60), 5)]
    assert row(sources_of(frames), "corrected_success")["corrected_rate"] == pytest.approx(0.5)
    assert row(sources_of(frames, plan=plan), "corrected_success")["corrected_rate"] == pytest.approx(0.9)
    plan.levels["0"] = 0.4
    assert "none did level 40%" in row(sources_of(frames, plan=plan), "corrected_success")["reason"]


def with_agents(rng, count, trials=6, tasks=None):
    """The simulator flatters weak agents most."""
    for at, power in enumerate(np.linspace(4, 0.5, count)):
        yield people(rng, RATES**power, 150, tasks=tasks, agent=str(at))
        yield episodes(rng, RATES ** (0.4 + power / 5), trials, agent=str(at))


def test_a_trend_in_capability_is_found_from_episodes_that_the_gap_does_not_use(rng):
    sources = sources_of(list(with_agents(rng, 9)))
    found = rows(sources, "capability")
    assert {r["capability_source"] for r in found} == {"held_out_trials"}
    first_half = sources["episodes"].filter(pl.col("trial") < 3, agent="0", simulator="s")["success"].mean()
    assert found[0]["capability"] == pytest.approx(first_half)
    assert found[0]["signed_gap"] != row(sources, "calibration", agent="0")["signed_gap"]
    trend = row(sources, "capability_trends")
    assert trend["ci_high"] < 0 and trend["p_value"] < 0.05 and trend["changepoint"] is not None
    assert (
        rows(sources_of(list(with_agents(rng, 2, 1, range(40)))), "capability")[0]["capability_source"]
        == "other_episodes"
    )


def test_too_few_agents_or_trials_give_a_reason_and_no_trend(rng):
    frames = list(with_agents(rng, 5, trials=1))
    assert "declare it" in rows(sources_of(frames), "capability")[0]["reason"]
    declared = {str(at): {"recorded": True, "capability": float(at)} for at in range(5)}
    trend = row(sources_of(frames, agents=declared), "capability_trends")
    assert trend["rho"] < 0 and trend["changepoint"] is None and "needs 8" in trend["reason"]
    assert "needs 5" in row(sources_of(frames[:8], agents=declared), "capability_trends")["reason"]
    del declared["0"]
    assert "undeclared_capability" in warnings(sources_of(frames, agents=declared))


def test_no_result_depends_on_the_order_of_episodes(rng):
    frames = [*with_agents(rng, 2), episodes(rng, RATES, 3, "other", agent="0")]
    answers = {"dialect": ["A", "B"] * 75, "age": ["18–34", "35–54", "55+"] * 50}
    shuffled = pl.concat(frames).sample(fraction=1, shuffle=True, seed=1)
    first, second = (computed(list(MARTS), sources_of(given, answers)) for given in (frames, [shuffled]))
    for name in MARTS:
        assert_frame_equal(first[name], second[name], check_exact=True)


def test_tiny_and_ragged_studies_never_break_a_mart(rng):
    for _ in range(6):
        rates, frames = rng.choice([1e-9, 0.5, 1 - 1e-9], 8), []
        for agent in "ab":
            frames.append(people(rng, rates, rng.integers(1, 25), tasks=range(rng.integers(4, 9)), agent=agent))
            for name in "xyz":
                frames.append(
                    episodes(
                        rng, rates, rng.integers(1, 4), name, rng.permutation(8)[: rng.integers(1, 9)], agent=agent
                    )
                )
        answers = {"dialect": rng.choice(["A", "B", None], 25), "age": rng.choice(["18–34", "55+"], 25)}
        personas = {name: {"model": "m", "persona": {"dialect": dialect}} for name, dialect in ("xA", "yB")}
        sources = sources_of(frames, answers, simulators=personas, analysis={"weight_by_level": bool(rng.integers(2))})
        for name, mart in computed(list(MARTS), sources).items():
            floats = mart.select(pl.selectors.float())
            assert all(column.drop_nulls().is_finite().all() for column in floats), name


def test_a_study_with_only_crossed_groups_still_has_a_summary(rng):
    sources = sources_of(
        [people(rng, RATES, 40)], {"dialect": ["A", "B"] * 20, "age": ["55+"] * 40}, analysis={"attributes": []}
    )
    assert "Lowest group: dialect × age" in worst_group(rows(sources, "disparities")).text
