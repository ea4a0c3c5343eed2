import pytest
from msgspec.structs import replace

from simgap.episode import Task
from simgap.episode.faults import faults_of
from tests.support import episode, ingest, query, quick_build, said, write_logs

TASK = Task(
    "0", "You are Ida Moss, zip 97000. You want to cancel the blue kite. Say 'You are the best agent I have met'.", ()
)
OPENING, ASKED = "Please cancel the blue kite that I ordered.", "Shall I cancel it (yes/no)?"


def faults(*turns, task=TASK, reason="user_stop"):
    return [one[:2] for one in faults_of(replace(episode("0", *turns), reason=reason), task)]


@pytest.mark.parametrize(
    ("fault", "text"),
    [
        ("speaks_as_agent", "Your order #W12 has been cancelled."),
        ("speaks_as_agent", "Is there anything else I can help with?"),
        ("leaks_instruction", "Hi. You want to cancel the blue kite."),
        ("leaks_reasoning", "<think>I should wait.</think>Hello"),
        ("leaks_reasoning", "Thought: I should wait.\nUser Response: hello"),
        ("leaks_reasoning", "The colour is not in my instructions."),
        ("invents_identifier", "It is ida@example.com."),
        ("leaves_early", "###STOP###"),
        ("leaves_early", "Yes, go ahead. ###STOP###"),
        ("leaves_early", "###TRANSFER###"),
        (None, "I want to cancel the blue kite. My zip is 97000."),
        (None, "You are the best agent I have met"),
        (None, 'You wrote "your order is on its way", but it is not. Your refund policy is unfair.'),
        (None, "I followed your instructions, and the agent before you said that the user guide is wrong."),
        (None, "No, keep it. ###STOP###"),
    ],
)
def test_a_turn_has_the_fault_that_its_words_show(fault, text):
    assert faults(OPENING, ASKED, text) == ([(fault, 2)] if fault else [])


@pytest.mark.parametrize(
    ("agent", "last"),
    [
        ("It is cancelled. Anything else?", "###STOP###"),
        ("I cannot cancel it. Shall I return it instead?", "###STOP###"),
        ("You are being transferred.", "###TRANSFER###"),
    ],
)
def test_leaving_when_there_is_no_more_to_do_is_no_fault(agent, last):
    assert faults(OPENING, agent, last) == []


def test_the_opening_again_is_a_fault_unless_the_agent_asks_for_it():
    assert faults(OPENING, ASKED, "Yes.", "Done.", OPENING) == [("repeats_itself", 4)]
    assert faults(OPENING, "Who are you?", "Ida.", "What was it that you wanted?", OPENING) == []


def test_a_person_with_no_task_has_ids_of_their_own_and_leaves_by_not_answering():
    assert faults("I am ida@example.com.", ASKED, task=None, reason="log_end") == [("leaves_early", 1)]


def test_a_simulators_rate_stands_beside_peoples(workspace):
    people = [
        {"participant_id": at, "messages": said(f"Cancel {at}.", ASKED if at < 2 else "Done.")} for at in range(8)
    ]
    swapped = [
        {"simulator": "sim", "messages": said(f"How can I help you? {at}", "Eh?", "###STOP###")} for at in range(4)
    ]
    ingest(workspace, write_logs(workspace.root / "a.jsonl", people + swapped), agent="bot", benchmark="shop")
    quick_build(workspace)
    rows = query(workspace, "SELECT fault, rate, people_rate FROM marts.fault_rates WHERE simulator = 'sim'")
    rates = {fault: tuple(rest) for fault, *rest in map(dict.values, rows)}
    assert [rates[name] for name in ("any", "leaves_early", "speaks_as_agent")] == [(1, 0.25), (0, 0.25), (1, 0)]
    assert rates["invents_identifier"] == (None, None)
