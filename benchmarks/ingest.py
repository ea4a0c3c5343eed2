"""Peak memory to ingest and publish a 1 GB results file. Target: under 1 GB. Usage: ingest.py [SHARED_FOLDER]"""

import gzip
import json
import random
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

import psutil

SHARED = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[2] / "shared"
SIMGAP = Path(sys.executable).with_name("simgap")


def write_results(path, size):
    """Real retail episodes, each with a new trial and some new words, so that no two are the same."""
    records = [
        r
        for file in sorted(SHARED.glob("runs/grok-retail/*.gz"))
        for r in json.loads(gzip.decompress(file.read_bytes()))
    ]
    rng = random.Random(0)
    with path.open("w") as file:
        for number, record in enumerate(cycle(records)):
            traj = [
                m | {"content": f"{rng.getrandbits(64):x} {m['content']}"} if m["role"] == "user" else m
                for m in record["traj"]
            ]
            file.write(("," if number else "[") + json.dumps(record | {"trial": number, "traj": traj}))
            if file.tell() >= size:
                file.write("]")
                return number + 1
    return 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        episodes = write_results(results := Path(folder, "results.json"), 10**9)
        psutil.Popen([SIMGAP, "-w", folder, "benchmark", "add", SHARED / "benchmarks" / "tau1-retail"]).wait()
        started, own, together = time.monotonic(), 0, 0
        run = psutil.Popen([SIMGAP, "-w", folder, "ingest", results, "--agent", "a", "--simulator", "s"])
        while run.poll() is None:
            try:
                rss = run.memory_info().rss
                own, together = max(own, rss), max(together, rss + sum(c.memory_info().rss for c in run.children()))
            except psutil.Error:
                break
            time.sleep(0.1)
        failed = run.wait()
    print(f"{episodes:,} episodes in {time.monotonic() - started:.0f} s")
    print(f"Peak {own / 1e6:.0f} MB; with Prefect's server {together / 1e6:.0f} MB (target 1,000)")
    sys.exit(bool(failed) or together >= 1e9)
