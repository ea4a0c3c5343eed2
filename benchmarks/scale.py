"""A year of episodes, through the real command. It needs 15 GB of disk. Usage: scale.py [LARGE]"""

import os
import re
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from workload import SHARED, measured, write_results

from simgap.warehouse.connection import connect

LARGE = int(sys.argv[1]) if sys.argv[1:] else 100_000


def ingest(workspace, count, first=0):
    if not workspace.exists():
        measured("-w", workspace, "benchmark", "add", SHARED / "benchmarks" / "tau1-retail")
    results = write_results(workspace / "results.json", count, first)
    # Still on its way to the disk, it would slow what is measured.
    os.sync()
    seconds, own, together = measured("-w", workspace, "ingest", results, "--agent", "a", "--simulator", "s")
    size = results.stat().st_size / 1e6
    print(
        f"{count:,} episodes ({size:,.0f} MB) onto {first:,}: {seconds:.0f} s, {own:.0f} MB, {together:.0f} MB in all",
        flush=True,
    )
    results.unlink()
    return seconds, together


def stages(home):
    """Of the last command, as Prefect recorded them."""
    with closing(sqlite3.connect(home / "prefect.db")) as db:
        query = "SELECT name, 86400 * (julianday(end_time) - julianday(start_time)) FROM task_run ORDER BY start_time"
        found = {name.rpartition("-")[0]: seconds for name, seconds in db.execute(query)}
    print("By stage:", ", ".join(f"{name} {seconds or 0:.0f} s" for name, seconds in found.items()))


def slowest_query(workspace):
    cookbook = (Path(__file__).resolve().parents[1] / "docs" / "cookbook.md").read_text(encoding="utf-8")
    times = []
    with connect(workspace / "warehouse.duckdb") as db:
        for query in re.findall(r"```sql\n(.*?)```", cookbook, re.DOTALL):
            started = time.perf_counter()
            db.execute(query).fetchall()
            times.append(1000 * (time.perf_counter() - started))
    print(f"Slowest of {len(times)} cookbook queries: {max(times):.0f} ms (target 100)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["PREFECT_HOME"] = str(folder / "prefect")
        for workspace in ("cold", "warm"):
            ingest(folder / workspace, 115)
        small, large = ingest(folder / "small", LARGE // 10), ingest(folder / "large", LARGE)
        stages(folder / "prefect")
        print(f"Ten times the episodes: {large[0] / small[0]:.1f}× the time, {large[1] / small[1]:.2f}× the memory")
        ingest(folder / "large", 1000, first=LARGE)
        slowest_query(folder / "large")
