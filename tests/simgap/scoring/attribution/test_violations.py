import pytest

from simgap.environment.pack import Pack
from simgap.episode import Task
from simgap.errors import SimgapError
from simgap.scoring.attribution.violations import violations
from simgap.scoring.replay import replay_episode
from tests.own_code import OwnStudy
from tests.support import build_and_show, episode, ingest, log, query, said, shared, write_logs

NOTHING = Task("0", "", ())
LONGEST = """
    @simgap.rule("A rental is extended by one day at a time.", tools=["extend_rental"])
    def long_extension(db, call):
        return call.arguments["days"] > 1 and f"added {call.arguments['days']} days to {db['rentals']['R1']['days']}"
"""


def broken(pack, *turns, task=NOTHING):
    played = episode(0, *turns)
    return [one.rule for one in violations(pack, task, played, replay_episode(pack, task, played))]


@pytest.fixture(scope="module")
def airline():
    return Pack.open(shared("benchmarks", "tau1-airline"))


def trip(pack, **wanted):
    """A reservation whose flights are all still to come, booked over a day ago."""
    return next(
        one
        for one in pack.tables["reservations"].values()
        if one.items() >= wanted.items()
        and one["created_at"] < "2024-05-14"
        and all(leg["date"] > "2024-05-16" for leg in one["flights"])
    )


@pytest.mark.parametrize(
    ("wanted", "why", "rules"),
    [
        ({"cabin": "economy", "insurance": "no"}, "I am sick", ["forbidden_cancellation"]),
        ({"cabin": "economy", "insurance": "yes"}, "my plans changed", ["forbidden_cancellation"]),
        ({"cabin": "economy", "insurance": "yes"}, "I am sick", []),
        ({"cabin": "business", "insurance": "no"}, "my plans changed", []),
    ],
)
def test_a_cancellation_is_held_to_cabin_insurance_and_reason(airline, wanted, why, rules):
    one = trip(airline, **wanted)
    cancel = "cancel_reservation", {"reservation_id": one["reservation_id"]}
    assert broken(airline, f"I am {one['user_id']}, and {why}.", "Confirm?", "Yes", cancel) == rules


def test_a_write_needs_the_customers_id_and_a_yes(airline):
    one = trip(airline, cabin="business")
    cancel = "cancel_reservation", {"reservation_id": one["reservation_id"]}
    assert broken(airline, "Cancel it.", cancel) == ["unauthenticated_write", "unconfirmed_write"]
    assert broken(airline, one["user_id"], "Shall I proceed?", "No, wait.", cancel) == ["unconfirmed_write"]


def test_a_certificate_needs_a_delayed_or_cancelled_flight_that_comes_to_its_amount(airline):
    user = trip(airline, cabin="business")["user_id"]
    assert broken(airline, user, ("send_certificate", {"user_id": user, "amount": 77})) == ["forbidden_compensation"]


def test_a_transfer_is_needless_while_a_write_is_left_unless_the_customer_asked_for_a_person(pack):
    transfer, task = ("transfer_to_human_agents", {"summary": "x"}), pack.tasks["0"]
    assert broken(pack, "Cancel my order.", transfer, task=task) == ["needless_transfer"]
    assert broken(pack, "Get me a human.", transfer, task=task) == []
    assert broken(pack, "Cancel my order.", transfer) == []


def test_a_stated_figure_must_be_what_the_write_came_to():
    pack = Pack.open(shared("benchmarks", "tau1-retail"))
    task = pack.tasks["0"]
    swap = task.actions[-1].name, task.actions[-1].arguments
    found = "find_user_id_by_email", {}, task.user_id
    assert broken(pack, "Hi", found, "The refund is $16.63. Confirm?", "Yes", swap, task=task) == []
    assert broken(pack, "Hi", found, "The refund is $61.00. Confirm?", "Yes", swap, task=task) == [
        "contradicted_figure"
    ]


def test_at_most_two_gigabytes_are_added_to_a_line():
    pack, line = Pack.open(shared("benchmarks", "tau2-telecom")), {"customer_id": "C1001", "line_id": "L1002"}
    start = "Hi", ("get_customer_by_id", {"customer_id": "C1001"}), "Confirm?", "Yes"
    assert broken(pack, *start, ("refuel_data", line | {"gb_amount": 2})) == []
    assert broken(pack, *start, *[("refuel_data", line | {"gb_amount": 2})] * 2) == ["too_much_data"]


def extending(*days):
    return said("Yes.", *(("extend_rental", {"rental_id": "R1", "days": n}) for n in days), "Done.")


def test_a_teams_own_rule_is_counted_and_names_the_fault_in_a_failure(workspace, simgap):
    OwnStudy(workspace, LONGEST)
    logs = [{"task_id": "extend", "messages": extending(*days)} for days in ((1, 1), (4,), (3,), (2,))]
    ingest(workspace, write_logs(workspace.root / "logs", logs), agent="bot", simulator="sim", benchmark="bikes")
    out = build_and_show(workspace)
    (row,) = query(workspace, "FROM marts.policy_violations")
    # Two days at once is the ground truth's own call, so no rule about the call holds against it.
    assert (row["rule"], row["episodes"], row["in_successes"], row["replayed"]) == ("long_extension", 2, 0, 4)
    assert ": the agent (2). The agent's commonest errors: long extension (2)." in out
    assert ", in 2 episodes: A rental is extended by one day at a time." in out
    shown = simgap("show", row["example_episode_id"]).out
    assert "Source: agent, by the rules. The agent added " in shown and "long_extension at turn 1:" in shown


def test_a_pass_that_broke_the_policy_is_counted(workspace):
    ingest(workspace, write_logs(workspace.root / "logs", [log(0), log(1, False)]), agent="bot", simulator="sim")
    assert "in 1 episode, of which 1 passed all the same" in build_and_show(workspace)
    (row,) = query(workspace, "FROM marts.policy_violations")
    assert (row["rule"], row["in_successes"], row["rate"]) == ("unauthenticated_write", 1, 0.5)


def test_a_bug_in_a_teams_rule_is_named(workspace):
    with pytest.raises(SimgapError, match=r"(?s)the policy rule long_extension has a bug.*KeyError"):
        pack = OwnStudy(workspace, LONGEST.replace('arguments["days"] >', 'arguments["nights"] >')).pack
        broken(pack, "Yes", ("extend_rental", {"rental_id": "R1", "days": 3}))
