from simgap.environment.verdict import Grader
from simgap.episode.origins import Names
from simgap.scoring.replayed import Replayed
from tests.samples import chat_app
from tests.support import truth


def test_the_chat_apps_actions_are_what_the_agent_did(read, pack):
    (found,) = read(chat_app(0, "10:00"), "streamlit-gpt-4o-0.0_range_0-1_user-human-human_1.json")
    assert found.names == Names(human=True)
    assert [m.content or (m.calls[0].name if m.calls else m.role) for m in found.episode.messages[1:]] == [
        "Help", "Sure?", "yes", "cancel_pending_order", "tool", "Done.",
    ]  # fmt: skip
    assert Grader(pack).grade(found.episode).success
    assert not Grader(pack).grade(read(chat_app(0, "10:00", []))[0].episode).success
    assert read(chat_app(0, "10:00", None))[0].episode.status == "abandoned"
    assert read(chat_app(0, "10:01"))[0].episode.episode_id != found.episode.episode_id


def test_an_agent_is_not_blamed_for_what_a_log_without_tool_results_cannot_show(read, pack):
    ((name, arguments),) = truth(3)
    wrong = [
        {"name": name, "kwargs": arguments | {"payment_method_id": other}}
        for other in ("gift_card_7003", "credit_card_5003")
        if other != arguments["payment_method_id"]
    ]
    assert (
        Replayed(Grader(pack), read(chat_app(3, "10:00", wrong))[0].episode).explanation.finding.source
        == "undetermined"
    )


def test_text_beside_a_call_stays_with_that_call_whether_or_not_the_log_lists_replies(read):
    look, last = ({"name": name, "kwargs": {}} for name in ("get_order_details", "transfer_to_human_agents"))
    reply = {"name": "respond", "kwargs": {"content": "Sure?"}}
    for actions, beside in (([look], ["Let me look."]), ([look, reply, last], ["Let me look.", "Done."])):
        log = chat_app(0, "10:00", actions)
        log[0]["traj"].insert(2, {"role": "assistant", "content": "Let me look."})
        assert [message.content for message in read(log)[0].episode.messages if message.calls] == beside
