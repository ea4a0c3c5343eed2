import polars as pl
import pytest

import simgap
from benchmarks.frames import outcomes, sources_of
from simgap.warehouse.marts.registry import computed

PASS, FAIL = (True, "finished", "user_stop"), (False, "unfinished", "step_limit")


def upstream_rate(rules, *endings):
    sources = sources_of([outcomes([True] * len(endings), range(len(endings)), simulator="s")])
    given = pl.DataFrame(endings, {"success": pl.Boolean, "status": pl.String, "reason": pl.String}, orient="row")
    sources["episodes"] = sources["episodes"].with_columns(given)
    sources["tasks"] = sources["tasks"].with_columns(rules=pl.lit(rules))
    return computed(["success"], sources)["success"]["upstream_success_rate"].item()


@pytest.mark.parametrize(
    ("ending", "tau1", "tau2"),
    [
        ((None, "error", "agent_provider_error"), 1 / 3, 1 / 2),
        ((None, "error", "user_context_overflow"), 1 / 3, 1 / 3),
        ((None, "error", "harness_error"), 1 / 3, 1 / 3),
        ((False, "unfinished", "agent_invalid_arguments"), 1 / 3, 1 / 2),
        ((None, "error", "model_unusable"), 1 / 2, 1 / 2),
        # Only τ² writes this one, and its runs may be ingested without a pack to say so.
        ((None, "error", "infrastructure_error"), 1 / 2, 1 / 2),
    ],
)
def test_the_upstream_rate_counts_an_ending_as_each_harness_does(ending, tau1, tau2):
    assert [upstream_rate(rules, PASS, FAIL, ending) for rules in ("tau1", "tau2")] == [tau1, tau2]


def test_there_is_no_upstream_rate_without_a_scored_episode():
    assert upstream_rate("tau1", (None, "error", "agent_provider_error")) is None


def test_analyse_gives_the_upstream_rate_for_simulators_and_not_for_people():
    episodes = {"task_id": [1, 2, 3, 4, 1], "success": [1, 0, None, None, 1], "simulator": [*"ssss", None]}
    found = simgap.analyse(episodes)["success"]
    assert found.select("success_rate", "upstream_success_rate").rows() == [(1, None), (0.5, 0.25)]
