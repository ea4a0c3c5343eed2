"""Workloads made from the real runs in ../shared, and a way to measure a command."""

import gzip
import json
import os
import random
import sys
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from subprocess import DEVNULL
from typing import NamedTuple

import msgspec
import psutil

from simgap.episode.origins import SourceFile
from simgap.ingest.formats.episodes import format_of, read_episodes

SHARED = Path(__file__).resolve().parents[2] / "shared"
SIMGAP = Path(sys.executable).with_name("simgap")


def real_episodes(pattern="*/*.gz"):
    paths = [path for path in sorted((SHARED / "runs").glob(pattern)) if path.parent.name != "tau2"]
    return [found.episode for path in paths for _, found in read_episodes(SourceFile(path, ""), format_of(path))]


def varied_results(count, first=0):
    """Real retail episodes. Each has a new trial, and the words of what was said reordered and partly replaced."""
    files = sorted(SHARED.glob("runs/grok-retail/*.gz"))
    records = [record for file in files for record in json.loads(gzip.decompress(file.read_bytes())) if record["traj"]]
    rng = random.Random(first)

    def varied(message):
        if message["role"] not in ("user", "assistant") or not message.get("content"):
            return message
        words = message["content"].split(" ")
        at = rng.randrange(len(words))
        return message | {"content": " ".join([*words[at:], f"{rng.getrandbits(64):x}", *words[:at]])}

    for number, record in enumerate(islice(cycle(records), count)):
        yield record | {"trial": first + number, "traj": list(map(varied, record["traj"]))}


def write_results(path, count, first=0):
    with path.open("wb") as file:
        for number, record in enumerate(varied_results(count, first)):
            file.write((b"," if number else b"[") + msgspec.json.encode(record))
        file.write(b"]")
    return path


class Measured(NamedTuple):
    seconds: float
    # Peaks: of the command's own process, and with every process that it starts.
    own_mb: float
    together_mb: float


def measured(*words, environment=None, log=DEVNULL):
    started, own, together = time.monotonic(), 0, 0
    run = psutil.Popen([SIMGAP, *map(str, words)], stdout=DEVNULL, stderr=log, env=os.environ | (environment or {}))
    while run.poll() is None:
        with suppress(psutil.Error):
            rss = run.memory_info().rss
            own, together = max(own, rss), max(together, rss + sum(c.memory_info().rss for c in run.children(True)))
        with suppress(psutil.TimeoutExpired):
            run.returncode = run.wait(0.5)
            break
    if run.returncode:
        if log != DEVNULL:
            log.seek(0)
            print(log.read()[-3000:], file=sys.stderr)
        sys.exit(f"simgap {' '.join(map(str, words))} failed")
    return Measured(time.monotonic() - started, own / 1e6, together / 1e6)
