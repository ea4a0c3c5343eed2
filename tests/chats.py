"""Made-up production chats, by terse customers, and a study whose simulator is anything but terse."""

import random

from tests.support import ingest, said, write_logs

CUSTOMERS = 60
WORDS = ("parcel", "late", "refund", "where", "my", "order", "broken", "wrong", "size", "now", "still", "need")
AGENT = 'def respond(messages, tools):\n    return "Anything else?"\n'
STIFF = """
class Customer:
    def __init__(self, context):
        self.goal = context.instruction

    def respond(self, messages, tools):
        if any(message["role"] == "user" for message in messages):
            return "###STOP###"
        return f"Hello! Thank you so much for your time. I would be grateful for help with this, please: {self.goal}"
"""


def terse(rng):
    return " ".join(["parcel", *rng.choices(WORDS, k=rng.randint(1, 7))]) + rng.choice(["", "", "?"])


def chat(at):
    rng = random.Random(at)
    turns = [text for _ in range(rng.randint(1, 2)) for text in (terse(rng), f"Reply {at}.")]
    return {"participant_id": f"customer-{at}", "goal": f"Find parcel {at}.", "messages": said(*turns)}


def ingest_chats(workspace, logs=None):
    logs = write_logs(workspace.root / "chats.jsonl", logs or map(chat, range(CUSTOMERS)))
    ingest(workspace, logs, agent="bot", benchmark="shop")


def write_chat_study(workspace, simulator='callable = "customer.py:Customer"', top="", more=""):
    (workspace.root / "agent.py").write_text(AGENT)
    (workspace.root / "customer.py").write_text(STIFF)
    workspace.study_file.write_text(
        f'benchmark = "shop"\ntrials = 1\n{top}\n[agents.bot]\ncallable = "agent.py:respond"\n'
        "input_cost_per_token = 0\noutput_cost_per_token = 0\n"
        f"[simulators.stiff]\n{simulator}\n{more}"
    )
