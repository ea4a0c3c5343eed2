"""Made-up customers who answer what the agent asks, and simulators that do and do not."""

import random

from simgap.episode.origins import Names
from simgap.ingest.options import Options
from simgap.ingest.storing import ingest_files
from tests.support import PRICES, said, write_logs

CUSTOMERS, TOPICS = 60, ("colour", "street", "number", "weight", "price", "depot", "voucher", "receipt")
STIFF = "Hello! Thank you so much for your time. I would be grateful for help with a parcel of mine, please."
ALLOWED = "allow_human_text = true"
OWN_CODE = f"""
import random

def mark(rng):
    return " mark%02d" % rng.randrange(60)

def stiff(messages, tools):
    return "{STIFF}"

def apt(messages, tools):
    heard = messages[-1]["content"]
    topic = heard.split()[-1].strip("?") if heard.startswith("Which") else "parcel"
    rng = random.Random(str(messages))
    return "###STOP###" if heard == "Bye." else " ".join([topic] * rng.randint(1, 3)) + mark(rng)

def stray(messages, tools):
    rng = random.Random(str(messages))
    times, topic = rng.randint(1, 3), rng.choice([*{TOPICS}, *["parcel"] * 6])
    return "###STOP###" if messages[-1]["content"] == "Bye." else " ".join([topic] * times) + mark(rng)
"""


def chat(at):
    """Three turns and an end. Every third customer is from the north, and leaves at the first question."""
    rng, is_north = random.Random(at), at % 3 == 0
    turns = []
    for topic, after in zip(["parcel", *(asked := rng.sample(TOPICS, 2))], [*asked, None], strict=True):
        turns += [" ".join([topic] * rng.randint(1, 3)) + f" mark{at:02}", f"Which {after}?" if after else "Bye."]
    return {
        "participant_id": f"customer-{at}",
        "goal": f"Find parcel {at}.",
        "messages": said(*turns[: 2 if is_north else None]),
        "region": "north" if is_north else "south",
        "solved": not is_north,
    }


POINTS = 20 * 2 + 40 * 4


def ingest_chats(workspace):
    logs = write_logs(workspace.root / "a.jsonl", map(chat, range(CUSTOMERS)))
    options = Options(attributes=("region=region",), outcomes=("solved=solved",))
    ingest_files(workspace, [logs], Names(agent="bot", benchmark="shop"), options=options)
    (workspace.root / "own.py").write_text(OWN_CODE)


def write_study(workspace, *own, provider=None, top="", model=ALLOWED):
    tables = [f'[simulators.{name}]\ncallable = "own.py:{name}"' for name in own]
    if provider:
        tables.append(f'[simulators.sim]\nmodel = "openai/sim"\napi_base = "{provider.url}"\n{PRICES}\n{model}')
    workspace.study_file.write_text("\n".join([top, "retries.attempts = 1", *tables]))
