"""A made-up shop on SQLite. Open your own database or service in its place, and have the tools call your own code."""

import sqlite3
from collections.abc import Iterator
from typing import Any

import simgap


@simgap.backend
def database(task: Any) -> Iterator[sqlite3.Connection]:
    # Each conversation has a database of its own. An agent that uses it directly does so from another thread.
    db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    db.row_factory = sqlite3.Row
    db.execute("CREATE TABLE orders (order_id TEXT PRIMARY KEY, paid REAL, refunded REAL DEFAULT 0)")
    db.executemany("INSERT INTO orders (order_id, paid) VALUES (?, ?)", task.data["orders"].items())
    yield db
    db.close()


@simgap.tool
def get_order(db: sqlite3.Connection, order_id: str) -> dict[str, Any]:
    """Look up an order.

    Args:
        order_id: Such as A1.
    """
    if not (order := db.execute("SELECT * FROM orders WHERE order_id = ?", [order_id]).fetchone()):
        raise simgap.Refusal("Order not found")
    return dict(order)


@simgap.tool(writes=True)
def refund(db: sqlite3.Connection, order_id: str, amount: float) -> dict[str, Any]:
    """Refund part or all of an order, in dollars."""
    order = get_order(db, order_id)
    if not 0 < amount <= order["paid"] - order["refunded"]:
        raise simgap.Refusal("A refund must be above 0, and no more than what is left of the payment")
    db.execute("UPDATE orders SET refunded = refunded + ? WHERE order_id = ?", [amount, order_id])
    return {"order_id": order_id, "refunded": amount}


@simgap.check
def refunded(db: sqlite3.Connection, order_id: str, amount: float) -> bool:
    return bool(get_order(db, order_id)["refunded"] == amount)


@simgap.snapshot
def state(db: sqlite3.Connection) -> dict[str, Any]:
    # Leave out what differs each time, such as the time of a write or an id made for it.
    return {"orders": {order["order_id"]: dict(order) for order in db.execute("SELECT * FROM orders")}}
