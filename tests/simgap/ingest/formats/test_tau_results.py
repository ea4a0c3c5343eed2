import pytest

from simgap.episode.origins import Names
from tests.samples import tau_result
from tests.support import log

TRANSFER = ("transfer_to_human_agents", {"summary": "x"})


@pytest.mark.parametrize(
    ("record", "ending"),
    [
        (tau_result("Hi", "Hello", "Bye ###STOP###"), ("finished", "user_stop")),
        (tau_result("Hi", "Hello", "<think>###STOP###</think>"), ("finished", "user_stop")),
        (tau_result("Hi", TRANSFER), ("finished", "transfer")),
        (tau_result("###STOP###"), ("unfinished", "step_limit")),
        (tau_result("Hi", "Hello", "And?"), ("unfinished", "step_limit")),
        (tau_result(info={"error": "timeout"}), ("error", "recorded_error")),
        (log(0), ("finished", "log_end")),
        (log(0, status="abandoned"), ("abandoned", "user_left")),
        ({"task_id": 0, "messages": []}, ("error", "empty_log")),
    ],
)
def test_status_comes_from_how_the_transcript_ends(read, record, ending):
    episode = read([record])[0].episode
    assert (episode.status, episode.reason) == ending


@pytest.mark.parametrize(
    ("name", "names"),
    [
        (
            "tool-calling-gpt-4o-0.0_range_0--1_user-claude-3-5-llm_1102193240.json",
            Names(agent="gpt-4o", simulator="claude-3-5"),
        ),
        (
            "few-shot-grok-4-0.0_range_0-9_user-gpt-4o-react_1.json",
            Names(agent="grok-4-few-shot", simulator="gpt-4o-react"),
        ),
        ("tool-calling-gpt-4.1-1.0_range_0--1_user-gpt-4o-human_1.json", Names(agent="gpt-4.1", human=True)),
        ("results.json", Names()),
    ],
)
def test_models_are_read_from_the_file_name(read, name, names):
    assert read([tau_result("Hi")], name)[0].names == names


def test_reasoning_is_not_what_the_user_said(read):
    message = read([tau_result("<think>plan</think>\n\nHi")])[0].episode.messages[0]
    assert (message.content, message.reasoning) == ("Hi", "plan")


def test_identity_is_fixed_for_good(read):
    """Stores are keyed by it: were it to change, every file would ingest a second time."""
    record = tau_result("Hi", ("think", {"thought": "x"}), "Hello", "###STOP###")
    assert read([record])[0].episode.episode_id == "7adbd70547e3630b21dc"


def test_failures_without_messages_are_told_apart_by_their_file(read):
    first, second = (read([tau_result(info={"error": "timeout"}), tau_result(text)])[0] for text in ("a", "b"))
    assert first.episode.episode_id != second.episode.episode_id
