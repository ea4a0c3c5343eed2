"""Each provider through LiteLLM's own adapter, against a server on loopback that speaks that provider's format."""

import json
import sys
import threading

import pytest

from simgap.environment.verdict import Grader
from simgap.simulation.simulate import simulate_batch
from tests.provider import Http, calls, error, in_turn, perfect, task_in
from tests.support import stored, truth, write_study

((TOOL, ARGUMENTS),) = truth(0)
KEY = 'api_key_env = "SOME_KEY"\n'
CLAUDE, BEDROCK, GEMINI = (
    "anthropic/claude-sonnet-4-6",
    "bedrock/us.anthropic.claude-sonnet-4-6",
    "gemini/gemini-3.8-flash",
)
THINKING = {"type": "thinking", "thinking": "Look it up.", "signature": "sealed"}
SIGNATURES = "Y2FsbA==", "dGV4dA=="


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for name, value in (("SOME_KEY", "not-a-key"), ("AWS_REGION_NAME", "us-east-1")):
        monkeypatch.setenv(name, value)


@pytest.fixture
def speak(provider):
    """Give the agent these replies in its provider's format. Returns the list that its requests are added to."""

    def speak(*replies):
        left, requests = list(replies), []

        def native(request):
            if request.get("model") == "sim":
                message = {"role": "assistant", "content": perfect(request)}
                return {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}
            if request["path"].endswith("/api/show"):
                return {"template": "tools", "model_info": {"llama.context_length": 131072}}
            requests.append(request)
            return left.pop(0)

        provider.native = native
        return requests

    return speak


def anthropic(*content, stop="end_turn", **usage):
    blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in content]
    usage = {"input_tokens": 10, "output_tokens": 100} | usage
    about = {"id": "m", "type": "message", "role": "assistant", "model": "claude-sonnet-4-6"}
    return about | {"content": blocks, "stop_reason": stop, "usage": usage}


def bedrock(block, stop="end_turn"):
    message = {"role": "assistant", "content": [{"text": block} if isinstance(block, str) else block]}
    usage = {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15}
    return {"output": {"message": message}, "stopReason": stop, "usage": usage, "metrics": {"latencyMs": 1}}


def gemini(*parts, stop="STOP"):
    content = {"content": {"role": "model", "parts": list(parts)}} if parts else {}
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}
    return {"candidates": [content | {"finishReason": stop}], "usageMetadata": usage}


def ollama(**message):
    message = {"role": "assistant", "content": ""} | message
    return {"model": "m", "message": message, "done": True, "prompt_eval_count": 10, "eval_count": 5}


@pytest.mark.parametrize(
    ("model", "settings", "sent"),
    [
        ("openai/gpt-5.4", "", {"temperature": 0}),
        ("openai/gpt-5-mini", "", {}),
        ("openai/o3", "", {}),
        ("openrouter/openai/gpt-5.5", "", {}),
        ("openai/o3", "temperature = 0.5\ntop_p = 0.5\nseed = 3\noptions.drop_params = true", {"seed": 3}),
        ("openai/gpt-5.4", 'options.prompt_cache_key = "study"', {"temperature": 0, "prompt_cache_key": "study"}),
    ],
)
def test_what_is_stored_is_what_was_sent_and_a_second_run_takes_it_for_the_same_settings(
    play, provider, workspace, model, settings, sent
):
    episode = play(model, agent=KEY + settings)
    assert episode.status == "finished"
    for record in (episode.players["agent"].settings, *provider.to_agent()):
        assert {
            name: record[name] for name in ("temperature", "top_p", "seed", "prompt_cache_key") if name in record
        } == sent
    assert simulate_batch(workspace, "main").missing == 0


@pytest.mark.parametrize(
    ("model", "settings", "sends_temperature"),
    [
        (CLAUDE, "", True),
        (CLAUDE, 'reasoning_effort = "low"', False),
        (CLAUDE, "top_p = 0.9", False),
        ("anthropic/claude-sonnet-5-5", "", False),
    ],
)
def test_claude_is_sent_our_temperature_only_where_it_takes_one(play, speak, model, settings, sends_temperature):
    requests = speak(anthropic("All done"))
    episode = play(model, "", agent=KEY + settings)
    assert [("temperature" in one) for one in (*requests, episode.players["agent"].settings)] == [sends_temperature] * 2


@pytest.mark.parametrize("model", ["openai/o3", "openai/unlisted"])
def test_a_temperature_that_the_study_sets_and_the_model_refuses_is_an_error_that_says_so(play, provider, model):
    provider.agent = lambda _: error(400, message="Unsupported value: 'temperature'.", code="unsupported_value")
    episode = play(model, agent="temperature = 0")
    assert (episode.reason, len(provider.to_agent())) == ("model_unusable", model == "openai/unlisted")
    assert "does not take the temperature that study.toml sets" in episode.detail


DETAILS = [{"type": "reasoning.encrypted", "data": "sealed"}]


@pytest.mark.parametrize(
    ("model", "given"),
    [
        ("openrouter/google/gemini-3.5-flash", {"reasoning": "Hm.", "reasoning_details": DETAILS}),
        ("cerebras/gpt-oss-120b", {"reasoning": "Hm."}),
        ("deepseek/deepseek-reasoner", {"reasoning_content": "Hm."}),
        ("openai/bot", {"reasoning_content": "Hm."}),
        ("openai/bot", {"reasoning": "Hm."}),
    ],
)
def test_an_openai_compatible_server_gets_back_the_reasoning_keys_that_it_gave_and_no_other(
    play, provider, pack, model, given
):
    provider.agent = in_turn(calls((TOOL, ARGUMENTS)) | given | {"refusal": None, "their_own": 1})
    episode = play(model, agent=KEY)
    back = provider.to_agent()[1]["messages"][2]
    assert {name: value for name, value in back.items() if name not in ("role", "content", "tool_calls")} == given
    assert back["tool_calls"][0].keys() == {"id", "type", "function"}
    assert (Grader(pack).grade(episode).success, episode.messages[2].reasoning) == (True, "Hm.")


def test_anthropic_gets_its_thinking_back_and_caches_the_policy_and_the_conversation(play, speak, pack):
    use = {"type": "tool_use", "id": "toolu_1", "name": TOOL, "input": ARGUMENTS}
    requests = speak(anthropic(THINKING, use, stop="tool_use"), anthropic("All done"))
    assert Grader(pack).grade(play(CLAUDE, "", agent=KEY + 'reasoning_effort = "low"')).success
    first, asked, result = requests[1]["messages"]
    assert asked["content"][0] == THINKING
    marked = [("cache_control" in json.dumps(part)) for part in (requests[1]["system"], first, asked, result)]
    assert marked == [True, False, False, True]


def test_caching_can_be_turned_off(play, speak):
    requests = speak(anthropic("All done"))
    play(CLAUDE, "", agent=KEY + "prompt_caching = false")
    assert "cache_control" not in json.dumps(requests)


OWN = "input_cost_per_token = 1e-6\noutput_cost_per_token = 2e-6\n"


@pytest.mark.parametrize(
    ("prices", "millionths"),
    [
        # Anthropic's published prices for a million tokens: $3 in, $15 out, $0.30 read and $3.75 written.
        ("", 10 * 3 + 100 * 15 + 4000 * 0.3 + 200 * 3.75),
        (OWN, 10 * 1 + 100 * 2 + 4000 * 0.1 + 200 * 1.25),
        (OWN + "cache_read_input_token_cost = 5e-7\ncache_creation_input_token_cost = 0", 10 + 200 + 4000 * 0.5),
    ],
)
def test_cached_tokens_have_their_own_prices(play, speak, prices, millionths):
    speak(anthropic("All done", cache_read_input_tokens=4000, cache_creation_input_tokens=200))
    usage = play(CLAUDE, "", agent=KEY + prices).players["agent"].usage
    assert (usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens) == (4210, 4000, 200)
    assert usage.cost == pytest.approx(millionths / 1e6)


def test_gemini_gets_its_signatures_back_on_calls_and_on_text(play, speak, pack):
    requests = speak(
        gemini({"functionCall": {"name": TOOL, "args": ARGUMENTS}, "thoughtSignature": SIGNATURES[0]}),
        gemini({"text": "Anything else?", "thoughtSignature": SIGNATURES[1]}),
        gemini({"text": "All done"}),
    )
    assert Grader(pack).grade(play(GEMINI, agent=KEY)).success
    own = [turn["parts"][0] for turn in requests[2]["contents"] if turn["role"] == "model"]
    assert tuple(part["thoughtSignature"] for part in own) == SIGNATURES
    assert "temperature" not in json.dumps(requests[0].get("generationConfig", {}))


def test_bedrock_hears_from_the_user_first_and_the_transcript_does_not(play, speak, tau2):
    use = {"toolUse": {"toolUseId": "t1", "name": TOOL, "input": ARGUMENTS}}
    requests = speak(bedrock(use, "tool_use"), bedrock("All done"))
    episode = play(BEDROCK, "", agent=KEY)
    assert [turn["role"] for turn in requests[0]["messages"]] == ["user", "assistant", "user"]
    assert "cachePoint" in json.dumps(requests[0]["system"])
    assert [message.role for message in episode.messages[:3]] == ["system", "assistant", "user"]
    assert (Grader(tau2).grade(episode).success, episode.players["agent"].settings["first_user_message"]) == (
        True,
        "Hello.",
    )


def refusal(status, message, **more):
    return Http(status, json.dumps({"message": message, "error": {"message": message, **more}}), raw=True)


FIRST = {CLAUDE: anthropic("Go on?"), BEDROCK: bedrock("Go on?"), GEMINI: gemini({"text": "Go on?"})}
DAILY = [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}, {"retryDelay": "1s"}]


@pytest.mark.parametrize(
    ("model", "second", "ending"),
    [
        (GEMINI, gemini(stop="MALFORMED_FUNCTION_CALL"), "agent_invalid_arguments"),
        (GEMINI, gemini({"text": "I will"}, stop="MALFORMED_FUNCTION_CALL"), "agent_invalid_arguments"),
        (BEDROCK, refusal(424, "Model produced invalid sequence as part of ToolUse."), "agent_invalid_arguments"),
        (BEDROCK, bedrock("I will", "malformed_tool_use"), "agent_invalid_arguments"),
        (CLAUDE, refusal(400, "prompt is too long: 9 tokens > 8 maximum"), "agent_context_overflow"),
        (CLAUDE, anthropic("I", stop="model_context_window_exceeded"), "agent_context_overflow"),
        (BEDROCK, bedrock("I", "model_context_window_exceeded"), "agent_context_overflow"),
        (BEDROCK, refusal(400, "Input is too long for requested model."), "agent_context_overflow"),
        (GEMINI, refusal(400, "It exceeds the maximum number of tokens allowed (8)."), "agent_context_overflow"),
        (CLAUDE, anthropic("I", stop="max_tokens"), "agent_cut_off"),
        (GEMINI, gemini({"text": "I"}, stop="MAX_TOKENS"), "agent_cut_off"),
        (CLAUDE, refusal(400, "Your credit balance is too low."), "no credit"),
        (CLAUDE, refusal(402, "No.", type="billing_error"), "no credit"),
        (CLAUDE, refusal(429, "No.", details={"error_code": "enforced_spend_limit_reached"}), "spend limit"),
        (BEDROCK, refusal(403, "You don't have access to the model."), "key was refused"),
        (GEMINI, refusal(400, "API key expired.", details=[{"reason": "API_KEY_INVALID"}]), "key was refused"),
        (GEMINI, refusal(429, "Check your plan and billing details. Retry in 1s.", details=DAILY), "daily quota"),
    ],
)
def test_each_providers_own_form_of_a_failure_gets_the_same_outcome(play, speak, model, second, ending):
    requests = speak(FIRST[model], second)
    episode = play(model, "", agent=KEY)
    assert episode.reason == ending or (episode.reason == "model_unusable" and ending in episode.detail), episode.detail
    assert len(requests) == 2


@pytest.mark.parametrize(
    ("model", "passing", "done"),
    [
        (BEDROCK, refusal(429, "Too many tokens, please wait before trying again."), bedrock("All done")),
        (
            GEMINI,
            refusal(429, "Check your plan and billing.", details=[{"retryDelay": "0s"}]),
            gemini({"text": "All done"}),
        ),
    ],
)
def test_a_minutes_limit_is_neither_an_overflow_nor_a_lack_of_credit(play, speak, model, passing, done):
    speak(passing, done)
    episode = play(model, "", agent=KEY)
    assert (episode.status, episode.players["agent"].usage.retries) == ("finished", 1)


def chat(text, stop="stop"):
    return {"choices": [{"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": stop}]}


@pytest.mark.parametrize(
    ("model", "aborted", "done"),
    [
        ("deepseek/deepseek-chat", chat("I wi", "insufficient_system_resource"), chat("All done")),
        ("openai/local", chat("I wi", "abort"), chat("All done")),
        (GEMINI, gemini({"text": "I wi"}, stop="MALFORMED_RESPONSE"), gemini({"text": "All done"})),
        (GEMINI, gemini({"text": "I wi"}, stop="UNEXPECTED_TOOL_CALL"), gemini({"text": "All done"})),
    ],
)
def test_a_reply_that_the_provider_broke_off_is_paid_for_and_asked_for_again(play, speak, model, aborted, done):
    speak(aborted, done)
    episode = play(model, "", agent=KEY)
    assert [one.content for one in episode.messages if one.role == "assistant"] == ["All done"]
    assert (episode.players["agent"].usage.calls, episode.players["agent"].usage.retries) == (2, 1)


def test_over_the_responses_api_a_dropped_seed_is_recorded_and_the_phase_goes_back(play, speak):
    def response(text, phase, *more):
        content = [{"type": "output_text", "text": text, "annotations": []}]
        said = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}
        about = {"id": "r", "object": "response", "created_at": 0, "status": "completed", "model": "gpt-5.4"}
        usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        return about | {"output": [said | {"phase": phase}, *more], "usage": usage}

    call = {"type": "function_call", "id": "f", "call_id": "c", "name": TOOL, "arguments": json.dumps(ARGUMENTS)}
    requests = speak(response("Looking.", "commentary", call), response("All done", "final_answer"))
    agent = play("openai/gpt-5.4", agent='seed = 7\nreasoning_effort = "low"').players["agent"]
    assert requests[0]["path"].endswith("/responses") and "seed" not in requests[0]
    assert agent.configured["seed"] == 7 and "seed" not in agent.settings
    assert [one.get("phase") for one in requests[1]["input"] if one.get("role") == "assistant"] == ["commentary"]


def test_a_missing_extra_stops_the_run_and_is_named(play, monkeypatch):
    monkeypatch.setitem(sys.modules, "google", None)
    episode = play("vertex_ai/gemini-3.5-flash", agent='options = { vertex_project = "p", vertex_location = "l" }')
    assert (episode.reason, episode.players["agent"].usage.retries) == ("model_unusable", 0)
    assert "litellm[google]" in episode.detail


def test_ollama_is_given_a_context_that_holds_a_conversation(play, speak):
    requests = speak(ollama(content="All done"))
    episode = play("ollama_chat/m", "")
    assert requests[0]["options"]["num_ctx"] == episode.players["agent"].settings["num_ctx"] == 32768


@pytest.mark.parametrize(("context", "reason"), [(100, "agent_context_too_small"), (6000, "agent_context_overflow")])
def test_ollama_is_never_sent_more_than_its_context_holds(play, speak, workspace, context, reason):
    requests = speak(ollama(content="Shall I? " * 3000))
    play("ollama_chat/m", "", agent=f"options.num_ctx = {context}")
    assert (stored(workspace)[0].reason, len(requests)) == (reason, context > 100)


def test_a_refusal_that_arrives_after_another_conversation_has_learnt_of_it_is_tried_again_too(
    workspace, provider, monkeypatch
):
    monkeypatch.setattr("simgap.models.prompt_cache.LONGEST_WAIT", 0)
    both_asked, learnt = threading.Barrier(2), threading.Event()

    def agent(request):
        if any(message["role"] == "tool" for message in request["messages"]) and task_in(request).id == "0":
            learnt.set()
        if "temperature" not in request:
            return perfect(request)
        both_asked.wait(60)
        if task_in(request).id == "1":
            learnt.wait(60)
        return error(400, message="Unsupported value: 'temperature'.")

    provider.agent = agent
    write_study(workspace, provider, "tasks = [0, 1]\ntrials = 1")
    simulate_batch(workspace, "main")
    assert sum("temperature" in request for request in provider.to_agent()) == 2
    assert [episode.status for episode in stored(workspace)] == ["finished"] * 2
