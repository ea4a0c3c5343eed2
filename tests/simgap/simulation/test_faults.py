import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from simgap.errors import InputError
from simgap.grading.verdict import Grader
from simgap.models.failures import retry_after
from tasks.simulate import simulate
from tests.provider import DROP, Http, calls, in_turn, perfect
from tests.support import contents, stored, write_study

OVERFLOW = Http(400, "This model's maximum context length is 8 tokens.")
KEY = "hush-0123456789"


@pytest.mark.parametrize(
    "fault",
    [
        Http(429),
        Http(500),
        Http(503),
        Http(408),
        DROP,
        Http(200, "<html>", raw=True),
        Http(200, "{}", raw=True),
        Http(200, '{"choices": []}', raw=True),
    ],
    ids=lambda fault: "dropped" if fault is DROP else f"{fault.status} {fault.body}",
)
def test_a_passing_fault_repeats_the_call_and_not_the_conversation(play, provider, pack, fault):
    provider.agent = in_turn(fault, fault)
    episode = play()
    assert Grader(pack).grade(episode).success
    assert (len(provider.to_agent()), len(provider.to_user()), episode.players["agent"].usage.retries) == (4, 2, 2)


def test_a_call_that_hangs_times_out_and_is_made_again(play, provider):
    slow = [2]
    provider.agent = lambda request: time.sleep(slow.pop() if slow else 0) or perfect(request)
    episode = play(agent="timeout = 1")
    assert episode.status == "finished"
    assert episode.players["agent"].usage.retries >= 1


def test_retry_after_is_honoured(play, provider):
    provider.agent = in_turn(Http(429, headers={"Retry-After": "1"}))
    play()
    first, second, *_ = provider.to_agent()
    assert second["at"] - first["at"] >= 1


def test_retry_after_may_be_a_date_or_nonsense():
    def asked(value):
        return retry_after(SimpleNamespace(litellm_response_headers={"Retry-After": value}))

    assert asked(formatdate(time.time() + 100, usegmt=True)) == pytest.approx(100, abs=10)
    assert asked("soon") == asked("-5") == 0


@pytest.mark.parametrize(
    ("role", "answer", "ending", "requests"),
    [
        ("agent", Http(429), ("error", "agent_provider_error"), 3),
        ("user", Http(500), ("error", "user_provider_error"), 3),
        ("agent", Http(429, headers={"Retry-After": "86400"}), ("error", "agent_provider_error"), 1),
        ("agent", OVERFLOW, ("unfinished", "agent_context_overflow"), 1),
        ("user", OVERFLOW, ("error", "user_context_overflow"), 1),
        ("agent", {"finish_reason": "content_filter"}, ("error", "agent_request_refused"), 1),
        ("agent", " ", ("unfinished", "agent_no_reply"), 3),
        ("user", "<think>only this</think>", ("error", "user_no_reply"), 3),
        ("agent", calls(("think", "{oops")), ("unfinished", "agent_invalid_arguments"), 1),
        ("agent", calls(("refund_everything", {})), ("unfinished", "agent_invented_tool"), 30),
        ("user", calls(("think", {})), ("error", "user_invented_tool"), 3),
    ],
)
def test_only_the_agents_own_faults_count_against_it(play, provider, role, answer, ending, requests):
    setattr(provider, role, lambda _: answer)
    episode = play()
    assert (episode.status, episode.reason) == ending
    assert len(getattr(provider, f"to_{role}")()) == requests


def test_an_invented_tool_is_answered_and_recorded_and_the_agent_may_recover(play, provider):
    provider.agent = in_turn(calls(("refund_everything", {})), "All done")
    episode = play()
    assert (episode.status, episode.messages[3].content) == ("finished", "Unknown action refund_everything")
    assert episode.players["agent"].faults == ["invented_tool"]


def test_a_refusal_in_the_middle_ends_only_that_episode(play, provider):
    provider.agent = in_turn("Go on?", Http(403, "flagged"))
    episode = play()
    assert (episode.status, episode.reason, len(provider.to_agent())) == ("error", "agent_request_refused", 2)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Http(401, f"Incorrect key {KEY}"), "its key was refused"),
        (Http(404, "The model does not exist"), "no such model"),
        (Http(400, "Unknown model"), "refused its first request"),
        (Http(429, "insufficient_quota"), "no credit left"),
    ],
)
def test_a_wrong_key_or_model_stops_the_run_saying_which_and_the_key_goes_nowhere(
    workspace, provider, monkeypatch, answer, cause
):
    monkeypatch.setenv("MINE", KEY)
    provider.user = lambda _: answer
    write_study(workspace, provider, top="trials = 50\nconcurrency = 4", simulator='api_key_env = "MINE"')
    failure = simulate.fn(workspace, "main").tally.failure
    assert "simulator sim (openai/sim)" in failure
    assert cause in failure
    assert len(provider.requests) <= 4
    assert provider.requests[0]["key"] == f"Bearer {KEY}"
    assert KEY not in failure + repr(stored(workspace))


def test_a_key_that_is_not_set_is_refused_before_anything_is_stored(workspace, provider):
    write_study(workspace, provider, agent='api_key_env = "NOT_SET_ANYWHERE"')
    with pytest.raises(InputError, match=r"agents\.bot: the environment variable NOT_SET_ANYWHERE is not set"):
        simulate.fn(workspace, "main")
    assert not provider.requests
    assert workspace.store_file not in contents(workspace.root)


def test_a_provider_that_is_down_is_given_up_on_and_the_other_simulators_finish(workspace, provider):
    provider.user = lambda request: Http(503) if request["model"] == "down" else perfect(request)
    down = f'[simulators.down]\nmodel = "openai/down"\napi_base = "{provider.url}"'
    write_study(workspace, provider, top="trials = 2\nconcurrency = 4", more=down)
    tally = simulate.fn(workspace, "main").tally
    assert tally.scored == 48
    assert 25 <= tally.errors["user_provider_error"] < 35
    assert "simulator down" in tally.notes[0]
