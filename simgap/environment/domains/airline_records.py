"""τ² airline's records as its tools print them. Upstream's db.json has other key orders, and leaves defaults out."""

from msgspec import Struct

from simgap._util.jsontext import Record


class Card(Struct, tag="credit_card", tag_field="source"):
    id: str
    brand: str
    last_four: str


class GiftCard(Struct, tag="gift_card", tag_field="source"):
    id: str
    amount: float


class Certificate(GiftCard, tag="certificate"):
    pass


class Name(Struct):
    first_name: str
    last_name: str


class Person(Name):
    dob: str


class Address(Struct, kw_only=True):
    address1: str
    address2: str | None = None
    city: str
    country: str
    state: str
    zip: str


class User(Struct):
    user_id: str
    name: Name
    address: Address
    email: str
    dob: str
    payment_methods: dict[str, Card | GiftCard | Certificate]
    saved_passengers: list[Person]
    membership: str
    reservations: list[str]


class Leg(Struct):
    flight_number: str
    origin: str
    destination: str
    date: str
    price: int


class Paid(Struct):
    payment_id: str
    amount: int


class Reservation(Struct):
    reservation_id: str
    user_id: str
    origin: str
    destination: str
    flight_type: str
    cabin: str
    flights: list[Leg]
    passengers: list[Person]
    payment_history: list[Paid]
    created_at: str
    total_baggages: int
    nonfree_baggages: int
    insurance: str
    status: str | None = None


class Flight(Struct):
    flight_number: str
    origin: str
    destination: str
    scheduled_departure_time_est: str
    scheduled_arrival_time_est: str
    dates: dict[str, Record]


SHAPES: dict[str, type[Struct]] = {"flights": Flight, "users": User, "reservations": Reservation}
