"""The demo, and the commands that should feel instant in its workspace. Targets: 90 s, and 1 s each."""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from workload import SIMGAP

from simgap.warehouse.connection import connect


def seconds(folder, *words):
    started = time.perf_counter()
    subprocess.run([SIMGAP, *words], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PREFECT_HOME"] = str(Path(folder, "prefect"))
        print(f"simgap demo, on a new Prefect home: {seconds(folder, 'demo'):.0f} s (target 90)")
        [warehouse] = Path(folder).glob("*/warehouse.duckdb")
        with connect(warehouse) as db:
            [failure] = db.execute("SELECT min(episode_id) FROM core.episodes WHERE NOT success").fetchone()
        for words in (["--help"], ["sql", "FROM marts.calibration"], ["show", failure]):
            taken = median(seconds(warehouse.parent, *words) for _ in range(5))
            print(f"simgap {words[0]}: {taken:.2f} s (median of 5; target 1)")
