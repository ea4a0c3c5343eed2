"""A tuned simulator is set only against people whom its search never saw."""

import numpy as np
import polars as pl
import pytest

from benchmarks.frames import outcomes, sources_of
from simgap.warehouse.marts.tuning import TunedOn
from tests.simgap.warehouse.marts.test_behaviour import with_features
from tests.simgap.warehouse.marts.test_statistics import row, rows

TASK = np.arange(40) % 20
IS_SEEN = pl.col("episode_id").str.contains(r" p1?\d ")


def study(benchmarks=("b",), **analysis):
    """Both simulators are just like the 20 people who were tuned on. The other 20 are less polite, and fail more."""
    success, frames = (TASK % 3 == 0) & (np.arange(40) < 30), []
    for at, benchmark in enumerate(benchmarks):
        shared = {"benchmark": benchmark, "trial": at}
        frames.append(outcomes(success, TASK, participant_id=[f"p{n}" for n in range(40)], **shared))
        frames += [outcomes(success[:20], TASK[:20], simulator=name, **shared) for name in ("plain", "tuned")]
    simulators = {"tuned": {"recorded": True, "baseline": "plain"}}
    answers = {"age": ["old"] * 10 + ["young"] * 30}
    sources = with_features(sources_of(frames, answers, simulators=simulators, analysis=analysis))
    is_unseen = pl.col("episode_id").str.contains(r" p[23]\d ")
    polite = pl.when(is_unseen).then(0.1).otherwise("polite")
    blamed = pl.when(~pl.col("success")).then(pl.when(is_unseen).then(pl.lit("user")).otherwise(pl.lit("agent")))
    episodes = sources["episodes"].with_columns(extra_action=is_unseen, error_source=blamed)
    return sources | {
        "episodes": episodes,
        **{name: sources[name].with_columns(polite=polite) for name in ("features", "writing")},
        "tuned_on": TunedOn({"tuned"}, episodes.filter(IS_SEEN)["episode_id"].to_list()),
    }


def without_those_people(sources):
    return sources | {"episodes": sources["episodes"].filter(~IS_SEEN), "tuned_on": TunedOn(set(), [])}


@pytest.mark.parametrize(
    ("mart", "where", "figure"),
    [
        ("style", {"measure": "user_politeness", "group_name": "all"}, "difference"),
        ("style", {"measure": "user_politeness", "group_name": "young"}, "human_value"),
        ("error_types", {"error_type": "extra_action", "group_name": "all"}, "difference"),
        ("error_sources", {"source": "user", "group_name": "all"}, "difference"),
        ("usi", {}, "usi"),
        ("usi_features", {"feature": "polite"}, "human_value"),
        ("usi", {"benchmark": "tau1-airline+tau1-retail"}, "usi"),
    ],
)
def test_its_rows_are_as_if_those_people_were_not_there_and_other_simulators_keep_them(mart, where, figure):
    sources = study(("tau1-retail", "tau1-airline"), usi_patterns="x") if "benchmark" in where else study()
    tuned, plain = (row(sources, mart, simulator=name, **where) for name in ("tuned", "plain"))
    assert tuned == pytest.approx(row(without_those_people(sources), mart, simulator="tuned", **where))
    assert plain == row(sources | {"tuned_on": TunedOn(set(), [])}, mart, simulator="plain", **where)
    assert abs(tuned[figure] - plain[figure]) > 0.1


def test_its_baseline_is_scored_on_the_same_people_in_an_intervention():
    sources = study()
    found, expected = row(sources, "interventions", measure="usi"), row(sources, "usi", simulator="tuned")["usi"]
    assert (found["value"], found["baseline_value"]) == pytest.approx((expected, expected))


def test_with_nobody_left_there_is_no_figure():
    sources = study()
    found = row(sources, "style", simulator="tuned", measure="user_politeness", group_name="old")
    assert (found["difference"], found["reason"]) == (None, "it was tuned on all these people")
    everyone = sources["episodes"].filter(user_kind="human")["episode_id"].to_list()
    sources |= {"tuned_on": TunedOn({"tuned"}, everyone)}
    assert rows(sources, "usi", simulator="tuned") == rows(sources, "interventions", measure="usi") == []
