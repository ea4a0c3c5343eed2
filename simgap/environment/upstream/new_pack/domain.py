"""A made-up bicycle hire. Replace its tools with yours. `db` is db.json, as this conversation has left it."""

from typing import Any

import simgap

MOST_DAYS = 14


@simgap.tool
def get_rental(db: simgap.Tables, rental_id: str) -> Any:
    """Look up a rental.

    Args:
        rental_id: Such as R1.
    """
    if rental_id not in db["rentals"]:
        raise simgap.Refusal("Rental not found")
    return db["rentals"][rental_id]


@simgap.tool(writes=True)
def extend_rental(db: simgap.Tables, rental_id: str, days: int) -> Any:
    """Add days to a rental."""
    rental = get_rental(db, rental_id)
    if not 0 < days <= MOST_DAYS - rental["days"]:
        raise simgap.Refusal(f"A rental lasts at most {MOST_DAYS} days, and can only get longer")
    rental["days"] += days
    return rental


@simgap.tool(writes=True, side="user")
def restart_lock(db: simgap.Tables, rental_id: str) -> str:
    """Hold the button on the bicycle's lock until it restarts."""
    get_rental(db, rental_id)["lock"] = "working"
    return "The lock beeps and opens."


@simgap.check
def lock_works(db: simgap.Tables, rental_id: str) -> bool:
    return bool(db["rentals"][rental_id]["lock"] == "working")
