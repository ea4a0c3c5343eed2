import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from simgap._util.jsontext import ABSENT, canonical
from simgap.environment.database import Database, SharedTables
from simgap.environment.domains import retail
from simgap.environment.pack import Pack
from tests.support import shared


def calculate(expression):
    return retail.TAU1.run(
        Database(SharedTables({}, retail.TAU1.rules)), "calculate", {"expression": expression}
    ).text()


@pytest.mark.parametrize(
    ("expression", "result"),
    [("2 + 2", "4.0"), (" 7 // 2", "3.0"), ("2**-1", "0.5"), ("-(1.005 * 3)", "-3.01"), ("1**99999999999", "1.0")],
)
def test_calculate_follows_pythons_arithmetic(expression, result):
    assert calculate(expression) == result


@pytest.mark.parametrize(
    "expression",
    ["9**9**9", "(9**999)**999", "9.0**9**9", "(" * 900 + "1", "1+" * 5000 + "1", "()", "...", "2(3)", "", "01", 7],
)
def test_calculate_refuses_what_would_hang_or_is_not_arithmetic(expression):
    assert calculate(expression).startswith("Error: ")


@pytest.fixture(scope="module")
def airline():
    return Pack.open(shared("benchmarks", "tau1-airline"))


def test_naming_a_certificate_twice_deletes_it_and_books_nothing(airline):
    db, halves = airline.database(), [{"payment_id": "certificate_7504069", "amount": n} for n in (200, 55)]
    result = airline.domain.run(
        db, "book_reservation", airline.tasks["0"].actions[0].arguments | {"payment_methods": halves}
    )
    assert result.text().startswith("Error")
    assert "certificate_7504069" not in db.get("users", "mia_li_3668")["payment_methods"]
    assert db.get("reservations", "HATHAT") is ABSENT


def test_a_fourth_certificate_changes_nothing(airline):
    db, states = airline.database(), []
    for _ in range(4):
        airline.domain.run(db, "send_certificate", {"user_id": "mia_li_3668", "amount": 5})
        states.append(canonical(db.get("users", "mia_li_3668")))
    assert len(set(states)) == 3
    assert states[2] == states[3]


@pytest.mark.parametrize(
    ("leg", "error"),
    [
        ({"flight_number": "HAT999", "date": "2024-05-20"}, "Error: flight HAT999 not found"),
        ({"flight_number": "HAT136", "date": "2030-01-01"}, "Error: flight HAT136 not found on date 2030-01-01"),
    ],
)
def test_an_unknown_flight_is_refused_in_the_references_words(airline, leg, error):
    arguments = airline.tasks["0"].actions[0].arguments | {"flights": [leg]}
    assert airline.domain.run(airline.database(), "book_reservation", arguments).text() == error


def test_a_cancellation_does_not_reach_back_into_the_arguments_of_the_booking(airline):
    booking, db = airline.tasks["0"].actions[0].arguments, airline.database()
    before = canonical(booking)
    airline.domain.run(db, "book_reservation", booking)
    assert not airline.domain.run(db, "cancel_reservation", {"reservation_id": "HATHAT"}).failed
    assert canonical(booking) == before


JUNK = st.recursive(st.none() | st.integers() | st.text(max_size=5), lambda x: st.lists(x, max_size=2), max_leaves=3)


@given(data=st.data())
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_a_call_with_a_nonsense_argument_gets_an_answer_and_a_refusal_changes_nothing(pack, data):
    action = data.draw(st.sampled_from([a for task in pack.tasks.values() for a in task.actions]))
    arguments = action.arguments | {data.draw(st.sampled_from(sorted(action.arguments))): data.draw(JUNK)}
    db = pack.database()
    result = pack.domain.run(db, action.name, arguments)
    assert result.failed == result.text().startswith("Error: ")
    assert result.failed == (not db.written)
