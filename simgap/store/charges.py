"""Totals of what was paid outside any simulated episode, as for the judge or the agent that people talk to."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec.structs import asdict, replace

from simgap._util.jsontext import Record
from simgap.episode import Role, Usage

# The role that a model played, or `check` for the calls that prove it.
Purpose = Role | Literal["check"]

_AMOUNTS = (
    "attempts", "answered", "calls", "retries", "input_tokens", "output_tokens",
    "cost", "wasted_cost", "unpriced_calls", "seconds", "cache_read_tokens", "flex_calls",
)  # fmt: skip


class BilledTo(NamedTuple):
    """The benchmark, agent, simulator and batch that a call is billed to."""

    benchmark: str
    agent: str
    simulator: str | None
    batch: str
    is_synthetic: bool


@dataclass
class Bill:
    """One attempt at something. Each call is charged as it is made, and counts as wasted unless an answer comes."""

    db: sqlite3.Connection
    account: BilledTo
    role: Purpose
    model: str
    charged: Usage = field(default_factory=Usage)

    def charge(self, usage: Usage) -> None:
        """`usage` is the attempt's whole so far."""
        new = usage.since(self.charged)
        self._add(asdict(new) | {"wasted_cost": new.cost})
        self.charged = replace(usage)

    def settle(self, usage: Usage, answered: bool) -> None:
        self.charge(usage)
        self._add({"attempts": 1, "answered": answered, "wasted_cost": -usage.cost * answered})

    def _add(self, amounts: Record) -> None:
        benchmark, agent, simulator, batch, is_synthetic = self.account
        key = benchmark, agent, simulator or "", batch, self.role, self.model, is_synthetic
        # Never below 0, to which rounding could bring the wasted cost.
        sums = ", ".join(f"{name} = max(0, {name} + excluded.{name})" for name in _AMOUNTS)
        row = [*key, *(amounts.get(name, 0) for name in _AMOUNTS)]
        self.db.execute(
            f"INSERT INTO charges VALUES ({', '.join('?' * len(row))}) ON CONFLICT DO UPDATE SET {sums}", row
        )


def charges(db: sqlite3.Connection) -> Iterator[Record]:
    for row in db.execute("SELECT * FROM charges"):
        yield dict(row) | {"simulator": row["simulator"] or None, "is_synthetic": bool(row["is_synthetic"])}


def charged(db: sqlite3.Connection, role: Purpose, batch: str | None = None) -> tuple[float, bool] | None:
    """Known dollars, and whether any call had no price. None before the first call.

    An agent's calls with a simulator count under `user`: they are a search's or erased episodes', and not people's.
    """
    query = """SELECT sum(cost), sum(unpriced_calls) FROM charges
        WHERE iif(role = 'agent' AND simulator <> '', 'user', role) = ? AND batch = coalesce(?, batch)"""
    cost, unpriced = db.execute(query, [role, batch]).fetchone()
    return None if cost is None else (cost, unpriced > 0)


def charged_to(db: sqlite3.Connection, batch: str) -> float:
    return float(db.execute("SELECT total(cost) FROM charges WHERE batch = ?", [batch]).fetchone()[0])
