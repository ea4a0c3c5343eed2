"""Every command that calls no model, and each Python function, on a small study and a large one.

Usage: commands.py [EPISODES]. `runner` times the commands that call models. Targets: 90 s for the demo, and 1 s
for `--help`, `sql` and `show`.
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workload import SHARED, SIMGAP, write_results

import simgap

SMALL, LARGE = 115, int(sys.argv[1]) if sys.argv[1:] else 100_000
PACK = SHARED / "benchmarks" / "tau1-retail"
QUERY = "SELECT task_id, avg(success::INT) FROM core.episodes GROUP BY 1"


def command(folder, *words):
    done = subprocess.run([SIMGAP, *map(str, words)], cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"simgap {words[0]} failed: {done.stderr}")


def seconds(work, *given, **named):
    started = time.perf_counter()
    work(*given, **named)
    return time.perf_counter() - started


def timings(folder, count):
    """Two agents share the episodes, so that there is something to compare."""
    folder.mkdir()
    first, second = (write_results(folder / f"{name}.json", count // 2, at * count) for at, name in enumerate("ab"))
    yield "init", seconds(command, folder, "init", ".")
    yield "benchmark add", seconds(command, folder, "benchmark", "add", PACK)
    yield "ingest (half)", seconds(command, folder, "ingest", first, "--agent", "a", "--simulator", "s")
    yield "simgap.ingest (half)", seconds(simgap.ingest, second, workspace=folder, agent="b", simulator="s")
    yield "simgap.mart", seconds(simgap.mart, "core.episodes", folder)
    episodes = simgap.mart("core.episodes", folder)
    yield "simgap.analyse", seconds(simgap.analyse, episodes.select("task_id", "success", "simulator", "agent"))
    failure = episodes.filter(success=False)["episode_id"].min()
    for words in (
        ["--help"],
        ["status"],
        ["sql", QUERY],
        ["sql", "FROM core.episodes", "--format", "csv"],
        ["show", failure],
        ["compare", "a", "b"],
        ["report", "--no-open"],
        ["plan", "--agent", "a"],
        ["codes"],
        ["benchmark", "check", "tau1-retail"],
        ["labels", "export", "labels.csv"],
        ["export", "logs.jsonl"],
        ["export", "results", "--format", "tau-bench"],
        ["export", "marts", "--format", "parquet"],
        ["export", "public.duckdb"],
        ["build"],
        ["build", "--full"],
        ["sweep"],
        ["forget", failure],
        ["retract", second],
    ):
        name = " ".join(word for word in words if word not in (failure, second, QUERY))
        yield name, seconds(command, folder, *words)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PREFECT_HOME"] = str(Path(folder, "prefect"))
        print(f"simgap demo, on a new Prefect home: {seconds(command, folder, 'demo'):.0f} s")
        run = json.loads(gzip.decompress(min(SHARED.glob("runs/grok-retail/*.gz")).read_bytes()))
        first, *others = (seconds(simgap.grade, record, PACK) for record in run if record["traj"])
        print(f"simgap.grade: {first:.2f} s for the first record, then {1000 * sum(others) / len(others):.1f} ms each")
        small = dict(timings(Path(folder, "small"), SMALL))
        print(f"{'Seconds, for so many episodes':40}{SMALL:8,}{LARGE:9,}")
        for name, large in timings(Path(folder, "large"), LARGE):
            print(f"{name:40}{small[name]:8.2f}{large:9.2f}", flush=True)
