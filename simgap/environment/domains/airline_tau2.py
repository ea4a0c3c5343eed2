"""Airline under tau2 rules, whose data and behaviour both differ from tau1's. Checks come in the reference's order."""

from typing import Annotated, Any, Literal

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from simgap._util.jsontext import Record
from simgap.environment.database import Tables
from simgap.environment.domains import airline, common
from simgap.environment.domains.airline import (
    Airport,
    Cabin,
    Date,
    Legs,
    PaidBags,
    Passengers,
    PaymentId,
    ReservationId,
    TotalBags,
)
from simgap.environment.domains.airline_policy import NOW
from simgap.environment.domains.airline_records import SHAPES
from simgap.environment.domains.common import UserId, found
from simgap.environment.tau2_domain import Tau2Domain
from simgap.environment.tools import Refusal, tool

FlightNumber = Annotated[str, "The flight's number."]


class Payment(TypedDict):
    payment_id: PaymentId
    amount: Annotated[int, "Dollars to take from it."]


class _Trip(TypedDict):
    origin: str
    destination: str
    flight_type: Literal["one_way", "round_trip"]
    cabin: Literal["basic_economy", "economy", "business"]


class _Extras(TypedDict):
    total_baggages: int
    nonfree_baggages: int
    insurance: Literal["yes", "no"]


# The reference checks with pydantic too, so the same values pass: 2.0 and "2" for a whole number.
_LEGS, _PASSENGERS, _PAYMENTS = (
    TypeAdapter[Any](list[TypedDict("Entry", fields)])  # type: ignore[arg-type, misc, operator]
    for fields in (
        {"flight_number": str, "date": str},
        {"first_name": str, "last_name": str, "dob": str},
        {"payment_id": str, "amount": int},
    )
)
_TRIP, _EXTRAS, _WHOLE, _NUMBER = (TypeAdapter[Any](kind) for kind in (_Trip, _Extras, int, float))


@tool
def get_user_details(db: Tables, user_id: UserId) -> Record:
    """Look up a customer's profile, payment methods and reservations."""
    return found(db["users"].get(user_id), f"user {user_id}")


@tool
def get_reservation_details(db: Tables, reservation_id: ReservationId) -> Record:
    """Look up a reservation's flights, passengers, bags and payments."""
    return found(db["reservations"].get(reservation_id), f"reservation {reservation_id}")


@tool
def get_flight_status(db: Tables, flight_number: FlightNumber, date: Date) -> str:
    """Look up whether a flight is available, on time, delayed, flying, landed or cancelled."""
    return str(_on_date(db, flight_number, date)["status"])


@tool
def list_all_airports(db: Tables) -> list[Record]:
    """List the code and city of every airport served."""
    return [{"iata": code, "city": city} for code, city in airline.AIRPORTS.items()]


@tool
def search_direct_flight(db: Tables, origin: Airport, destination: Airport, date: Date) -> list[Record]:
    """Find non-stop flights that can be booked on a date."""
    return [
        {
            **{name: flight[name] for name in ("flight_number", "origin", "destination")},
            "status": "available",
            **{name: flight[name] for name in ("scheduled_departure_time_est", "scheduled_arrival_time_est")},
            "date": None,
            **{name: day[name] for name in ("available_seats", "prices")},
        }
        for flight in db["flights"].values()
        if origin in (None, flight["origin"]) and destination in (None, flight["destination"])
        if (day := flight["dates"].get(date, {})).get("status") == "available"
    ]


@tool
def search_onestop_flight(db: Tables, origin: Airport, destination: Airport, date: Date) -> list[list[Record]]:
    """Find pairs of connecting flights that can be booked, leaving on a date."""
    pairs = []
    for first in search_direct_flight(db, origin, None, date):
        arrival = first["scheduled_arrival_time_est"]
        # Times compared as text, and a day that is not zero-padded, are the reference's ways.
        onward = f"2024-05-{int(date[-2:]) + 1}" if "+1" in arrival else date
        for second in search_direct_flight(db, first["destination"], destination, onward):
            if second["scheduled_departure_time_est"] >= arrival:
                pairs.append([first | {"date": date}, second | {"date": onward}])
    return pairs


@tool(writes=True)
def book_reservation(
    db: Tables,
    user_id: UserId,
    origin: Airport,
    destination: Airport,
    flight_type: Annotated[Literal["one_way", "round_trip"], "Whether the trip comes back."],
    cabin: Cabin,
    flights: Legs,
    passengers: Passengers,
    payment_methods: Annotated[list[Payment], "Payments that add up to the whole price."],
    total_baggages: TotalBags,
    nonfree_baggages: PaidBags,
    insurance: Annotated[Literal["yes", "no"], "Whether to insure every passenger."],
) -> Record:
    """Book a trip. Get the customer's explicit yes first."""
    legs, people = _LEGS.validate_python(flights), _PASSENGERS.validate_python(passengers)
    payments, user = _PAYMENTS.validate_python(payment_methods), get_user_details(db, user_id)
    reservation_id = _first_free(airline.NEW_RESERVATION_IDS, db["reservations"], "reservations")
    trip = {"origin": origin, "destination": destination, "flight_type": flight_type, "cabin": cabin}
    extras = {"total_baggages": total_baggages, "nonfree_baggages": nonfree_baggages, "insurance": insurance}
    trip, extras = _TRIP.validate_python(trip), _EXTRAS.validate_python(extras)
    legs = [_priced(db, leg, cabin, len(people)) for leg in legs]
    each = sum(leg["price"] for leg in legs) + airline.INSURANCE_FEE * (insurance == "yes")
    price, paid = each * len(people) + airline.BAG_FEE * nonfree_baggages, sum(one["amount"] for one in payments)
    for payment in payments:
        name = payment["payment_id"]
        method = found(user["payment_methods"].get(name), f"payment method {name}")
        if method["source"] in ("gift_card", "certificate") and method["amount"] < payment["amount"]:
            raise Refusal(f"not enough balance in payment method {name}")
    if paid != price:
        raise Refusal(f"payment amount does not add up, total price is {price}, but paid {paid}")

    airline.pay(db, user_id, payments)
    for leg in legs:
        _on_date(db, leg["flight_number"], leg["date"])["available_seats"][cabin] -= len(people)
    booked = {"flights": legs, "passengers": people, "payment_history": payments, "created_at": NOW}
    reservation = {"reservation_id": reservation_id, "user_id": user_id, **trip, **booked, **extras, "status": None}
    db["reservations"][reservation_id] = reservation
    user["reservations"].append(reservation_id)
    return reservation


@tool(writes=True)
def cancel_reservation(db: Tables, reservation_id: ReservationId) -> Record:
    """Cancel a whole reservation and refund it. Get the customer's explicit yes first."""
    get_reservation_details(db, reservation_id)
    return dict(airline.cancel_reservation(db, reservation_id))


@tool(writes=True)
def update_reservation_baggages(
    db: Tables,
    reservation_id: ReservationId,
    total_baggages: TotalBags,
    nonfree_baggages: PaidBags,
    payment_id: PaymentId,
) -> Record:
    """Set a reservation's checked bags and charge for added ones. Get the customer's explicit yes first."""
    reservation: Record = get_reservation_details(db, reservation_id)
    _charge(db, reservation, payment_id, airline.BAG_FEE * max(0, nonfree_baggages - reservation["nonfree_baggages"]))
    reservation.update(total_baggages=total_baggages, nonfree_baggages=nonfree_baggages)
    return reservation


@tool(writes=True)
def update_reservation_flights(
    db: Tables, reservation_id: ReservationId, cabin: Cabin, flights: Legs, payment_id: PaymentId
) -> Record:
    """Change a reservation's flights or cabin and settle the fare. Get the customer's explicit yes first."""
    wanted = _cleaned(_LEGS, flights)
    reservation: Record = get_reservation_details(db, reservation_id)
    seats, old = len(reservation["passengers"]), reservation["flights"]
    held = {(leg["flight_number"], leg["date"]): leg for leg in reversed(old) if cabin == reservation["cabin"]}
    legs = [
        dict(held.get((leg["flight_number"], leg["date"])) or _priced(db, leg, cabin, seats))
        for leg in _LEGS.validate_python(wanted)
    ]

    _charge(db, reservation, payment_id, seats * (sum(leg["price"] for leg in legs) - sum(leg["price"] for leg in old)))
    reservation.update(flights=legs, cabin=cabin)
    return reservation


@tool(writes=True)
def update_reservation_passengers(db: Tables, reservation_id: ReservationId, passengers: Passengers) -> Record:
    """Replace a reservation's passengers with as many others. Get the customer's explicit yes first."""
    people = _cleaned(_PASSENGERS, passengers)
    get_reservation_details(db, reservation_id)
    return dict(airline.update_reservation_passengers(db, reservation_id, people))


@tool(writes=True)
def send_certificate(db: Tables, user_id: UserId, amount: Annotated[int, "Its value in dollars."]) -> str:
    """Give a customer a travel certificate, where the policy allows one."""
    methods = get_user_details(db, user_id)["payment_methods"]
    name = _first_free(airline.NEW_CERTIFICATE_IDS, methods, "certificates")
    methods[name] = {"source": "certificate", "id": name, "amount": _NUMBER.validate_python(amount)}
    return f"Certificate {name} added to user {user_id} with amount {amount}."


def _cleaned(shape: TypeAdapter[Any], entries: Any) -> Any:
    return shape.validate_python(list(entries)) if all(isinstance(one, dict) for one in entries) else entries


def _first_free(names: tuple[str, ...], taken: Record, what: str) -> str:
    if not (free := [name for name in names if name not in taken]):
        raise Refusal(f"too many {what}")
    return free[0]


def _on_date(db: Tables, number: str, date: str) -> Record:
    if (day := found(db["flights"].get(number), f"flight {number}")["dates"].get(date)) is None:
        raise Refusal(f"flight {number} not found on date {date}")
    return day  # type: ignore[no-any-return]


def _priced(db: Tables, leg: Record, cabin: str, seats: int) -> Record:
    number, date = leg["flight_number"], leg["date"]
    if (day := _on_date(db, number, date))["status"] != "available":
        raise Refusal(f"flight {number} not available on date {date}")
    if day["available_seats"][cabin] < seats:
        raise Refusal(f"not enough seats on flight {number}")
    route = {name: db["flights"][number][name] for name in ("origin", "destination")}
    return {"flight_number": number, **route, "date": date, "price": day["prices"][cabin]}


def _charge(db: Tables, reservation: Record, payment_id: str, amount: float) -> None:
    airline.debit(db, reservation["user_id"], payment_id, amount)
    if amount != 0:
        reservation["payment_history"].append({"payment_id": payment_id, "amount": _WHOLE.validate_python(amount)})


TAU2 = Tau2Domain(
    (
        common.calculate, common.transfer_to_human_agents, get_user_details, get_reservation_details,
        get_flight_status, list_all_airports, search_direct_flight, search_onestop_flight, book_reservation,
        cancel_reservation, update_reservation_baggages, update_reservation_flights, update_reservation_passengers,
        send_certificate, *airline.TAU1.policy_rules,
    ),
    airline.TAU1.facts,
    SHAPES,
)  # fmt: skip
