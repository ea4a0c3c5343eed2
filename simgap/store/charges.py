"""Totals of what was paid outside any simulated episode, as for the judge or the agent that people talk to."""

import sqlite3
from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec

from simgap.episode import Player, Role
from simgap.jsontext import Record

# The role that a model played, or `check` for the calls that prove it.
Purpose = Role | Literal["check"]

_AMOUNTS = (
    "attempts", "answered", "calls", "retries", "input_tokens", "output_tokens",
    "cost", "wasted_cost", "unpriced_calls", "seconds",
)  # fmt: skip


class BilledTo(NamedTuple):
    """The benchmark, agent, simulator and batch that a call is billed to."""

    benchmark: str
    agent: str
    simulator: str | None
    batch: str
    is_synthetic: bool


def charge(db: sqlite3.Connection, account: BilledTo, role: Purpose, player: Player, answered: bool) -> None:
    """Add `player`'s usage to the totals. The cost of an attempt that was not answered counts as wasted."""
    usage = msgspec.structs.asdict(player.usage)
    amounts = usage | {"attempts": 1, "answered": answered, "wasted_cost": 0 if answered else player.usage.cost}
    model = player.played_by
    key = account.benchmark, account.agent, account.simulator or "", account.batch, role, model, account.is_synthetic
    db.execute(
        f"INSERT INTO charges VALUES ({', '.join('?' * (len(key) + len(_AMOUNTS)))})"
        f" ON CONFLICT DO UPDATE SET {', '.join(f'{name} = {name} + excluded.{name}' for name in _AMOUNTS)}",
        [*key, *(amounts[name] for name in _AMOUNTS)],
    )


def charges(db: sqlite3.Connection) -> Iterator[Record]:
    for row in db.execute("SELECT * FROM charges"):
        yield dict(row) | {"simulator": row["simulator"] or None, "is_synthetic": bool(row["is_synthetic"])}


def charged(db: sqlite3.Connection, role: Purpose) -> tuple[float, bool] | None:
    """Known dollars, and whether any call had no price. None before the first call."""
    cost, unpriced = db.execute("SELECT sum(cost), sum(unpriced_calls) FROM charges WHERE role = ?", [role]).fetchone()
    return None if cost is None else (cost, unpriced > 0)
