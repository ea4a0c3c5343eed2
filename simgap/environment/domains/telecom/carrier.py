"""The agent's tools, which work on the carrier's tables."""

from itertools import count
from typing import Annotated

from simgap._util.jsontext import Record
from simgap.environment.database import Tables
from simgap.environment.domains.common import found
from simgap.environment.domains.telecom.records import TODAY
from simgap.environment.tools import Refusal, tool

CustomerId = Annotated[str, "The customer's id, which starts with C."]
LineId = Annotated[str, "The line's id, which starts with L."]
AWAITING = "Awaiting Payment"
_TABLES = {"C": "customers", "L": "lines", "D": "devices", "B": "bills", "P": "plans"}


@tool
def get_customer_by_id(db: Tables, customer_id: CustomerId) -> Record:
    """Look up a customer by id."""
    return record(db, "customers", customer_id)


@tool
def get_customer_by_phone(
    db: Tables, phone_number: Annotated[str, "Their own, or that of one of their lines."]
) -> Record:
    """Look up a customer by phone number."""
    return found(owner_of(db, phone_number), f"Customer with phone number {phone_number}")


@tool
def get_customer_by_name(
    db: Tables, full_name: Annotated[str, "First and last name."], dob: Annotated[str, "Date of birth, as YYYY-MM-DD."]
) -> list[Record]:
    """Find the customers with this name and date of birth."""
    customers = db["customers"].values()
    return [one for one in customers if one["full_name"].lower() == full_name.lower() and one["date_of_birth"] == dob]


@tool
def get_details_by_id(db: Tables, id: Annotated[str, "An id that starts with C, L, D, B or P."]) -> Record:
    """Look up a customer, line, device, bill or plan."""
    if not id.startswith(tuple(_TABLES)):
        raise Refusal(f"Unknown ID format or type: {id}")
    return record(db, _TABLES[id[0]], id)


@tool
def get_bills_for_customer(
    db: Tables, customer_id: CustomerId, limit: Annotated[int, "How many."] = 12
) -> list[Record]:
    """List a customer's bills, the latest first."""
    bills = bills_of(db, record(db, "customers", customer_id))
    return sorted(bills, key=lambda bill: bill["issue_date"], reverse=True)[:limit]


@tool
def get_data_usage(db: Tables, customer_id: CustomerId, line_id: LineId) -> Record:
    """Look up how much data a line has used in this cycle, its limit, and what has been added."""
    line = line_of(db, customer_id, line_id)
    limit = record(db, "plans", line["plan_id"])["data_limit_gb"]
    used = {
        "data_used_gb": line["data_used_gb"],
        "data_limit_gb": limit,
        "data_refueling_gb": line["data_refueling_gb"],
    }
    return {"line_id": line_id, **{name: str(gb) for name, gb in used.items()}, "cycle_end_date": "2025-02-28"}


@tool(writes=True)
def suspend_line(db: Tables, customer_id: CustomerId, line_id: LineId, reason: Annotated[str, "Why."]) -> Record:
    """Suspend an active line."""
    if (line := line_of(db, customer_id, line_id))["status"] != "Active":
        raise Refusal("Line must be active to suspend")
    line.update(status="Suspended", suspension_start_date=TODAY)
    return {"message": "Line suspended successfully. $5/month holding fee will apply.", "line": line}


@tool(writes=True)
def resume_line(db: Tables, customer_id: CustomerId, line_id: LineId) -> Record:
    """Resume a suspended line. It does not check bills or the contract."""
    if (line := line_of(db, customer_id, line_id))["status"] not in ("Suspended", "Pending Activation"):
        raise Refusal("Line must be suspended to resume")
    line.update(status="Active", suspension_start_date=None)
    return {"message": "Line resumed successfully", "line": line}


@tool(writes=True)
def enable_roaming(db: Tables, customer_id: CustomerId, line_id: LineId) -> str:
    """Allow a line to use data abroad."""
    return _set_roaming(line_of(db, customer_id, line_id), True, "enabled")


@tool(writes=True)
def disable_roaming(db: Tables, customer_id: CustomerId, line_id: LineId) -> str:
    """Stop a line from using data abroad."""
    return _set_roaming(line_of(db, customer_id, line_id), False, "disabled")


@tool(writes=True)
def send_payment_request(db: Tables, customer_id: CustomerId, bill_id: Annotated[str, "The bill's id."]) -> str:
    """Ask the customer to pay a bill on their phone. It does not check that the bill is overdue."""
    customer = record(db, "customers", customer_id)
    if any(bill["status"] == AWAITING for bill in bills_of(db, customer)):
        raise Refusal("A bill is already awaiting payment for this customer")
    if bill_id not in customer["bill_ids"]:
        raise Refusal(f"Bill {bill_id} not found for customer {customer_id}")
    db["bills"][bill_id]["status"] = AWAITING
    return f"Payment request sent to the customer for bill {bill_id}"


@tool(writes=True)
def refuel_data(
    db: Tables, customer_id: CustomerId, line_id: LineId, gb_amount: Annotated[float, "Gigabytes to add."]
) -> Record:
    """Add data to a line, and charge it to the next bill."""
    line = line_of(db, customer_id, line_id)
    if gb_amount <= 0:
        raise Refusal("Refuel amount must be positive")
    price = record(db, "plans", line["plan_id"])["data_refueling_price_per_gb"]

    line["data_refueling_gb"] += gb_amount
    cost = gb_amount * price
    charge(_draft_bill(db, customer_id), f"Data refueling: {gb_amount} GB at ${price}/GB", cost)
    message = f"Successfully added {gb_amount} GB of data for line {line_id} for ${cost:.2f}"
    return {"message": message, "new_data_refueling_gb": str(line["data_refueling_gb"]), "charge": str(cost)}


LOOK_UPS = get_customer_by_id.name, get_customer_by_phone.name, get_customer_by_name.name


def bring_phone_in_step(db: Tables) -> None:
    """What the phone learns from the carrier, and the carrier from the phone, after each call."""
    around = db["surroundings"]
    if (line := line_with(db, around["phone_number"])) is None:
        return
    allowed = db["plans"][line["plan_id"]]["data_limit_gb"] + line["data_refueling_gb"]
    now = {
        "line_active": line["status"] == "Active",
        "roaming_allowed": line["roaming_enabled"],
        "mobile_data_usage_exceeded": line["data_used_gb"] >= allowed,
        "payment_request": (request := around["payment_request"]),
    }
    if request and request["paid"]:
        db["bills"][request["bill_id"]]["status"], now["payment_request"] = "Paid", None
    if not now["payment_request"] and (owner := owner_of(db, around["phone_number"])):
        for bill in [bill for bill in bills_of(db, owner) if bill["status"] == AWAITING][:1]:
            now["payment_request"] = {"bill_id": bill["bill_id"], "amount_due": bill["total_due"], "paid": False}
    around.update(now)


def record(db: Record, table: str, record_id: str) -> Record:
    one = db[table].get(record_id) if isinstance(record_id, str) else None
    return found(one, f"{table[:-1].capitalize()} with ID {record_id}")


def line_of(db: Record, customer_id: str, line_id: str) -> Record:
    if line_id not in record(db, "customers", customer_id)["line_ids"]:
        raise Refusal(f"Line {line_id} not found for customer {customer_id}")
    return record(db, "lines", line_id)


def line_with(db: Record, phone_number: str | None) -> Record | None:
    return next((line for line in db["lines"].values() if line["phone_number"] == phone_number), None)


def owner_of(db: Record, phone_number: str) -> Record | None:
    line = line_with(db, phone_number) or {}
    owners = (
        c for c in db["customers"].values() if c["phone_number"] == phone_number or line.get("line_id") in c["line_ids"]
    )
    return next(owners, None)


def bills_of(db: Record, customer: Record) -> list[Record]:
    return [db["bills"][bill_id] for bill_id in customer["bill_ids"]]


def new_bill(db: Tables, customer_id: str, bill_id: str, month: str, status: str) -> Record:
    """An empty one, for a month of 31 days."""
    period = {"period_start": f"{month}-01", "period_end": f"{month}-31", "issue_date": f"{month}-01"}
    due = {"total_due": 0.0, "due_date": f"{month}-15", "line_items": [], "status": status}
    bill = db["bills"][bill_id] = {"bill_id": bill_id, "customer_id": customer_id, **period, **due}
    db["customers"][customer_id]["bill_ids"].append(bill_id)
    return bill


def charge(bill: Record, description: str, amount: float) -> None:
    bill["line_items"].append({"description": description, "amount": amount, "date": TODAY, "item_type": "Charge"})
    bill["total_due"] += amount


def _draft_bill(db: Tables, customer_id: str) -> Record:
    drafts = [bill for bill in bills_of(db, db["customers"][customer_id]) if bill["status"] == "Draft"]
    # Upstream's id is random, which replay could not repeat.
    free = (name for number in count(1) if (name := f"B{number:08}") not in db["bills"])
    return drafts[0] if drafts else new_bill(db, customer_id, next(free), "2025-03", "Draft")


def _set_roaming(line: Record, enabled: bool, word: str) -> str:
    if line["roaming_enabled"] == enabled:
        return f"Roaming was already {word}"
    line["roaming_enabled"] = enabled
    return f"Roaming {word} successfully"
