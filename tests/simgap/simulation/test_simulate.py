"""Resuming, limits and money, over HTTP on loopback."""

from collections import Counter
from itertools import count, pairwise

import pytest

from simgap.errors import InputError
from simgap.simulation.batch import estimate_costs, pending_batch
from simgap.simulation.simulate import simulate_batch
from tests.provider import Http, perfect, task_in
from tests.support import PRICES, stored, write_study

TWO_TASKS = 'tasks = ["0", "1"]\ntrials = 2'


def second_simulator(provider, extra=""):
    return f'[simulators.new]\nmodel = "openai/new"\napi_base = "{provider.url}"\n{extra}'


def test_a_second_run_does_only_what_is_missing(workspace, provider):
    write_study(workspace, provider, TWO_TASKS)
    assert simulate_batch(workspace, "main").tally.scored == 4
    provider.requests.clear()
    assert simulate_batch(workspace, "main").missing == 0
    assert not provider.requests
    write_study(workspace, provider, TWO_TASKS.replace("= 2", "= 3"))
    assert simulate_batch(workspace, "main").tally.scored == 2
    assert len(stored(workspace)) == 6


def test_an_errored_cell_is_tried_again_and_counts_once_but_its_cost_is_kept(workspace, provider):
    write_study(workspace, provider, TWO_TASKS, simulator=PRICES)
    provider.agent = lambda request: Http(500) if task_in(request).id == "1" else perfect(request)
    assert simulate_batch(workspace, "main").missing == 2
    provider.agent = perfect
    assert simulate_batch(workspace, "main").tally.scored == 2
    assert Counter(episode.status for episode in stored(workspace)) == {"finished": 4}
    assert [episode.known_cost for episode in stored(workspace, "attempts")] == pytest.approx([0.02, 0.02])


def test_changed_settings_under_an_old_name_are_refused_with_the_way_out(workspace, provider):
    write_study(workspace, provider)
    simulate_batch(workspace, "main")
    write_study(workspace, provider, agent="temperature = 1", more=second_simulator(provider))
    for simulator in (None, "new"):
        with pytest.raises(InputError, match=r"agents\.bot: .*\(temperature\).*new name.*--batch"):
            simulate_batch(workspace, "main", simulator)
    assert simulate_batch(workspace, "other").tally.scored == 2


def test_limits_and_prices_may_change_and_so_may_settings_that_never_gave_an_episode(workspace, provider):
    provider.agent = lambda _: Http(404)
    write_study(workspace, provider, agent="seed = 1")
    simulate_batch(workspace, "main")
    provider.agent = perfect
    write_study(workspace, provider)
    simulate_batch(workspace, "main")
    write_study(workspace, provider, TWO_TASKS, agent=f"concurrency = 1\n{PRICES}")
    assert simulate_batch(workspace, "main").missing == 0


def test_a_backfill_fills_one_simulator_and_nothing_else(workspace, provider):
    write_study(workspace, provider, TWO_TASKS, more=second_simulator(provider))
    simulate_batch(workspace, "main", "new")
    assert Counter(episode.simulator for episode in stored(workspace)) == {"new": 4}


def test_names_that_share_a_model_share_its_limit_on_calls_at_once(workspace, provider):
    provider.latency = 0.15
    write_study(workspace, provider, 'tasks = ["0"]\ntrials = 8', agent="concurrency = 3")
    workspace.study_file.write_text(workspace.study_file.read_text().replace("openai/sim", "openai/bot"))
    simulate_batch(workspace, "main")
    assert provider.peak == 3


def test_requests_a_minute_hold_for_that_model_retries_included(workspace, provider):
    faults = [Http(500)] * 2
    provider.agent = lambda request: faults.pop() if faults else perfect(request)
    write_study(workspace, provider, 'tasks = ["0"]\ntrials = 8', agent="requests_per_minute = 480")
    simulate_batch(workspace, "main")
    times = [request["at"] for request in provider.to_agent()]
    assert len(times) == 18
    # One interval's slack, for the first request's time on the way.
    assert sum(later - earlier for earlier, later in pairwise(times)) >= 16 / 8


def test_a_budget_stops_new_episodes_evenly_and_holds_across_runs(workspace, provider):
    # Every call costs 2 cents, and an episode of these tasks has four.
    def budget(dollars):
        top = f"tasks = [0, 1, 2, 3]\ntrials = 5\nbudget = {dollars}"
        write_study(workspace, provider, top, PRICES, PRICES, second_simulator(provider, PRICES))
        return simulate_batch(workspace, "main")

    first = budget(0.70)
    assert first.tally.cost == pytest.approx(0.64)
    assert set(Counter((e.simulator, e.task_id) for e in stored(workspace)).values()) == {1}
    assert "budget of $0.70 for this batch is spent ($0.64, and an episode costs about $0.08" in first.tally.notes[0]
    assert budget(0.70).tally.cost == 0
    assert budget(100).missing == 0


def test_a_budget_needs_prices(workspace, provider):
    write_study(workspace, provider, "budget = 5", agent=PRICES)
    with pytest.raises(InputError, match=r"simulators\.sim: its price is unknown"):
        simulate_batch(workspace, "main")


def test_an_estimate_comes_from_earlier_episodes_once_there_are_any(workspace, provider):
    write_study(workspace, provider, TWO_TASKS, PRICES, PRICES)
    (guess,) = estimate_costs(workspace, pending_batch(workspace, "main")).values()
    assert not guess.measured
    assert guess.dollars > 0
    simulate_batch(workspace, "main")
    (estimate,) = estimate_costs(workspace, pending_batch(workspace, "tonight")).values()
    assert estimate.measured
    assert estimate.dollars == pytest.approx(0.08)


@pytest.mark.parametrize(
    ("top", "message"), [('tasks = ["99"]', "has no task 99"), ('tasks = "human"', "no person has done a task")]
)
def test_tasks_that_are_not_there_are_refused(workspace, provider, top, message):
    write_study(workspace, provider, top)
    with pytest.raises(InputError, match=f"study.toml: tasks: .*{message}"):
        pending_batch(workspace, "main")


@pytest.mark.parametrize(("every", "scored"), [(1, 0), (4, 30)])
def test_cut_off_replies_stop_a_run_only_where_they_fill_it(workspace, provider, every, scored):
    started = count()
    cut = {"content": "Well", "finish_reason": "length"}
    provider.user = lambda r: cut if len(r["messages"]) == 2 and next(started) % every == 0 else perfect(r)
    write_study(workspace, provider, "tasks = [0]\ntrials = 40\nconcurrency = 4")
    tally = simulate_batch(workspace, "main").tally
    assert (tally.scored, "Raise max_tokens" in (tally.failure or "")) == (scored, not scored)
    assert 10 <= tally.errors["user_cut_off"] < 14


def test_an_estimate_prices_claudes_cached_prompt_unless_caching_is_off(workspace, provider):
    def estimate(agent):
        write_study(workspace, provider, agent=agent, simulator="input_cost_per_token = 0\noutput_cost_per_token = 0")
        study = workspace.study_file.read_text().replace("openai/bot", "anthropic/claude-sonnet-4-6")
        workspace.study_file.write_text(study)
        (cost,) = estimate_costs(workspace, pending_batch(workspace, "main")).values()
        return cost

    cached, plain = estimate(""), estimate("prompt_caching = false")
    assert cached.uncached_dollars == pytest.approx(plain.dollars) == plain.uncached_dollars
    # Reading costs a tenth, but output and the first writing are paid in full.
    assert 0.2 < cached.dollars / plain.dollars < 0.5
