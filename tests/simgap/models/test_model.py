import time
from email.utils import formatdate

import pytest

from simgap.environment.verdict import Grader
from simgap.errors import InputError
from simgap.models.failures import wait_asked_for
from simgap.simulation.simulate import simulate_batch
from tests.provider import DROP, Http, calls, error, in_turn, perfect
from tests.support import contents, query, quick_build, stored, write_study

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


@pytest.mark.parametrize("headers", [{"Retry-After": "1"}, {"retry-after-ms": "1000"}], ids=str)
def test_retry_after_is_honoured(play, provider, headers):
    provider.agent = in_turn(Http(429, headers=headers))
    play()
    first, second, *_ = provider.to_agent()
    assert second["at"] - first["at"] >= 1


def test_retry_after_may_be_a_date_or_nonsense():
    def asked(value):
        refusal = Exception()
        refusal.litellm_response_headers = {"Retry-After": value}
        return wait_asked_for(refusal)

    assert asked(formatdate(time.time() + 100, usegmt=True)) == pytest.approx(100, abs=10)
    assert asked("soon") == asked("-5") == 0


@pytest.mark.parametrize(
    ("role", "answer", "ending", "requests"),
    [
        ("agent", Http(429), ("error", "agent_provider_error"), 3),
        ("user", Http(500), ("error", "user_provider_error"), 3),
        ("agent", OVERFLOW, ("error", "agent_context_too_small"), 1),
        ("user", OVERFLOW, ("error", "user_context_too_small"), 1),
        ("agent", {"content": "I will", "finish_reason": "length"}, ("error", "agent_cut_off"), 1),
        ("agent", {"reasoning_content": "Hm", "finish_reason": "length"}, ("error", "agent_cut_off"), 1),
        ("agent", calls(("think", '{"a')) | {"finish_reason": "length"}, ("error", "agent_cut_off"), 1),
        ("user", {"content": "Please", "finish_reason": "length"}, ("error", "user_cut_off"), 1),
        ("agent", error(403, message="Input was flagged by moderation"), ("error", "agent_request_refused"), 1),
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


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>\n{"name": "think", "arguments": {}}\n</tool_call>',
        "One moment. <function=think><parameter=thought>{a</parameter></function>",
        '[TOOL_CALLS][{"name": "think", "arguments": {}}]',
        '<|python_tag|>{"name": "think", "parameters": {}}',
        '```json\n{"name": "think", "arguments": {}}\n```',
    ],
)
def test_a_tool_call_left_as_text_is_the_set_ups_fault_and_never_reaches_the_user(play, provider, text):
    provider.agent = lambda _: text
    episode = play()
    assert (episode.status, episode.reason, len(provider.to_user())) == ("error", "agent_tool_call_as_text", 1)
    assert "tool parser" in episode.detail


@pytest.mark.parametrize("text", ["I think so.", "[Note] I think it can {be} done.", '{"status": "I think so"}'])
def test_ordinary_words_are_not_taken_for_a_tool_call(play, provider, text):
    provider.agent = in_turn(text)
    assert play().status == "finished"


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (calls(("think", "{oops")), "invalid_arguments"),
        ('<tool_call>{"name": "think", "arguments": {oops}</tool_call>', "invalid_arguments"),
        (error(400, message="No.", code="tool_use_failed", failed_generation="credit balance"), "invalid_arguments"),
        (Http(424, "Model produced invalid sequence as part of ToolUse"), "invalid_arguments"),
        (Http(500, "error parsing tool call: raw='{oops'"), "invalid_arguments"),
        (OVERFLOW, "context_overflow"),
        (error(400, message="Too much.", code="context_length_exceeded"), "context_overflow"),
        (Http(400, "max_tokens must be at least 1, got -52."), "context_overflow"),
        (Http(424, "Input is too long for requested model."), "context_overflow"),
        (Http(500, "Context size has been exceeded."), "context_overflow"),
        ({"content": "I", "finish_reason": "model_context_window_exceeded"}, "context_overflow"),
    ],
)
def test_one_mistake_gets_one_verdict_whatever_its_status(play, provider, answer, reason):
    provider.agent = in_turn("Go on?", answer)
    episode = play()
    assert (episode.status, episode.reason, len(provider.to_agent())) == ("unfinished", f"agent_{reason}", 2)


def test_a_simulator_that_may_be_cut_off_goes_on_and_that_is_counted(play, provider, workspace):
    provider.user = in_turn({"content": "Do ticket 0, and", "finish_reason": "length"})
    assert play(simulator="max_tokens = 5\nallow_cut_off = true").status == "finished"
    quick_build(workspace)
    assert query(workspace, "FROM marts.data_quality WHERE check_name = 'cut_off_replies'")[0]["affected"] == 1


@pytest.mark.parametrize(
    ("refusal", "seconds"),
    [
        (error(429, message="Check your plan and billing.", details=[{"retryDelay": "1s"}]), 1),
        (Http(429, "Rate limit reached on tokens per min. Please try again in 700ms."), 0.7),
        (error(402, message="Add credits.", metadata={"limit_source": "openrouter_in_flight_budget"}), 0),
    ],
)
def test_a_refusal_that_passes_is_waited_out_for_as_long_as_its_body_asks(play, provider, refusal, seconds):
    provider.agent = in_turn(refusal)
    assert play().status == "finished"
    first, second, *_ = provider.to_agent()
    assert second["at"] - first["at"] >= seconds


@pytest.mark.parametrize(
    ("refusal", "cause"),
    [
        (Http(400, "You have reached your specified workspace API usage limits."), "spend limit"),
        (error(429, message="No.", type="insufficient_quota", code="credit_balance_exhausted"), "no credit"),
        (error(429, message="No.", type="insufficient_quota", code="project_spend_limit_exceeded"), "spend limit"),
        (error(402, message="No.", metadata={"limit_source": "openrouter_credits"}), "no credit"),
        (Http(403, "Key limit exceeded"), "spend limit"),
        (error(429, message="Retry in 9s.", details=[{"quotaId": "RequestsPerDayPerProject"}]), "daily quota"),
        (Http(429, headers={"Retry-After": "86400"}), "daily quota"),
        (Http(400, "API key expired. Please renew the API key."), "key was refused"),
        (Http(400, '"auto" tool choice requires --enable-auto-tool-choice'), "tool parser"),
    ],
)
def test_a_refusal_about_the_account_stops_the_run_also_midway_and_the_next_run_does_the_rest(
    workspace, provider, refusal, cause
):
    provider.agent = lambda request: refusal if len(provider.to_agent()) > 5 else perfect(request)
    write_study(workspace, provider, top="tasks = [0]\ntrials = 8\nconcurrency = 1")
    tally = simulate_batch(workspace, "main").tally
    assert cause in tally.failure
    assert (tally.scored, len(provider.to_agent())) == (2, 6)
    assert [episode.reason for episode in stored(workspace, "attempts")] == ["model_unusable"]
    provider.agent = perfect
    assert simulate_batch(workspace, "main").tally.scored == 6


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
    failure = simulate_batch(workspace, "main").tally.failure
    assert "simulator sim (openai/sim)" in failure
    assert cause in failure
    assert len(provider.requests) <= 4
    assert provider.requests[0]["key"] == f"Bearer {KEY}"
    assert KEY not in failure + repr(stored(workspace))


def test_a_key_that_is_not_set_is_refused_before_anything_is_stored(workspace, provider):
    write_study(workspace, provider, agent='api_key_env = "NOT_SET_ANYWHERE"')
    with pytest.raises(InputError, match=r"agents\.bot: the environment variable NOT_SET_ANYWHERE is not set"):
        simulate_batch(workspace, "main")
    assert not provider.requests
    assert workspace.store_file not in contents(workspace.root)


def test_a_provider_that_is_down_is_given_up_on_and_the_other_simulators_finish(workspace, provider):
    provider.user = lambda request: Http(503) if request["model"] == "down" else perfect(request)
    down = f'[simulators.down]\nmodel = "openai/down"\napi_base = "{provider.url}"'
    write_study(workspace, provider, top="trials = 2\nconcurrency = 4", more=down)
    tally = simulate_batch(workspace, "main").tally
    assert tally.scored == 48
    assert 25 <= tally.errors["user_provider_error"] < 35
    assert "simulator down" in tally.notes[0]
