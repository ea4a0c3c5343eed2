"""`simgap view` at 100,000 episodes, in Chromium. Targets: 300 ms for a page, a filter or an episode; 1 s a search.

It needs 8 GB of disk. Usage: view.py [FOLDER], to keep the workspace there and use it again.
"""

import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import msgspec
import psutil
from playwright.sync_api import sync_playwright
from workload import SHARED, SIMGAP, measured, varied_results

EPISODES, PEOPLE = 100_000, 2000
FILTERS = [
    "agents=agent-1", "user=people", "user=simulator:simulator-2", "group=age: 55%2B", "batch=night-3", "task=17",
    "outcome=failure", "error=argument_error", "source=agent", "rule=unconfirmed_write",
    "agents=agent-1&user=people&group=age: 55%2B&outcome=failure",
]  # fmt: skip
# A word that nearly every episode has, rarer ones, one that none has, a phrase, and many words.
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


# From the change of address until the list, or the episode, is there to read.
TIMED = """async ([view, isEpisode]) => {
    const started = performance.now(), ready = isEpisode ? "#reader .transcript" : ".results[aria-busy=false]";
    history.pushState(null, "", `#${view}`);
    dispatchEvent(new PopStateEvent("popstate"));
    do await new Promise((go) => setTimeout(go)); while (!document.querySelector(ready));
    document.body.offsetHeight;
    return [performance.now() - started, document.querySelector(".results li")?.dataset.episode];
}"""


def timed(page, view):
    """Of all agents and batches, unless the view says otherwise."""
    lifted = "".join(f"&{name}=*" for name in ("agents", "batch") if f"{name}=" not in view)
    return page.evaluate(TIMED, [f"section=episodes{lifted}&{view}", "episode=" in view])


def report(page, name, views, target):
    times = {view: timed(page, view) for view in views}
    if name == "A filter" and (empty := [view for view, (_, first) in times.items() if not first]):
        sys.exit(f"No episode fits {empty}, so timing them would show nothing.")
    slowest = max(times, key=times.get)
    middle = median(ms for ms, _ in times.values())
    print(f"{name}: median {middle:.0f} ms, slowest {times[slowest][0]:.0f} (target {target}): {slowest}")
    return [first for _, first in times.values()]


def measure(folder):
    started, command = time.perf_counter(), [SIMGAP, "-w", folder, "view", "--no-open", "--port", "0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium-headless-shell")).new_page()
            page.set_default_timeout(300_000)
            page.goto(next(line for line in server.stdout if line.startswith("Open ")).split()[1])
            page.wait_for_selector("body[data-drawn]")
            print(f"First page {time.perf_counter() - started:.1f} s after the start")
            timed(page, "q=first")
            print(f"First search {time.perf_counter() - started:.1f} s after the start, once the text is read")
            ids = report(page, "A page", [f"page={number}" for number in (1, 2, 500, 1000, 2000)], 300)
            report(page, "A filter", FILTERS, 300)
            report(page, "A search", [f"q={words}" for words in SEARCHES], 1000)
            timed(page, "page=1")
            report(page, "An episode", [f"episode={one}" for one in ids], 300)
            print(f"Memory: {server.memory_info().rss / 1e6:,.0f} MB")
        finally:
            server.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(sys.argv[1] if sys.argv[1:] else name)
        if not (folder / "warehouse.duckdb").exists():
            make_workspace(folder)
        measure(folder)
