"""A real scheduler and two worker processes on loopback, which work in a folder of their own."""

import threading
from collections import Counter

import pytest

from tests.dask_cluster import dask_cluster
from tests.own_code import OwnStudy
from tests.provider import perfect, task_in
from tests.support import PRICES, query, stored, write_study
from tests.waiting import wait_for


@pytest.fixture(scope="module")
def cluster(prefect_url, tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("dask"), 2) as made:
        yield made


def test_limits_and_the_budget_hold_over_all_workers(simgap, workspace, provider, cluster, prefect_url):
    provider.latency = 0.1
    top = "tasks = [0, 1, 2, 3]\ntrials = 20\nconcurrency = 8\nbudget = 3.97"
    write_study(
        workspace, provider, top, f"{PRICES}\nrequests_per_minute = 600", f"{PRICES}\nconcurrency = 2", cluster[0]
    )
    ran = simgap("run")
    assert "budget of $3.97" in ran.err
    assert sum(episode.known_cost for episode in stored(workspace)) == pytest.approx(3.92)
    times = [request["at"] for request in provider.to_agent()]
    assert times[-1] - times[0] >= (len(times) - 4) / 10
    starts = [request["at"] for request in provider.to_user()]
    assert all(later - earlier >= 0.09 for earlier, later in zip(starts, starts[2:], strict=False))


def test_a_teams_own_domain_and_sides_run_on_the_workers(simgap, workspace, cluster, prefect_url):
    OwnStudy(workspace).write(top=f"trials = 2\n{cluster[0]}")
    assert simgap("run").status == 0
    assert query(workspace, "SELECT episodes, successes FROM marts.success") == [{"episodes": 6, "successes": 4}]


def test_a_key_that_the_workers_lack_is_named(simgap, workspace, provider, cluster, prefect_url):
    write_study(workspace, provider, agent='api_key_env = "NOT_ON_THE_WORKERS"', more=cluster[0])
    ran = simgap("run")
    assert ran.status == 1
    assert "NOT_ON_THE_WORKERS is not set" in ran.err


def test_a_cluster_gives_the_marts_of_one_machine_also_when_a_worker_is_killed(
    simgap, workspace, provider, cluster, prefect_url
):
    dask, workers = cluster
    provider.agent = lambda request: "All done" if int(task_in(request).id) % 3 else perfect(request)

    def marts(batch, more):
        write_study(workspace, provider, f"tasks = {list(range(18))}\ntrials = 3\nconcurrency = 8", more=more)
        ran = simgap("run", "--batch", batch)
        assert ran.status == 0, ran.err
        names = ("success", "pass_hat_k", "difficulty", "error_types", "error_sources")
        return [
            query(workspace, f"SELECT * EXCLUDE (batch) FROM marts.{name} WHERE batch = '{batch}'") for name in names
        ]

    here = marts("here", "")
    assert all(here)
    provider.latency = 0.2

    def kill_one_at_work():
        provider.peak = 0
        # Each shard has four places, so both are at work.
        wait_for(lambda: provider.peak > 4 and len(stored(workspace)) > 54)
        workers[0].kill()

    threading.Thread(target=kill_one_at_work, daemon=True).start()
    assert marts("wounded", dask) == here
    assert workers[0].poll() is not None
    assert Counter(episode.batch for episode in stored(workspace)) == {"here": 54, "wounded": 54}
