"""From a file to the report, through the real command, beside the last release. Usage: scale.py [--million]

It needs 10 GB of disk, and 50 GB for the million, which the release is not given.
"""

import re
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from versions import both_versions
from workload import write_results

from simgap.warehouse.connection import connect

SMALL, NIGHT, LARGE, MILLION = 115, 1000, 100_000, 1_000_000


def small(versions, results):
    times = {version.name: ([], []) for version in versions}
    # The first round sets up Prefect's home and compiles the source, and does not count.
    for workspace in ("first", "1", "2", "3"):
        for version in versions:
            ingests, builds = times[version.name]
            ingests.append(version.ingest(workspace, results).seconds)
            builds.append(version.run(workspace, "build").seconds)
    for name, (ingests, builds) in times.items():
        figures = f"ingest {median(ingests[1:]):.1f} s, build {median(builds[1:]):.1f} s"
        print(f"{name}, {SMALL} episodes: {figures} (medians of 3; target: twice the release)", flush=True)


def large(version, results, count):
    found = version.ingest(str(count), results)
    figures = f"{found.seconds:.0f} s, {found.together_mb / 1000:.2f} GB, {version.disk(str(count), count)}"
    print(f"{version.name}, {count:,} episodes: {figures}", flush=True)
    return found.seconds


def slowest_query(warehouse):
    page = (Path(__file__).resolve().parents[1] / "docs" / "warehouse.md").read_text(encoding="utf-8")
    cookbook = page.split("\n## Cookbook\n")[1].split("\n## ")[0]
    times = []
    with connect(warehouse) as db:
        for query in re.findall(r"```sql\n(.*?)```", cookbook, re.DOTALL):
            started = time.perf_counter()
            db.execute(query).fetchall()
            times.append(1000 * (time.perf_counter() - started))
    print(
        f"Slowest of {len(times)} cookbook queries: {max(times):.0f} ms (target 100, at 100,000 episodes)", flush=True
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        (now, release), results = both_versions(Path(name)), Path(name, "results.json")
        small([now, release], write_results(results, SMALL))
        seconds = large(now, write_results(results, LARGE), LARGE)
        slowest_query(now.folder / str(LARGE) / "warehouse.duckdb")
        large(release, results, LARGE)
        print("Targets: 0.65 times the release's time, in no more memory, and 10 KB.")
        if "--million" in sys.argv:
            shutil.rmtree(release.folder)
            ratio = large(now, write_results(results, MILLION), MILLION) / seconds
            print(f"Ten times the episodes take {ratio:.1f} times as long. Targets: 11 times, and 4 GB.")
            slowest_query(now.folder / str(MILLION) / "warehouse.duckdb")
            night = now.ingest(str(MILLION), write_results(results, NIGHT, MILLION), "--batch", "2030-01-01")
            print(f"Adding {NIGHT:,} more: {night.seconds:.0f} s, {night.together_mb / 1000:.2f} GB")
