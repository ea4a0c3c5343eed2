"""The judge's rulings, and what was paid outside any simulated episode."""

import sqlite3
from collections.abc import Iterator

import msgspec

from simgap.episode import Player, Role
from simgap.jsontext import Record
from simgap.judge.questions import Question, Ruling
from simgap.judge.runner import Heard
from simgap.simulation.budget import Account
from simgap.store.connection import now, transaction

_AMOUNTS = (
    "attempts", "answered", "calls", "retries", "input_tokens", "output_tokens",
    "cost", "wasted_cost", "unpriced_calls", "seconds",
)  # fmt: skip
_decoder = msgspec.json.Decoder(Ruling)


def ruling_on(db: sqlite3.Connection, question: Question) -> Ruling | None:
    row = db.execute("SELECT ruling FROM rulings WHERE key = ?", [question.key]).fetchone()
    return _decoder.decode(row[0]) if row else None


def save_heard(db: sqlite3.Connection, heard: Heard) -> None:
    question, account, ruling, reply, player = heard
    with transaction(db):
        charge(db, account, "judge", player, answered=bool(ruling and ruling.verdict))
        # The person may have been forgotten while the judge was reading their words.
        query = "SELECT 1 FROM episodes WHERE conversation = ?"
        if ruling and (account.conversation is None or db.execute(query, [account.conversation]).fetchone()):
            text = msgspec.json.encode(ruling).decode()
            row = question.key, question.kind, account.conversation, ruling.verdict is None, text, reply, now()
            db.execute("INSERT OR REPLACE INTO rulings VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def charge(db: sqlite3.Connection, account: Account, role: Role, player: Player, answered: bool) -> None:
    usage = msgspec.structs.asdict(player.usage)
    amounts = usage | {"attempts": 1, "answered": answered, "wasted_cost": 0 if answered else player.usage.cost}
    model = player.settings.get("model") or player.settings["callable"]
    key = account.benchmark, account.agent, account.simulator or "", account.batch, role, model, account.is_synthetic
    db.execute(
        f"INSERT INTO charges VALUES ({', '.join('?' * (len(key) + len(_AMOUNTS)))})"
        f" ON CONFLICT DO UPDATE SET {', '.join(f'{name} = {name} + excluded.{name}' for name in _AMOUNTS)}",
        [*key, *(amounts[name] for name in _AMOUNTS)],
    )


def charges(db: sqlite3.Connection) -> Iterator[Record]:
    for row in db.execute("SELECT * FROM charges"):
        yield dict(row) | {"simulator": row["simulator"] or None, "is_synthetic": bool(row["is_synthetic"])}


def charged(db: sqlite3.Connection, role: Role) -> tuple[float, bool] | None:
    """Known dollars, and whether any call had no price. None before the first call."""
    cost, unpriced = db.execute("SELECT sum(cost), sum(unpriced_calls) FROM charges WHERE role = ?", [role]).fetchone()
    return None if cost is None else (cost, unpriced > 0)
