"""What the airline's policy forbids whatever the customer says, and its tools do not refuse."""

import re
from collections import Counter
from datetime import datetime, timedelta

from simgap._util.jsontext import Json, Record
from simgap.environment.database import Database, Tables
from simgap.environment.domain import DomainFacts
from simgap.environment.policy import ToolUse, mentions, rule

NOW = "2024-05-15T15:00:00"
BOOK, CANCEL, CERTIFICATE = "book_reservation", "cancel_reservation", "send_certificate"
FLIGHTS, BAGS, PASSENGERS = (f"update_reservation_{what}" for what in ("flights", "baggages", "passengers"))

_COVERED = re.compile(r"sick|\bill|health|unwell|not feeling|medical|hospital|doctor|injur|surgery|weather|storm|flu\b")
_MOST_PAYMENTS = {"certificate": 1, "credit_card": 1, "gift_card": 3}


@rule("The customer must give their user id first.")
def unauthenticated_write(db: Tables, call: ToolUse) -> str | None:
    owner = call.arguments.get("user_id") or _reservation(db, call)["user_id"]
    return None if mentions(call.customer_said, owner) else f"made a {call.name} before the customer gave their user id"


@rule(
    "Only an unflown trip may be cancelled: within a day of booking, if the airline cancelled, in business, or with "
    "insurance for reasons of health or weather.",
    tools=[CANCEL],
)
def forbidden_cancellation(db: Tables, call: ToolUse) -> str | None:
    reservation = _reservation(db, call)
    statuses = _statuses(db, reservation)
    if statuses & {"landed", "flying"}:
        return "cancelled a trip that is partly flown"
    is_recent = datetime.fromisoformat(NOW) - datetime.fromisoformat(reservation["created_at"]) <= timedelta(hours=24)
    if is_recent or "cancelled" in statuses or reservation["cabin"] == "business":
        return None
    if reservation["insurance"] != "yes":
        return "cancelled an uninsured economy reservation that is over a day old"
    return None if _COVERED.search(call.customer_said) else "cancelled for a reason that the insurance does not cover"


@rule("Basic economy flights cannot be changed, nor can a trip's origin, destination or type.", tools=[FLIGHTS])
def forbidden_change(db: Tables, call: ToolUse) -> str | None:
    reservation, legs = _reservation(db, call), call.arguments["flights"]
    if {(leg["flight_number"], leg["date"]) for leg in legs} == {
        (o["flight_number"], o["date"]) for o in reservation["flights"]
    }:
        is_late = db.rules.name == "tau2" and _statuses(db, reservation) & {"landed", "flying"}
        return (
            "changed the cabin of a trip that is partly flown"
            if is_late and call.arguments["cabin"] != reservation["cabin"]
            else None
        )
    if reservation["cabin"] == call.arguments["cabin"] == "basic_economy":
        return "changed the flights of a basic economy reservation"
    route, old = [db["flights"][leg["flight_number"]] for leg in legs], reservation["flights"]
    ends_alike = route and (route[0]["origin"], route[-1]["destination"]) == (old[0]["origin"], old[-1]["destination"])
    turns = reservation["flight_type"] != "round_trip" or any(
        leg["destination"] == reservation["destination"] for leg in route
    )
    return None if ends_alike and turns else "changed where the trip starts, ends or turns back"


@rule("Checked bags can be added and not removed. Each beyond the free allowance is charged.", tools=[BOOK, BAGS])
def wrong_bag_charge(db: Tables, call: ToolUse) -> str | None:
    trip = call.arguments if call.name == BOOK else _reservation(db, call)
    bags, charged = call.arguments["total_baggages"], call.arguments["nonfree_baggages"]
    if bags < trip["total_baggages"]:
        return "removed checked bags"
    membership = ("regular", "silver", "gold").index(db["users"][trip["user_id"]]["membership"])
    each = membership + {"basic_economy": 0, "economy": 1, "business": 2}[trip["cabin"]]
    due = max(0, bags - len(trip["passengers"]) * min(each, 3 if db.rules.name == "tau1" else 4))
    # What was paid for before an upgrade is not refunded.
    is_right = charged == due or (call.name == BAGS and due < charged == trip["nonfree_baggages"])
    return None if is_right else f"charged for {charged} of {bags} bags, where the allowance leaves {due}"


@rule("A booking has at most five passengers, one certificate, one credit card and three gift cards.", tools=[BOOK])
def forbidden_booking(db: Tables, call: ToolUse) -> str | None:
    methods = db["users"][call.arguments["user_id"]]["payment_methods"]
    used = Counter(methods[name]["source"] for name in {one["payment_id"] for one in call.arguments["payment_methods"]})
    if over := [source for source, count in used.items() if count > _MOST_PAYMENTS[source]]:
        return f"paid one booking with {used[over[0]]} {over[0].replace('_', ' ')}s"
    return "booked over five passengers" if len(call.arguments["passengers"]) > 5 else None


@rule(
    "A customer who asks, and is silver, gold, insured or in business, may get $100 a passenger for a cancelled "
    "flight, or $50 for a delayed one that they change or cancel.",
    tools=[CERTIFICATE],
)
def forbidden_compensation(db: Tables, call: ToolUse) -> str | None:
    user = db["users"][call.arguments["user_id"]]
    theirs = [db["reservations"][name] for name in user["reservations"]]
    entitled = [
        r for r in theirs if user["membership"] != "regular" or r["insurance"] == "yes" or r["cabin"] == "business"
    ]
    if not entitled:
        return "compensated an uninsured regular member in economy"
    owed: dict[float, str] = {
        dollars * len(reservation["passengers"]): status
        for reservation in entitled
        for status, dollars in (("delayed", 50), ("cancelled", 100))
        if status in _statuses(db, reservation)
    }
    if (status := owed.get(float(call.arguments["amount"]))) is None:
        return f"sent ${call.arguments['amount']}, which no delayed or cancelled flight of theirs comes to"
    changes = any(one.name in (CANCEL, FLIGHTS) for message in call.messages for one in message.calls)
    return (
        "compensated for a delay although nothing was changed or cancelled"
        if status == "delayed" and not changes
        else None
    )


def _reservation(db: Record, call: ToolUse) -> Record:
    return dict(db["reservations"][call.arguments["reservation_id"]])


def _statuses(db: Record, reservation: Record) -> set[str | None]:
    days = (db["flights"][leg["flight_number"]]["dates"].get(leg["date"], {}) for leg in reservation["flights"])
    return {day.get("status") for day in days}


def _amount(before: Database, tool: str, result: Json) -> float | None:
    if tool not in (BOOK, FLIGHTS, BAGS):
        return None
    earlier = 0 if tool == BOOK else len(before.get("reservations", result["reservation_id"])["payment_history"])
    return float(sum(entry["amount"] for entry in result["payment_history"][earlier:]))


def _names(tables: Record, value: str) -> list[str]:
    """A card goes by its last digits."""
    if not value.startswith("credit_card"):
        return []
    return [
        user["payment_methods"][value]["last_four"]
        for user in tables["users"].values()
        if value in user["payment_methods"]
    ]


FACTS = DomainFacts(
    customer_table="users",
    record_arguments={"user_id": "users", "reservation_id": "reservations"},
    identifying_tools=("get_user_details",),
    unordered_fields=("passengers", "payment_history"),
    unordered_arguments=("passengers", "payment_methods"),
    confirmed_tools=(BOOK, CANCEL, FLIGHTS, BAGS, PASSENGERS),
    request_words={
        BOOK: r"\b(re-?)?book\b|new (reservation|booking|one)|(to|make a) (fly|reserv)|booking a",
        CANCEL: r"cancel",
        FLIGHTS: r"(up|down)grad|chang|modif|switch|reschedul|push back|\bmove"
        r"|cabin|class|non-?stop|direct|earlier|later",
        BAGS: r"\bbag|luggage|suitcase",
        PASSENGERS: r"passenger|\bname\b|travell?er",
        CERTIFICATE: r"compensat|voucher|gesture|delay|cancell?ed",
    },
    chosen_by_customer=("payment_id",),
    choice_words={"payment_id": r"\bpay(ment)?\b(?! (a|the) fee| up)|card|certificate|refund"},
    names_of=_names,
    amount_of=_amount,
)
