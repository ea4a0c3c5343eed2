"""Peak memory to ingest a 1 GB results file. The target is under 1 GB; scale.py measures the build."""

import tempfile
from pathlib import Path

from workload import SHARED, measured, write_results

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        results = write_results(Path(folder, "results.json"), 40_000)
        measured("-w", folder, "benchmark", "add", SHARED / "benchmarks" / "tau1-retail")
        seconds, own, together = measured(
            "-w", folder, "ingest", results, "--agent", "a", "--simulator", "s", "--no-build"
        )
        size = results.stat().st_size / 1e6
    print(f"{size:,.0f} MB in {seconds:.0f} s: peak {own:.0f} MB, and {together:.0f} MB in all")
