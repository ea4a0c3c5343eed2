"""`simgap view` at 100,000 episodes. Targets: 300 ms for a page, a filter or an episode, and 1 s for a search.

It needs 8 GB of disk. Usage: view.py [FOLDER], to keep the workspace there and use it again.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import httpx
import msgspec
import psutil
from workload import SHARED, SIMGAP, measured, varied_results

EPISODES, PEOPLE, REPEATS = 100_000, 2000, 5
FILTERS = [
    {"agent": "agent-1"}, {"user": "people"}, {"user": "simulator:simulator-2"}, {"group": "age: 55+"},
    {"batch": "night-3"}, {"task": "17"}, {"outcome": "failure"}, {"error": "argument_error"}, {"source": "agent"},
    {"rule": "unconfirmed_write"}, {"agent": "agent-1", "user": "people", "group": "age: 55+", "outcome": "failure"},
]  # fmt: skip
# A word that nearly every episode has, rarer ones, one that none has, a phrase, and as many words as are allowed.
SEARCHES = [
    "order",
    "keyboard",
    "xylophone",
    "éclair",
    '"gift card"',
    "refund paypal",
    "the you to your order for is a",
]


def make_workspace(folder):
    """Real retail transcripts, dealt out among made-up agents, simulators, people and batches."""
    measured("-w", folder, "benchmark", "add", SHARED / "benchmarks" / "tau1-retail")
    rng, logs, people = random.Random(0), folder / "logs.jsonl", folder / "people.csv"
    with logs.open("wb") as file:
        for record in varied_results(EPISODES):
            log = {"task_id": record["task_id"], "trial": record["trial"], "messages": record["traj"]}
            log |= {"agent": f"agent-{rng.randrange(4)}", "synthetic": True}
            if rng.random() < 0.1:
                log["participant_id"] = f"p{rng.randrange(PEOPLE)}"
            else:
                log |= {"simulator": f"simulator-{rng.randrange(3)}", "batch": f"night-{rng.randrange(10)}"}
            file.write(msgspec.json.encode(log) + b"\n")
    answers = (f"p{n},{rng.choice(['18-34', '35-54', '55+'])},{rng.choice('AB')}\n" for n in range(PEOPLE))
    people.write_text("participant_id,age,dialect\n" + "".join(answers))
    measured("-w", folder, "ingest", logs, "--benchmark", "tau1-retail", "--participants", people)
    logs.unlink()


def report(http, name, path, requests, target):
    """Each is asked several times, and the viewer keeps no answer."""
    times = []
    for asked in requests * REPEATS:
        started = time.perf_counter()
        http.get(path, params=asked).raise_for_status()
        times.append((1000 * (time.perf_counter() - started), str(asked)))
    slowest, which = max(times)
    print(f"{name}: median {median(ms for ms, _ in times):.0f} ms, slowest {slowest:.0f} (target {target}): {which}")


def measure(folder):
    started, command = time.perf_counter(), [SIMGAP, "-w", folder, "view", "--no-open", "--port", "0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stdout if line.startswith("Open ")).split()[1]
            base, _, token = address.partition("?token=")

            def with_token(request):
                request.url = request.url.copy_add_param("token", token)
                return request

            with httpx.Client(base_url=f"{base}api/", auth=with_token, trust_env=False, timeout=300) as http:
                first = http.get("episodes").json()
                print(f"{first['total']:,} episodes. First page {time.perf_counter() - started:.1f} s after the start")
                http.get("episodes", params={"q": SEARCHES[0]}).raise_for_status()
                print(f"First search {time.perf_counter() - started:.1f} s after the start, once the text is read")
                if empty := [one for one in FILTERS if not http.get("episodes", params=one).json()["total"]]:
                    sys.exit(f"No episode fits {empty}, so timing them would show nothing.")
                pages = [{"page": page} for page in (1, 2, 500, 1000, 2000)]
                ids = [{"id": http.get("episodes", params=page).json()["rows"][0]["episode_id"]} for page in pages]
                report(http, "A page", "episodes", pages, 300)
                report(http, "A filter", "episodes", FILTERS, 300)
                report(http, "An episode", "episode", ids, 300)
                report(http, "A search", "episodes", [{"q": words} for words in SEARCHES], 1000)
            print(f"Memory: {server.memory_info().rss / 1e6:,.0f} MB")
        finally:
            server.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(sys.argv[1] if sys.argv[1:] else name)
        if not (folder / "warehouse.duckdb").exists():
            make_workspace(folder)
        measure(folder)
