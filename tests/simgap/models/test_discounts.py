"""The flex tier and the provider's prompt cache. Each call reads 1,000 tokens and writes 100."""

import pytest

from simgap.simulation.simulate import simulate_batch
from tests.provider import error, perfect
from tests.support import PRICES, query, quick_build, stored, write_study

FLEX = 'service_tier = "flex"'
# By the list: $1.25 for a million tokens read, and $10 for a million written.
A_CALL = 0.00225


def write(workspace, provider, agent=FLEX, **more):
    write_study(
        workspace, provider, agent=agent, simulator="input_cost_per_token = 0\noutput_cost_per_token = 0", **more
    )
    workspace.study_file.write_text(workspace.study_file.read_text().replace("openai/bot", "openai/gpt-5"))


def as_asked(request):
    return {"model": request["model"], "service_tier": request.get("service_tier", "default")}


def tiers(provider):
    return [request.get("service_tier") for request in provider.to_agent()]


@pytest.mark.parametrize(("prices", "a_call"), [("", A_CALL), (PRICES, 0.02)], ids=["listed", "declared"])
@pytest.mark.parametrize(("served", "share"), [("flex", 0.5), ("default", 1), (None, 1)])
def test_a_call_is_priced_by_the_tier_that_served_it(workspace, provider, prices, a_call, served, share):
    provider.more = lambda request: {"model": request["model"]} | ({"service_tier": served} if served else {})
    write(workspace, provider, f"{FLEX}\n{prices}")
    assert workspace.study.agents["bot"].timeout == 900
    assert simulate_batch(workspace, "main").tally.cost == pytest.approx(2 * a_call * share)
    assert tiers(provider) == ["flex", "flex"]


@pytest.mark.parametrize(
    ("refusal", "asked", "flex_share"),
    [
        (error(429, message="Resource Unavailable", code="resource_unavailable"), ["flex", None, "flex"], 0.5),
        (error(503, message="Try later."), ["flex", None, "flex"], 0.5),
        (error(429, message="Rate limit reached."), ["flex", "flex", "flex"], 1),
    ],
)
def test_only_a_lack_of_capacity_moves_a_call_to_the_standard_tier(workspace, provider, refusal, asked, flex_share):
    provider.agent, provider.more = lambda r: refusal if len(provider.to_agent()) == 1 else perfect(r), as_asked
    write(workspace, provider)
    simulate_batch(workspace, "main")
    (episode,) = stored(workspace)
    assert tiers(provider) == asked and episode.players["agent"].usage.flex_calls == 2 * flex_share
    assert episode.known_cost == pytest.approx(A_CALL * (2 - flex_share))


def test_a_model_without_the_tier_stops_the_run_rather_than_pay_in_full(workspace, provider):
    provider.agent = lambda _: error(400, message="Invalid service_tier argument")
    write(workspace, provider)
    assert "does not take the service_tier" in simulate_batch(workspace, "main").tally.failure


def test_the_tier_may_change_within_a_batch_and_the_dry_run_says_what_it_saves(simgap, workspace, provider):
    cached = {"usage": {"prompt_tokens": 1000, "completion_tokens": 0, "prompt_tokens_details": {"cached_tokens": 600}}}
    provider.more = lambda request: as_asked(request) | cached
    prices = f"{PRICES}\ncache_read_input_token_cost = 1e-5"
    write(workspace, provider, prices)
    simulate_batch(workspace, "main")
    write(workspace, provider, prices, top='tasks = ["0"]\ntrials = 101')
    said = " ".join(simgap("run", "--dry-run").out.split())
    assert "Estimated cost: $2.00" in said and '"flex" under agents.bot, it would cost up to $1.00 less' in said
    write(workspace, provider, f"{prices}\n{FLEX}", top='tasks = ["0"]\ntrials = 101')
    said = " ".join(simgap("run", "--dry-run").out.split())
    assert "Estimated cost: $1.00" in said and "The flex tier saves up to $1.00" in said

    write(workspace, provider, f"{prices}\n{FLEX}", top='tasks = ["0"]\ntrials = 4')
    assert simulate_batch(workspace, "main").tally.scored == 3
    quick_build(workspace)
    (row,) = query(workspace, "FROM marts.cost WHERE role = 'agent'")
    assert (row["cached_share"], row["flex_share"], row["cost"]) == pytest.approx((0.6, 0.75, 0.05))


def test_the_first_call_with_a_long_prompt_is_answered_before_the_others_are_sent(workspace, provider):
    provider.latency, long = 0.3, f'prompt_addition = "{"Be kind. " * 500}"'
    write(workspace, provider, long, top='tasks = ["0"]\ntrials = 4')
    simulate_batch(workspace, "main")
    first, second, *_ = (request["at"] for request in provider.to_agent())
    assert second - first >= provider.latency and provider.peak == 4
