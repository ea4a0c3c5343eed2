import json

import pytest
from msgspec.structs import replace

from simgap.environment.pack import Pack
from simgap.environment.verdict import Grader
from simgap.episode import Task
from tests.support import audited, episode, shared, truth


def audit(pack, made):
    return audited(Grader(pack), made)[1]


@pytest.mark.parametrize(
    ("output", "reply", "accident"),
    [
        ("10", "There are 10.", False),
        ("10", "$10.00, or 100", False),
        ("10", "It costs 100", True),
        ("10", "$2.10", True),
        ("10", "$10.50", True),
        ("10", "Flight HAT010", True),
        ("1093.34", "$1,093.340", False),
        ("camera", "Two cameras", False),
    ],
)
def test_a_pass_that_rests_on_part_of_a_longer_number_is_flagged(pack, output, reply, accident):
    made = replace(episode(0, "Hi", reply), task=Task("0", "Ask.", (), (output,)))
    assert Grader(pack).grade(made).success
    assert audit(pack, made).substring_accident == accident


@pytest.mark.parametrize(
    ("change", "forgiven"),
    [
        (lambda booking: {"payment_methods": booking["payment_methods"][::-1]}, True),
        (lambda booking: {"total_baggages": 3.0}, True),
        (lambda booking: {"total_baggages": 2}, False),
        (lambda booking: {"flights": booking["flights"][::-1]}, False),
    ],
)
def test_the_lenient_verdict_forgives_only_the_graders_artifacts(change, forgiven):
    pack = Pack.open(shared("benchmarks", "tau1-airline"))
    booking = pack.tasks["0"].actions[0].arguments
    made = episode(0, "Hi", ("book_reservation", booking | change(booking)), "Done")
    assert not Grader(pack).grade(made).success
    assert audit(pack, made).lenient_success == forgiven
    assert not audit(pack, replace(made, status="unfinished")).lenient_success


def test_a_write_whose_recorded_result_is_not_ours_is_flagged(pack):
    (call,) = truth(0)
    ours = pack.domain.run(pack.database(), *call).value
    for recorded, differs in (
        (json.dumps(ours, sort_keys=True), False),
        (json.dumps(ours | {"status": "x"}), True),
        ("Error: no", True),
    ):
        assert audit(pack, episode(0, "Hi", (*call, recorded))).results_differ == differs


def test_a_conversation_with_another_tasks_customer_is_flagged(pack):
    assert [audit(pack, episode(0, "Hi", *calls)).other_customer for calls in (truth(0), truth(1), [])] == [
        False,
        True,
        False,
    ]


def test_a_write_that_was_refused_is_no_unchecked_change(pack):
    task, (name, arguments) = Task("5", "Ask.", (), reward_basis=("COMMUNICATE",)), truth(5)[-1]
    made, refused = (episode(5, "Hi", (name, given), "Done") for given in (arguments, {}))
    doubts = [audit(pack, replace(one, task=task)).verdict_doubts for one in (made, refused, refused)]
    assert [[doubt.partition(":")[0] for doubt in found] for found in doubts] == [["unchecked_change"], [], []]
