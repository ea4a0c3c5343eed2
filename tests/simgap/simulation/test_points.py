import pytest
from msgspec.structs import replace

from simgap.simulation.points import points_of
from tests.support import episode


def points(chat):
    return [(one.position, one.said, one.left, one.is_unanswered) for one in points_of(chat)]


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        (["hi", "Hello."], [(0, "hi", False, False), (2, "", True, False)]),
        (["hi", "Hello.", "thanks ###STOP###"], [(0, "hi", False, False), (2, "thanks", True, False)]),
        (["hi", "Hello.", "are you there"], [(0, "hi", False, False), (2, "are you there", False, True)]),
        # The agent's last act was a call, so the customer had nothing to answer.
        (["hi", ("transfer_to_human_agents", {})], [(0, "hi", False, True)]),
    ],
)
def test_a_customer_leaves_only_where_the_log_shows_it(turns, expected):
    assert points(episode("", *turns)) == expected


def test_messages_in_a_row_are_one_turn_and_the_history_has_no_tool():
    chat = episode("", "hi", ("look_up", {}, "secret"), "Found it.", "good", "Bye.")
    first, *rest = chat.messages
    first_point, second, _ = points_of(replace(chat, messages=(first, replace(first, content="my parcel"), *rest)))
    assert first_point.said == "hi\nmy parcel"
    assert [one.content for one in second.history[1:]] == ["hi\nmy parcel", "Found it."]
