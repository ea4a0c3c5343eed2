"""A group in which everyone had one outcome has no odds ratio, and must not take the others' with it."""

import numpy as np
import pytest

from benchmarks.frames import outcomes, sources_of
from benchmarks.habit_studies import records
from simgap.episode.participants import age_band
from tests.simgap.warehouse.marts.test_statistics import row, rows
from tests.support import shared


def study(cells, **analysis):
    """`cells` has the successes and the people of each dialect and region. Everyone did the one task."""
    people = [(*cell, at < successes) for cell, (successes, size) in cells.items() for at in range(size)]
    dialect, region, success = zip(*people, strict=True)
    frame = outcomes(success, [0] * len(people), participant_id=[f"p{at}" for at in range(len(people))])
    return sources_of([frame], {"dialect": dialect, "region": region}, analysis={"attributes": ["dialect"]} | analysis)


def test_casinos_other_groups_keep_their_odds_ratios():
    shared("people", "casino.jsonl.gz")
    people = [one["meta"] for one in records("casino")]
    ids = [f"p{at}" for at in range(len(people))]
    frame = outcomes([one["satisfaction"] >= 4 for one in people], np.zeros(len(ids), int), participant_id=ids)
    answers = {name: [one[name] for one in people] for name in ("ethnicity", "education", "gender")}
    # One person gave their age as 3.
    answers["age"] = [age_band(str(one["age"])) if one["age"] >= 18 else None for one in people]
    sources = sources_of([frame], answers)
    found = {one["group_name"]: one for one in rows(sources, "disparity_tests", attribute="ethnicity")}
    assert found["asian american"]["odds_ratio"] == pytest.approx(0.371, abs=0.001)
    (left_out,) = (one for one in found.values() if "left out" in (one["reason"] or ""))
    assert "succeeded" in left_out["reason"] and left_out["beta"] is None


@pytest.mark.parametrize(("successes", "word"), [(5, "succeeded"), (0, "failed")])
@pytest.mark.parametrize("reference", "AC")
def test_a_group_of_one_outcome_is_left_out_even_as_the_reference(successes, word, reference):
    cells = {"AN": (40, 60), "BN": (20, 40), "CN": (successes, 5)}
    sources = study(cells, reference_groups={"dialect": reference})
    tested, left_out = (row(sources, "disparity_tests", group_name=name) for name in "BC")
    assert (tested["reference_group"], tested["participants"]) == ("A", 100)
    assert tested["odds_ratio"] == pytest.approx(0.5)
    assert left_out["p_value"] is None and left_out["reason"].startswith("left out") and word in left_out["reason"]


def test_with_no_other_group_the_row_blames_the_reference():
    found = row(study({"AN": (60, 60), "BN": (20, 40)}), "disparity_tests")
    assert found["beta"] is None and "every episode of A succeeded" in found["reason"]


def test_a_cell_of_one_outcome_spoils_neither_its_stratum_nor_the_interaction():
    cells = {"AN": (40, 60), "BN": (20, 40), "AS": (20, 60), "BS": (30, 40)}
    crossed = {"crossings": [["dialect", "region"]]}
    without, sources = study(cells, **crossed), study(cells | {"CN": (6, 6), "CS": (3, 6)}, **crossed)
    assert row(sources, "disparity_tests", stratum="N", group_name="B")["odds_ratio"] == pytest.approx(0.5)
    assert row(sources, "disparity_tests", stratum="S", group_name="C")["odds_ratio"] == pytest.approx(2)
    found, expected = (row(one, "disparity_tests", kind="interaction") for one in (sources, without))
    assert found["p_value_raw"] == pytest.approx(expected["p_value_raw"]) and found["p_value_raw"] < 0.01
    assert found["reason"].startswith("C is left out: every episode of C × N succeeded")


def test_a_group_that_has_one_outcome_once_a_covariate_is_allowed_for_is_left_out():
    """Everyone of the south failed, so the south tells nothing, and C's other people all succeeded."""
    cells = {"AN": (40, 60), "BN": (20, 40), "CN": (5, 5), "AS": (0, 5), "CS": (0, 3)}
    sources = study(cells, covariates=["region"])
    assert row(sources, "disparity_tests", group_name="B")["odds_ratio"] == pytest.approx(0.5)
    assert "do not foretell succeeded" in row(sources, "disparity_tests", group_name="C")["reason"]


@pytest.mark.parametrize("successes", range(38, 43))
def test_a_task_at_the_edge_of_a_level_still_gives_the_odds_ratio(successes):
    found = row(study({"AN": (successes, 60), "BN": (30, 40)}), "disparity_tests")
    assert found["odds_ratio"] == pytest.approx(3 * (60 - successes) / successes)
