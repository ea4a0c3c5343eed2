"""What 5 tags, a time and 3 outcomes add to 100,000 chats, from file to report. Usage: outcomes.py [COUNT] [ROUNDS]"""

import os
import random
import sys
import tempfile
from pathlib import Path

from chat_ingest import CHATS, chats, write_lines
from workload import measured

from simgap.warehouse.connection import connect

TARGET, ROUNDS = 1.2, int(sys.argv[2]) if sys.argv[2:] else 2
TAGS = {"topic": 40, "channel": 4, "plan": 3, "queue": 12, "product": 200}
FLAGS = [
    *("--field", "time=at"),
    *(word for name in TAGS for word in ("--tag", f"{name}=meta.{name}")),
    *(word for name in ("resolved", "csat", "refund") for word in ("--outcome", f"{name}=meta.{name}")),
]


def with_facts(chat, rng):
    meta = {name: f"{name}-{rng.randrange(count)}" for name, count in TAGS.items()}
    meta |= {"resolved": rng.random() < 0.8, "csat": rng.choice([None, 1, 3, 4, 5]), "refund": rng.expovariate(0.1)}
    return chat | {"meta": meta, "at": 1_770_000_000 + rng.randrange(90 * 86_400)}


def seconds(folder, path, flags):
    with tempfile.TemporaryDirectory(dir=folder) as name:
        measured("init", workspace := Path(name) / "workspace")
        took = measured("-w", workspace, "ingest", path, "--human", "--benchmark", "shop", "--agent", "bot", *flags)[0]
        with connect(workspace / "warehouse.duckdb") as db:
            query = "SELECT max(episodes) FROM marts.outcomes WHERE outcome = 'resolved'"
            assert db.execute(query).fetchall() == [(CHATS if flags else None,)]
    return took


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        rng = random.Random(0)
        path = write_lines(Path(home, "chats.jsonl"), (with_facts(chat, rng) for chat in chats(CHATS)))
        os.sync()
        rounds = [(seconds(home, path, []), seconds(home, path, FLAGS)) for _ in range(ROUNDS)]
    without, with_them = map(min, zip(*rounds, strict=True))
    print(f"{CHATS:,} chats: {without:.1f} s without, {with_them:.1f} s with, {with_them / without:.2f} times")
    sys.exit(f"Over {TARGET} times" if with_them > TARGET * without else 0)
