"""Ingest 100,000 short, made-up chats from each kind of file, with and without redaction. Gives processor time."""

import json
import random
import resource
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

from simgap.formats.recorded import Names
from simgap.ingestion.options import Options
from simgap.ingestion.storing import ingest_files
from simgap.workspace import Workspace

CHATS = 100_000
WORDS = (
    "my",
    "order",
    "has",
    "not",
    "come",
    "could",
    "you",
    "check",
    "please",
    "the",
    "lamp",
    "is",
    "broken",
    "refund",
)


def rows():
    """Six messages a chat. Each chat has an order number, and one in three an address and a phone number."""
    draw = random.Random(0)
    for chat in range(CHATS):
        details = {0: f" #W{draw.randrange(10**6, 10**7)}"}
        if chat % 3 == 0:
            details[2] = f" p{chat}@example.org, ({draw.randrange(200, 999)}) 555-{draw.randrange(10**4):04}"
        for turn in range(6):
            text = " ".join(draw.choices(WORDS, k=draw.randrange(4, 30))) + details.get(turn, "")
            yield chat, turn, ("user", "assistant")[turn % 2], text, f"p{chat}"


def write(folder):
    frame = pl.DataFrame(rows(), ["id", "turn", "role", "content", "participant_id"], orient="row")
    frame.write_csv(folder / "csv")
    frame.write_parquet(folder / "parquet")
    chats = frame.group_by("id", "participant_id", maintain_order=True).agg(messages=pl.struct("role", "content"))
    chats.write_ndjson(folder / "jsonl")
    with (folder / "langfuse").open("w") as file:
        for chat, person, messages in chats.iter_rows():
            for turn in (1, 3, 5):
                call = {"id": turn, "traceId": f"{chat}-{turn}", "type": "GENERATION", "startTime": turn}
                call |= {"sessionId": chat, "userId": person, "input": messages[:turn], "output": messages[turn]}
                print(json.dumps(call), file=file)


def processor_seconds():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        write(folder := Path(name))
        for kind in sys.argv[1:] or ("jsonl", "csv", "parquet", "langfuse"):
            for redact in (False, True):
                (root := folder / f"{kind}-{redact}").mkdir()
                started, used = time.perf_counter(), processor_seconds()
                flags, options = Names("shop", "bot", human=True), Options(redact=redact)
                assert ingest_files(Workspace(root), [folder / kind], flags, None, options).episodes == {"new": CHATS}
                took = f"{time.perf_counter() - started:.0f} s, {processor_seconds() - used:.0f} s of processor time"
                print(f"{kind}{', redacted' * redact}: {took}", flush=True)
    print(f"Most memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10:,} MB")
