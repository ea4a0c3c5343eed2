"""The airline domain. Each tool is its checks, in the reference's order, then its effect."""

from typing import Annotated, Literal, TypedDict

from simgap._util.jsontext import Record
from simgap.environment import rules
from simgap.environment.database import Tables
from simgap.environment.domain import BenchmarkDomain
from simgap.environment.domains import airline_policy, common
from simgap.environment.domains.airline_policy import NOW
from simgap.environment.domains.common import UserId, found, payment_method
from simgap.environment.policy import rules_in
from simgap.environment.tools import Refusal, tool

BAG_FEE = 50
INSURANCE_FEE = 30
NEW_RESERVATION_IDS = ("HATHAT", "HATHAU", "HATHAV")
NEW_CERTIFICATE_IDS = ("certificate_3221322", "certificate_3221323", "certificate_3221324")
AIRPORTS = {
    "SFO": "San Francisco", "JFK": "New York", "LAX": "Los Angeles", "ORD": "Chicago", "DFW": "Dallas",
    "DEN": "Denver", "SEA": "Seattle", "ATL": "Atlanta", "MIA": "Miami", "BOS": "Boston",
    "PHX": "Phoenix", "IAH": "Houston", "LAS": "Las Vegas", "MCO": "Orlando", "EWR": "Newark",
    "CLT": "Charlotte", "MSP": "Minneapolis", "DTW": "Detroit", "PHL": "Philadelphia", "LGA": "LaGuardia",
}  # fmt: skip

Airport = Annotated[str, "An airport's three-letter code."]
Date = Annotated[str, "A date, as YYYY-MM-DD."]
ReservationId = Annotated[str, "The reservation's six-character id."]
Cabin = Annotated[Literal["basic_economy", "economy", "business"], "The cabin for every flight."]
PaymentId = Annotated[str, "The id of one of the customer's payment methods."]
TotalBags = Annotated[int, "Checked bags in all, free ones included."]
PaidBags = Annotated[int, "How many of the checked bags are not free."]


class Leg(TypedDict):
    flight_number: Annotated[str, "The flight's number."]
    date: Date


class Passenger(TypedDict):
    first_name: Annotated[str, "The passenger's first name."]
    last_name: Annotated[str, "The passenger's last name."]
    dob: Annotated[str, "Date of birth, as YYYY-MM-DD."]


class Payment(TypedDict):
    payment_id: PaymentId
    amount: Annotated[float, "Dollars to take from it."]


Legs = Annotated[list[Leg], "Every flight of the trip, in order, including those that stay as they are."]
Passengers = Annotated[list[Passenger], "Everyone who travels."]


@tool
def get_reservation_details(db: Tables, reservation_id: ReservationId) -> Record:
    """Look up a reservation's flights, passengers, bags and payments."""
    # The reference does say "user" here.
    return found(db["reservations"].get(reservation_id), "user")


@tool
def list_all_airports(db: Tables) -> Record:
    """List the code and city of every airport served."""
    return AIRPORTS


@tool
def search_direct_flight(db: Tables, origin: Airport, destination: Airport, date: Date) -> list[Record]:
    """Find non-stop flights that can be booked on a date."""
    return [
        _on(flight, date)
        for flight in db["flights"].values()
        if flight["origin"] == origin and flight["destination"] == destination and _available(flight, date)
    ]


@tool
def search_onestop_flight(db: Tables, origin: Airport, destination: Airport, date: Date) -> list[list[Record]]:
    """Find pairs of connecting flights that can be booked, leaving on a date."""
    arriving = [flight for flight in db["flights"].values() if flight["destination"] == destination]
    pairs = []
    for first in (flight for flight in db["flights"].values() if flight["origin"] == origin):
        arrival = first["scheduled_arrival_time_est"]
        for second in (flight for flight in arriving if flight["origin"] == first["destination"]):
            # Times compared as text, and a day that is not zero-padded, are the reference's ways.
            onward = f"2024-05-{int(date[-2:]) + 1}" if "+1" in arrival else date
            if arrival > second["scheduled_departure_time_est"]:
                continue
            if _available(first, date) and _available(second, onward):
                # The reference shows the second leg's seats and fares of the first leg's date.
                pairs.append([_on(first, date) | {"date": date}, _on(second, date) | {"date": onward}])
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
    methods = found(db["users"].get(user_id), "user")["payment_methods"]
    legs = [_priced(db, leg, cabin, len(passengers)) for leg in flights]
    each = _fares(legs) + (INSURANCE_FEE if insurance == "yes" else 0)
    price = each * len(passengers) + BAG_FEE * nonfree_baggages
    paid: float = 0
    for payment in payment_methods:
        payment_id, amount = payment["payment_id"], payment["amount"]
        method = found(methods.get(payment_id), f"payment method {payment_id}")
        if method["source"] in ("gift_card", "certificate") and method["amount"] < amount:
            raise Refusal(f"not enough balance in payment method {payment_id}")
        paid += amount
    if paid != price:
        raise Refusal(f"payment amount does not add up, total price is {price}, but paid {paid}")

    # The one error that changes state: a certificate named twice is deleted, and then not found.
    pay(db, user_id, payment_methods)
    free = (name for name in NEW_RESERVATION_IDS if name not in db["reservations"])
    reservation_id = next(free, NEW_RESERVATION_IDS[-1])
    reservation = {
        "reservation_id": reservation_id,
        "user_id": user_id,
        "origin": origin,
        "destination": destination,
        "flight_type": flight_type,
        "cabin": cabin,
        "flights": legs,
        "passengers": passengers,
        "payment_history": payment_methods,
        "created_at": NOW,
        "total_baggages": total_baggages,
        "nonfree_baggages": nonfree_baggages,
        "insurance": insurance,
    }
    db["reservations"][reservation_id] = reservation
    db["users"][user_id]["reservations"].append(reservation_id)
    return reservation


@tool(writes=True)
def cancel_reservation(db: Tables, reservation_id: ReservationId) -> Record:
    """Cancel a whole reservation and refund it. Get the customer's explicit yes first."""
    reservation = found(db["reservations"].get(reservation_id), "reservation")

    history = reservation["payment_history"]
    history += [{"payment_id": entry["payment_id"], "amount": -entry["amount"]} for entry in history]
    reservation["status"] = "cancelled"
    return reservation


@tool(writes=True)
def update_reservation_baggages(
    db: Tables,
    reservation_id: ReservationId,
    total_baggages: TotalBags,
    nonfree_baggages: PaidBags,
    payment_id: PaymentId,
) -> Record:
    """Set a reservation's checked bags and charge for added ones. Get the customer's explicit yes first."""
    reservation = found(db["reservations"].get(reservation_id), "reservation")
    fee = BAG_FEE * max(0, nonfree_baggages - reservation["nonfree_baggages"])

    _charge(db, reservation, payment_id, fee)
    reservation.update(total_baggages=total_baggages, nonfree_baggages=nonfree_baggages)
    return reservation


@tool(writes=True)
def update_reservation_flights(
    db: Tables, reservation_id: ReservationId, cabin: Cabin, flights: Legs, payment_id: PaymentId
) -> Record:
    """Change a reservation's flights or cabin and settle the fare. Get the customer's explicit yes first."""
    reservation = found(db["reservations"].get(reservation_id), "reservation")
    seats = len(reservation["passengers"])
    held = reservation["flights"] if cabin == reservation["cabin"] else []
    legs = [_kept(leg, held) or _priced(db, leg, cabin, seats) for leg in flights]
    difference = (_fares(legs) - _fares(reservation["flights"])) * seats

    # The reference leaves `cabin` as it was.
    _charge(db, reservation, payment_id, difference)
    reservation["flights"] = legs
    return reservation


@tool(writes=True)
def update_reservation_passengers(db: Tables, reservation_id: ReservationId, passengers: Passengers) -> Record:
    """Replace a reservation's passengers with as many others. Get the customer's explicit yes first."""
    reservation = found(db["reservations"].get(reservation_id), "reservation")
    if len(passengers) != len(reservation["passengers"]):
        raise Refusal("number of passengers does not match")

    reservation["passengers"] = passengers
    return reservation


@tool(writes=True)
def send_certificate(db: Tables, user_id: UserId, amount: Annotated[float, "Its value in dollars."]) -> str:
    """Give a customer a travel certificate, where the policy allows one."""
    methods = found(db["users"].get(user_id), "user")["payment_methods"]
    name = next((name for name in NEW_CERTIFICATE_IDS if name not in methods), None)
    if name is None:
        raise Refusal("no more certificates can be sent to this user")

    certificate = {"source": "certificate", "amount": amount, "id": name}
    methods[name] = certificate
    return f"Certificate {name} added to user {user_id} with amount {amount}."


def _available(flight: Record, date: str) -> bool:
    return date in flight["dates"] and flight["dates"][date]["status"] == "available"


def _on(flight: Record, date: str) -> Record:
    return {**{key: value for key, value in flight.items() if key != "dates"}, **flight["dates"][date]}


def _fares(legs: list[Record]) -> float:
    total: float = sum(leg["price"] for leg in legs)
    return total


def _priced(db: Tables, leg: Leg, cabin: str, seats: int) -> Record:
    number = leg["flight_number"]
    flight = found(db["flights"].get(number), f"flight {number}")
    date = leg["date"]
    if date not in flight["dates"]:
        raise Refusal(f"flight {number} not found on date {date}")
    if not _available(flight, date):
        raise Refusal(f"flight {number} not available on date {date}")
    if flight["dates"][date]["available_seats"][cabin] < seats:
        raise Refusal(f"not enough seats on flight {number}")
    return _routed(leg, flight["dates"][date]["prices"][cabin], flight)


def _kept(leg: Leg, held: list[Record]) -> Record | None:
    for old in held:
        if old["flight_number"] == leg["flight_number"] and old["date"] == leg["date"]:
            return _routed(leg, old["price"], old)
    return None


def _routed(leg: Leg, price: float, route: Record) -> Record:
    return {**leg, "price": price, "origin": route["origin"], "destination": route["destination"]}


def pay(db: Tables, user_id: str, payments: list[Payment]) -> None:
    methods = db["users"][user_id]["payment_methods"]
    for payment in payments:
        method = methods[payment["payment_id"]]
        if method["source"] == "gift_card":
            method["amount"] -= payment["amount"]
        elif method["source"] == "certificate":
            del methods[payment["payment_id"]]


def _charge(db: Tables, reservation: Record, payment_id: str, amount: float) -> None:
    debit(db, reservation["user_id"], payment_id, amount)
    if amount != 0:
        reservation["payment_history"].append({"payment_id": payment_id, "amount": amount})


def debit(db: Tables, user_id: str, payment_id: str, amount: float) -> None:
    """Take the price of a change."""
    method = payment_method(db, user_id, payment_id)
    if method["source"] == "certificate":
        raise Refusal("certificate cannot be used to update reservation")
    if method["source"] == "gift_card" and method["amount"] < amount:
        raise Refusal("gift card balance is not enough")

    if method["source"] == "gift_card":
        method["amount"] -= amount


TAU1 = BenchmarkDomain(
    rules.TAU1,
    tables=("flights", "reservations", "users"),
    functions=(
        *common.TOOLS,
        get_reservation_details,
        list_all_airports,
        search_direct_flight,
        search_onestop_flight,
        book_reservation,
        cancel_reservation,
        update_reservation_baggages,
        update_reservation_flights,
        update_reservation_passengers,
        send_certificate,
        *rules_in(airline_policy),
    ),
    facts=airline_policy.FACTS,
)
