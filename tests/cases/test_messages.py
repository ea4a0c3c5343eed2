"""The rows of cases/README.md about providers' parts, traces, layouts and other harnesses."""

import re

import pytest

from simgap.episode.origins import Names
from simgap.errors import InputError
from simgap.ingest.formats.participant_tables import read_participants
from simgap.ingest.options import Options
from simgap.ingest.packs import add_pack
from simgap.ingest.storing import ingest_files
from tests.support import ingest, query, quick_build, shared, stored

PEOPLE = {"human": True, "agent": "bot", "benchmark": "shop"}
QUESTION, REPLY = ("user", "Where is parcel 41?"), ("assistant", "It left the depot.")
FOUR = [QUESTION, ("assistant", "track"), ("tool", "left depot"), REPLY]


def case(name):
    return next(shared("cases").glob(f"{name}*"))


def read(workspace, name, fields=(), roles=(), **flags):
    found = ingest_files(workspace, [case(name)], Names(**PEOPLE | flags), None, Options(tuple(fields), tuple(roles)))
    assert found.set_aside() == []
    return found


def chats(workspace):
    return [
        [(m.role, m.calls[0].name if m.calls else m.content) for m in episode.messages if m.role != "system"]
        for episode in stored(workspace)
    ]


def successes(workspace):
    quick_build(workspace)
    (row,) = query(workspace, "SELECT count(*) FILTER (success) AS passed, count(success) AS scored FROM core.episodes")
    return row["passed"], row["scored"]


def one_turn(question, reply="It ships today."):
    return [("user", question), ("assistant", reply)]


def with_call(question):
    return [("user", question), ("assistant", "track"), ("tool", "packed"), ("assistant", "It ships today.")]


RIGHT = {
    "parts/bedrock-converse": FOUR,
    "parts/anthropic-plain": FOUR,
    "parts/anthropic-mcp": FOUR,
    "parts/langchain-responses": FOUR,
    "parts/inspect-remote-mcp": FOUR,
    "parts/responses-refusal": [
        *one_turn("Give me my neighbour's address.", "I cannot share that."),
        *one_turn("Fine. Mine, then.", "I cannot share that either."),
    ],
    "parts/otel-blob": one_turn("The lamp came broken.", "I will replace it."),
    "traces/responses-previous-id": [*FOUR, *one_turn("Thanks, bye", "Goodbye.")],
    "traces/langfuse-only-new-messages": with_call("Where is my mug?"),
    "traces/otel-output-in-own-event": [QUESTION, REPLY],
    "traces/otel-events-list-message": [QUESTION, REPLY],
    "traces/langfuse-flat-prompt": one_turn("Where is my lamp?"),
    "traces/langfuse-tool-name-as-role": with_call("Where is my rug?"),
    "traces/openinference-responses-from-1": [QUESTION, REPLY],
    "traces/langfuse-gemini": one_turn("Hello", "Hi."),
    "traces/langfuse-download-button": one_turn("Where is my lamp?"),
    "layouts/private-notes": one_turn("My lamp is late.", "Sorry about that. It ships today."),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_file_is_read_whole_with_no_field(workspace, name):
    flags = {"human": False, "simulator": "s", "trust_reward": True} if "inspect" in name else {}
    read(workspace, name, **flags)
    assert chats(workspace) == [RIGHT[name]]


def test_what_is_left_out_of_a_chat_is_said(workspace):
    assert read(workspace, "parts/otel-blob").notes() == [
        "The images, sounds and files in 1 conversations are not stored."
    ]
    assert "private notes" in read(workspace, "layouts/private-notes").notes()[0]


def test_langfuse_is_to_be_asked_for_the_messages(workspace):
    with pytest.raises(InputError, match="Ask Langfuse for `io` in `fields`"):
        read(workspace, "traces/langfuse-v2-default-fields")


@pytest.mark.parametrize(("name", "found", "least"), [("five-point", "1 to 5", 4), ("graded", "0.2 to 0.9", 0.7)])
def test_rewards_on_another_scale_need_the_least_success(workspace, name, found, least):
    with pytest.raises(InputError, match=f"{found}.*--success-at"):
        read(workspace, f"layouts/{name}", trust_reward=True)
    assert stored(workspace) == []
    read(workspace, f"layouts/{name}", trust_reward=True, success_at=least)
    assert successes(workspace) == (3, 4)


def test_a_verdict_in_words_is_a_reward(workspace):
    read(workspace, "layouts/word-reward", ["reward=outcome"], trust_reward=True)
    assert successes(workspace) == (1, 2)


def test_an_agent_called_system_is_refused_with_the_flag_that_mends_it(workspace):
    with pytest.raises(InputError, match="--role system=assistant"):
        read(workspace, "layouts/system-is-the-agent", ["messages=turns"])
    read(workspace, "layouts/system-is-the-agent", ["messages=turns"], ["system=assistant"])
    assert [[role for role, _ in chat] for chat in chats(workspace)] == [["user", "assistant"] * 2] * 2


def test_html_notes_and_events_are_not_turns(workspace):
    read(workspace, "layouts/html-bodies", ["messages=parts"])
    assert chats(workspace) == [one_turn("Where's my lamp?")]


@pytest.mark.parametrize(
    ("name", "turns"),
    [
        ("pairs", [("assistant", "Hello."), *one_turn("My lamp is cracked.", "A new one is on its way.")]),
        ("pandas-lists", one_turn("Where is my lamp?")),
    ],
)
def test_following_each_remedy_leads_to_the_conversation(workspace, name, turns):
    with pytest.raises(InputError, match="PATH may be") as refusal:
        read(workspace, f"layouts/{name}")
    fields = [f"messages={re.search('PATH may be (.*)', str(refusal.value))[1]}"]
    if name == "pairs":
        with pytest.raises(InputError, match=r"--role 'action=user'.*=skip"):
            read(workspace, f"layouts/{name}", fields)
    read(workspace, f"layouts/{name}", fields, ["action=skip"])
    assert chats(workspace) == [turns]


@pytest.mark.parametrize(
    ("name", "fields", "layout"),
    [
        ("two-lists", [], "each side's turns in a list of its own"),
        ("two-lists", ["messages=asked"], "not objects"),
        ("replies", [], "tree of replies"),
        ("replies", ["id=tweet_id", "role=inbound"], "tree of replies"),
    ],
)
def test_a_layout_that_is_not_read_is_named_with_the_format_to_convert_to(workspace, name, fields, layout):
    with pytest.raises(InputError, match=layout + r'.*"messages": \[\{"role": "user"'):
        read(workspace, f"layouts/{name}", fields)


@pytest.fixture
def tau2(workspace):
    for pack in ("tiny-tau2", "tiny-air"):
        add_pack(workspace, shared("cases/packs", pack))
    return workspace


def test_inspect_evals_is_read_from_its_store_and_passes_by_replay(tau2):
    ingest(tau2, case("harnesses/inspect-evals"))
    (episode,) = stored(tau2)
    assert (episode.agent, episode.simulator, episode.reason) == ("mock/bot", "mock/sim", "user_stop")
    assert [m.role for m in episode.messages[:3]] == ["system", "user", "assistant"]
    assert sum(len(m.calls) for m in episode.messages) == 2
    assert successes(tau2) == (1, 1)
    assert query(tau2, "SELECT reward_trusted FROM core.episodes") == [{"reward_trusted": False}]


def test_each_rollout_is_graded_on_its_own_domain(tau2):
    ingest(tau2, case("harnesses/rollouts-two-domains"), agent="a", simulator="s")
    assert len({episode.benchmark for episode in stored(tau2)}) == 2
    assert successes(tau2) == (3, 3)


def test_a_rollout_that_ran_out_of_steps_fails(tau2):
    ingest(tau2, case("harnesses/rollouts-out-of-steps"), agent="a", simulator="s")
    assert [episode.status for episode in stored(tau2)] == ["unfinished"]
    assert successes(tau2) == (0, 1)


def test_a_voice_run_is_refused_whole(tau2):
    with pytest.raises(InputError, match="voice"):
        ingest(tau2, case("harnesses/voice"), trust_reward=True)
    assert stored(tau2) == []


def test_an_agent_that_is_shown_the_answers_is_warned_of_at_ingest_and_in_the_results(tau2):
    (note,) = ingest(tau2, case("harnesses/agent-sees-answers")).notes()
    assert "shown the ground truth" in note
    quick_build(tau2)
    assert query(tau2, "FROM marts.data_quality WHERE check_name = 'agent_saw_answers' AND NOT passed")


def test_prolifics_api_export_gives_only_who_people_are():
    table = read_participants(case("people/prolific-api-export"))
    assert {name for person in table.people.values() for name in person.attributes} == {"age", "sex"}
    assert table.guess.startswith("1 submissions are rejected")
