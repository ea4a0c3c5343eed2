import json

import pytest

from simgap.environment.verdict import Grader
from simgap.episode.reasoning import split_reasoning
from tests.provider import calls, in_turn
from tests.support import truth

LOOKUP = ("list_all_product_types", {})


def test_each_side_sees_only_what_tau1_shows_it(play, provider, pack):
    provider.agent = in_turn({"content": "aside", **calls(*truth(0))})
    episode = play()
    instruction = pack.tasks["0"].instruction
    first, last = provider.to_user()
    assert instruction in first["messages"][0]["content"]
    assert [(m["role"], m["content"]) for m in last["messages"][1:]] == [
        ("user", "Hi! How can I help you today?"),
        ("assistant", "Yes, please do ticket 0."),
        ("user", "All done."),
    ]
    assert "temperature" not in first
    assert all(r["temperature"] == 0 and instruction not in json.dumps(r["messages"]) for r in provider.to_agent())
    assert (episode.status, episode.reason) == ("finished", "user_stop")
    assert Grader(pack).grade(episode).success
    assert episode.players["agent"].model_versions == ["bot-v1"]


@pytest.mark.parametrize(("option", "ran"), [("", 1), ("run_all_calls = true", 2)])
def test_only_the_first_call_of_a_message_runs_unless_asked(play, provider, pack, option, ran):
    provider.agent = in_turn(calls(LOOKUP, *truth(0)))
    episode = play(more=f"[conversation]\n{option}")
    history = provider.to_agent()[1]["messages"]
    assert len(history[2]["tool_calls"]) == sum(m["role"] == "tool" for m in history) == ran
    assert len(episode.messages[2].calls) == 2
    assert Grader(pack).grade(episode).success == episode.players["agent"].settings["run_all_calls"] == (ran == 2)


@pytest.mark.parametrize("finish", [False, True])
def test_confirming_and_stopping_ends_before_the_write_unless_asked(play, provider, pack, finish):
    provider.agent, provider.user = in_turn("Confirm?"), in_turn("ticket 0", "Yes ###STOP###")
    episode = play(more=f"[conversation]\nfinish_after_stop = {str(finish).lower()}")
    assert episode.status == "finished"
    assert Grader(pack).grade(episode).success == episode.players["agent"].settings["finish_after_stop"] == finish
    assert "###STOP###" not in json.dumps(provider.to_agent())


def test_a_stop_in_the_opening_message_ends_nothing(play, provider, pack):
    provider.user = in_turn("ticket 0 ###STOP###")
    assert Grader(pack).grade(play()).success


def test_a_transfer_ends_the_episode(play, provider):
    provider.agent = in_turn(calls(("transfer_to_human_agents", {"summary": "x"})))
    assert (play().reason, len(provider.requests)) == ("transfer", 2)


def test_the_agent_has_thirty_steps(play, provider):
    provider.agent = lambda _: calls(LOOKUP)
    episode = play()
    assert (episode.status, episode.reason, len(provider.to_agent())) == ("unfinished", "step_limit", 30)


def test_reasoning_reaches_neither_the_other_side_nor_stop_detection_but_stays_in_its_own_history(play, provider):
    provider.user = in_turn("ticket 0", "<think>USER SECRET ###STOP###</think>Go on.")
    provider.agent = in_turn("<think>AGENT SECRET</think>Shall I?", {"reasoning_content": "HIDDEN", **calls(*truth(0))})
    episode = play()
    to_agent, to_user = json.dumps(provider.to_agent()[-1]), json.dumps(provider.to_user()[-1])
    assert [word in to_agent for word in ("USER SECRET", "AGENT SECRET", "HIDDEN")] == [False, True, True]
    assert [word in to_user for word in ("USER SECRET", "AGENT SECRET", "HIDDEN")] == [True, False, False]
    assert [m.reasoning for m in episode.messages if m.reasoning] == [
        "AGENT SECRET",
        "USER SECRET ###STOP###",
        "HIDDEN",
    ]


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (" a < b ", (" a < b ", None)),
        ("plan</think>Hi", ("Hi", "plan")),
        ("Hi <think>cut off", ("Hi", "cut off")),
        ("<thinking>a</thinking>Hi<think>b</think>", ("Hi", "a\nb")),
    ],
)
def test_reasoning_is_found_with_either_tag_missing(text, parts):
    assert split_reasoning(text) == parts


def test_a_simulator_may_have_its_own_prompt_an_addition_and_a_persona(play, provider, workspace, pack):
    (workspace.root / "prompt.md").write_text("Act {this} out: {instruction}")
    persona = 'persona = { country = "Fernland", age = 60 }'
    episode = play(simulator=f'prompt_file = "prompt.md"\nprompt_addition = "Be curt."\n{persona}')
    prompt = provider.to_user()[0]["messages"][0]["content"]
    assert prompt.startswith(f"Act {{this}} out: {pack.tasks['0'].instruction}")
    assert "age: 60; country: Fernland" in prompt
    assert prompt.endswith("Be curt.")
    assert episode.players["user"].settings["persona"] == {"age": 60, "country": "Fernland"}


def test_half_an_emoji_does_not_lose_the_episode(play, provider):
    provider.agent = in_turn(
        calls(("think", '{"thought": "\\ud83d"}')), calls(("calculate", '{"\\ud83d": 1}')), "Done \ud83d", "All done"
    )
    assert play().status == "finished"


def test_under_tau2_the_agent_greets_every_call_runs_and_only_the_user_ends_it(play, provider, tau2):
    transfer = ("transfer_to_human_agents", {"summary": "x"})
    provider.agent, provider.user = (
        in_turn(calls(transfer, *truth(0)), "Hold on."),
        in_turn("ticket 0", "###TRANSFER###"),
    )
    episode = play()
    assert [m.role for m in episode.messages] == [
        "system",
        "assistant",
        "user",
        "assistant",
        "tool",
        "tool",
        "assistant",
        "user",
    ]
    assert provider.to_agent()[0]["messages"][1] == {"role": "assistant", "content": "Hi! How can I help you today?"}
    assert "think" not in {tool["function"]["name"] for tool in provider.to_agent()[0]["tools"]}
    assert {request["temperature"] for request in provider.requests} == {0}
    assert Grader(tau2).grade(episode).success


@pytest.mark.parametrize(
    ("answer", "more", "reason", "agent_calls"),
    [
        (calls(("get_order_details", {"order_id": "x"})), "", "too_many_errors", 10),
        (calls(LOOKUP), "[conversation]\nmax_steps = 9", "step_limit", 4),
        ("Go on.", "", "step_limit", 100),
    ],
)
def test_under_tau2_every_hand_over_is_a_step_and_tool_errors_are_limited(
    play, provider, tau2, answer, more, reason, agent_calls
):
    provider.agent = lambda _: answer
    assert (play(more=more).reason, len(provider.to_agent())) == (reason, agent_calls)
