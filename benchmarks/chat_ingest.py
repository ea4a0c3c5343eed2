"""100,000 chats from file to marts, through the real command, beside the last release.

Usage: chat_ingest.py [COUNT] [CASE ...]
"""

import gzip
import json
import random
import resource
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

import polars as pl
from versions import both_versions
from workload import SHARED

from simgap.warehouse.connection import connect

CHATS, SIMULATED = int(sys.argv[1]) if sys.argv[1:] else 100_000, 2000
# The kind of file, and more flags.
CASES = {
    "jsonl": ("jsonl",),
    "redacted": ("jsonl", "--redact"),
    "csv": ("csv",),
    "parquet": ("parquet",),
    "langfuse": ("langfuse",),
}


def chats(count, seed=0, habit=""):
    """The 199 real chats over and over, with the words of each message rotated and one added, so that no two are
    alike. Two chats in a row have one customer, and one in three gives an address and a phone number."""
    real = list(map(json.loads, gzip.decompress((SHARED / "people" / "oasst1.jsonl.gz").read_bytes()).splitlines()))
    rng = random.Random(seed)

    def varied(message):
        words = message["content"].split(" ")
        at, ending = rng.randrange(len(words)), habit * (message["role"] == "user")
        text = " ".join([*words[at:], f"w{rng.getrandbits(40):x}", *words[:at]])
        return {"role": message["role"], "content": text + ending}

    for number, chat in enumerate(islice(cycle(real), count)):
        messages = list(map(varied, chat["messages"]))
        if number % 3 == 0:
            messages[0]["content"] += f" p{number}@example.org, ({rng.randrange(200, 999)}) 555-{number % 10**4:04}"
        yield {"id": f"c{number}", "participant_id": f"p{number // 2}", "synthetic": True, "messages": messages}


def calls(chat):
    """As Langfuse exports them: each with the history so far."""
    for turn, message in enumerate(messages := chat["messages"]):
        if message["role"] == "assistant":
            call = {"id": turn, "traceId": f"{chat['id']}-{turn}", "type": "GENERATION", "startTime": turn}
            call |= {"sessionId": chat["id"], "userId": chat["participant_id"]}
            yield call | {"input": messages[:turn], "output": message}


def write_lines(path, records):
    with path.open("w") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return path


def write(path, kind):
    if kind == "langfuse":
        return write_lines(path, (call for chat in chats(CHATS) for call in calls(chat)))
    if kind == "jsonl":
        return write_lines(path, chats(CHATS))
    rows = pl.scan_ndjson(write(path.with_suffix(".source"), "jsonl")).explode("messages").unnest("messages")
    rows.sink_csv(path) if kind == "csv" else rows.sink_parquet(path)
    return path


def processor_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def check_marts(workspace):
    with connect(workspace / "warehouse.duckdb") as db:
        described = dict(db.execute("SELECT user_kind, max(episodes) FROM marts.style GROUP BY 1").fetchall())
        ((auc,),) = db.execute("SELECT auc FROM marts.behaviour_gap").fetchall()
    assert described == {"human": CHATS, "simulated": SIMULATED} and auc > 0.9, (described, auc)


def measure(version, case, path, simulated):
    ingest = "ingest", "--benchmark", "shop", "--agent", "bot"
    # Stored beforehand, and built with the rest.
    version.run(case, *ingest, simulated, "--simulator", "polite", "--no-build")
    before = processor_seconds()
    seconds, _, megabytes = version.run(case, *ingest, path, "--human", *CASES[case][1:])
    took = f"{seconds:.0f} s, {processor_seconds() - before:.0f} s of processor time, {megabytes:,.0f} MB"
    print(f"{version.name}, {case}, {CHATS:,} chats ({path.stat().st_size / 1e6:,.0f} MB): {took}", flush=True)
    return seconds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        now, release = both_versions(folder := Path(name))
        polite = (chat | {"participant_id": None} for chat in chats(SIMULATED, 1, " Thank you so much!"))
        simulated = write_lines(folder / "simulated", polite)
        for case in sys.argv[2:] or CASES:
            path = write(folder / CASES[case][0], CASES[case][0])
            ratio = measure(now, case, path, simulated) / measure(release, case, path, simulated)
            check_marts(now.folder / case)
            print(f"{ratio:.2f} times the release's time (goal 0.7)")
