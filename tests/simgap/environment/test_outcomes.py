"""Remembering what a write did must never show in a replay."""

import pickle

import pytest

from simgap._util.jsontext import as_json_text
from simgap.environment import outcomes
from simgap.environment.pack import Pack
from simgap.scoring.replay import replay_episode, replay_task
from tests.own_code import write_bikes
from tests.support import episode, shared

ADDRESS = {"address1": "1 Elm", "address2": "", "city": "Rye", "state": "NY", "country": "USA", "zip": 1}
COUNTING = """
    calls = []

    @simgap.tool(writes=True)
    def count(db) -> int:
        "Count."
        calls.append(1)
        return len(calls)
"""


@pytest.fixture
def retail():
    return Pack.open(shared("benchmarks", "tau1-retail"))


def move(pack, db, **changes):
    return pack.after(db, "modify_user_address", {"user_id": next(iter(pack.tables["users"])), **ADDRESS, **changes})


def test_a_write_is_run_once_on_a_state_and_again_on_another(retail):
    order_id = next(key for key, order in retail.tables["orders"].items() if order["status"] == "pending")
    cancel = "cancel_pending_order", {"order_id": order_id, "reason": "no longer needed"}
    task = retail.tasks["0"]
    once, twice = (replay_episode(retail, task, episode(0, "Hi", *[cancel] * times)).steps for times in (1, 2))
    assert twice[0].result is once[0].result
    assert [step.result.failed for step in twice] == [False, True]


@pytest.mark.parametrize("alike", [(1, 1.0, True), ({"a": 1, "b": 2}, {"b": 2, "a": 1}), (None, float("nan"))])
def test_arguments_that_are_only_alike_have_their_own_outcomes(retail, alike):
    for value in alike:
        assert as_json_text(move(retail, retail.database(), zip=value)[1].value["address"]["zip"]) == as_json_text(
            value
        )


def test_going_on_from_a_state_leaves_the_remembered_one_as_it_was(retail):
    first, _ = move(retail, start := retail.database())
    expected = as_json_text(list(first.written.values()))
    with first.transaction() as tables:
        next(iter(tables["users"].values()))["address"]["city"] = "Elsewhere"
    assert as_json_text(list(move(retail, start)[0].written.values())) == expected
    assert not start.written


def test_replays_stay_right_while_outcomes_are_forgotten(retail, monkeypatch):
    monkeypatch.setattr(outcomes, "MOST_OUTCOMES", 3)
    for task in [*retail.tasks.values()] * 2:
        db = retail.database(task)
        for step in replay_task(retail, task).steps:
            assert step.result == retail.domain.run(db, step.name, step.arguments)
            assert not step.after.changed_from(db)


def test_a_pack_that_has_replayed_can_be_sent_to_a_worker(retail):
    _, result = move(retail, retail.database())
    sent = pickle.loads(pickle.dumps(retail))
    assert move(sent, sent.database())[1] == result


def test_a_teams_own_tool_is_run_every_time(workspace):
    pack = Pack.open(write_bikes(workspace, COUNTING), allow_code=True)
    assert [pack.after(pack.database(), "count", {})[1].value for _ in range(2)] == [1, 2]
