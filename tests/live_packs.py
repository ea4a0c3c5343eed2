"""The pack of `benchmark new --live`, with code that logs all that is done to its backends."""

import json
from collections import Counter

from simgap.ingest.packs import add_pack, write_new_pack

LOGGING = """
import os, time
_open = database.function

def _log(what):
    with open(LOG, "a") as file:
        file.write(what + "\\n")

@simgap.backend
def database(task):
    if os.path.exists(LOG + ".down"):
        raise ConnectionError("no database")
    _log("open")
    yield from _open(task)
    _log("close")

_refund, _state = refund.function, state.function

@simgap.tool(writes=True)
def refund(db, order_id: str, amount: float) -> dict:
    _log("refund")
    if os.path.exists(LOG + ".slow"):
        time.sleep(30)
    return _refund(db, order_id, amount)

@simgap.snapshot
def state(db):
    _log("snapshot")
    return _state(db)

@simgap.rule("No refund is over half of what is left.")
def over_half(db, call):
    order = get_order(db, call.arguments["order_id"])
    return 2 * call.arguments["amount"] > order["paid"] - order["refunded"] and "refunded over half"
"""

PLAYERS = """
import re, threading, time

def asked(messages):
    order, dollars = re.search(r"(A\\d+).*?(\\d+)", messages[-1]["content"]).groups()
    return {"order_id": order, "amount": int(dollars)}

def customer(messages, tools, context):
    return "###STOP###" if "Done" in messages[-1]["content"] else context.instruction

def good(messages, tools, context):
    context.tools["refund"](**asked(messages))
    return {"content": "Done.", "cost": 0}

def by_calls(messages, tools):
    if messages[-1]["role"] == "tool":
        return "Done."
    return {"tool_calls": [{"id": "c", "function": {"name": "refund", "arguments": asked(messages)}}]}

def tenfold(messages, tools, context):
    context.tools["refund"](**(given := asked(messages)) | {"amount": 10 * given["amount"]})
    return "Done."

def silent(messages, tools, context):
    given = asked(messages)
    context.backend.execute("UPDATE orders SET refunded = ?", [given["amount"] + (given["order_id"] == "A1")])
    return "Done."

everyone = threading.Barrier(32, timeout=30)

def together(messages, tools, context):
    everyone.wait()
    return good(messages, tools, context)

def hangs(messages, tools, context):
    good(messages, tools, context)
    time.sleep(60)
"""


class Shop:
    def __init__(self, workspace, more=""):
        self.workspace, self.folder, self.log = workspace, workspace.root / "shop", workspace.root / "backend.log"
        write_new_pack(self.folder, is_live=True)
        with (self.folder / "domain.py").open("a") as file:
            file.write(f"\nLOG = {str(self.log)!r}\n{LOGGING}\n{more}")
        (workspace.root / "players.py").write_text(PLAYERS)

    def add(self):
        add_pack(self.workspace, self.folder, allow_code=True)
        return self

    def edit_tasks(self, edit):
        tasks = json.loads((path := self.folder / "tasks.json").read_text())
        path.write_text(json.dumps(edit(tasks)))
        return self

    def study(self, *agents, top="trials = 1", each="", more=""):
        sides = "".join(
            f'[agents.{name}]\ncallable = "{self.workspace.root}/players.py:{name}"\n{each}\n' for name in agents
        )
        customer = f'[simulators.sim]\ncallable = "{self.workspace.root}/players.py:customer"'
        self.workspace.study_file.write_text(f'benchmark = "shop"\n{top}\n{sides}{customer}\n{more}')
        return self

    def events(self):
        """Since the last call."""
        lines = self.log.read_text().split() if self.log.exists() else []
        self.log.unlink(missing_ok=True)
        return lines

    def counts(self):
        return dict(Counter(self.events()))
