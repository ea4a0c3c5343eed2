"""The CPU that simgap adds to a conversation for its pack being live. Target: under 5 ms.

The same scripted players and tasks run on the pack of `benchmark new --live`, and on a copy of it that has a db.json.
The difference includes the pack's own SQLite work.
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from simgap.ingest.packs import add_pack, write_new_pack
from simgap.simulation.simulate import simulate_batch
from simgap.study.workspace import Workspace

TRIALS, ROUNDS, TARGET = 50, 5, 5.0
PLAYERS = """
import re

def customer(messages, tools, context):
    return "###STOP###" if "Done" in messages[-1]["content"] else context.instruction

def agent(messages, tools, context):
    order, dollars = re.search(r"(A\\d+).*?(\\d+)", messages[-1]["content"]).groups()
    context.tools["get_order"](order_id=order)
    context.tools["refund"](order_id=order, amount=int(dollars))
    return "Done."
"""
ON_A_DICT = """
import simgap

@simgap.tool
def get_order(db, order_id: str):
    return db["orders"][order_id]

@simgap.tool(writes=True)
def refund(db, order_id: str, amount: float):
    db["orders"][order_id]["refunded"] += amount

@simgap.check
def refunded(db, order_id: str, amount: float):
    return db["orders"][order_id]["refunded"] == amount
"""
STUDY = f"""
benchmark = "shop"
trials = {TRIALS}
agents.agent.callable = "players.py:agent"
simulators.customer.callable = "players.py:customer"
"""


def study(root, is_live):
    write_new_pack(pack := root / "shop", is_live=True)
    if not is_live:
        (pack / "domain.py").write_text(ON_A_DICT)
        (pack / "db.json").write_text(json.dumps({"orders": {f"A{n}": {"paid": 400, "refunded": 0} for n in range(9)}}))
    (root / "players.py").write_text(PLAYERS)
    (root / "study.toml").write_text(STUDY)
    add_pack(workspace := Workspace(root), pack, allow_code=True)
    return workspace


def milliseconds(workspace, batch):
    started = time.process_time()
    scored = simulate_batch(workspace, batch).tally.scored
    assert scored == 8 * TRIALS
    return 1000 * (time.process_time() - started) / scored


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        studies = [study(Path(folder, name), name == "live") for name in ("live", "replayed")]
        rounds = [[milliseconds(one, f"round-{number}") for one in studies] for number in range(ROUNDS)]
    live, replayed = map(median, zip(*rounds, strict=True))
    print(f"CPU a conversation, stored: {live:.1f} ms live, {replayed:.1f} ms on db.json (medians of {ROUNDS})")
    print(f"Being live adds {live - replayed:.1f} ms (target {TARGET:g})")
    sys.exit(live - replayed >= TARGET)
