"""This checkout's simgap and the last release's, to be measured side by side on the same libraries."""

import io
import os
import subprocess
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

from workload import SHARED, measured

RELEASE = "7e531a1"


class Version(NamedTuple):
    name: str
    # Its workspaces and its Prefect home go here.
    folder: Path
    environment: dict[str, str]

    def run(self, workspace, *words):
        """`workspace` is a name. It is given the retail pack when it is first used."""
        environment = self.environment | {"PREFECT_HOME": str(self.folder / "prefect")}
        if not (path := self.folder / workspace).exists():
            measured("-w", path, "benchmark", "add", SHARED / "benchmarks" / "tau1-retail", environment=environment)
        # Files that are still on their way to the disk would slow what is measured.
        os.sync()
        return measured("-w", path, *words, environment=environment)

    def ingest(self, workspace, results, *flags):
        return self.run(workspace, "ingest", results, "--agent", "a", "--simulator", "s", *flags)

    def disk(self, workspace, episodes):
        """KB an episode: in all, in the store and in the warehouse. The pack and the report do not grow."""
        root = self.folder / workspace
        sizes = [
            sum(path.stat().st_size for path in root.glob(pattern) if path.is_file()) / episodes / 1000
            for pattern in ("store/*", "warehouse.duckdb*", ".simgap/*")
        ]
        return f"{sum(sizes):.1f} KB an episode (store {sizes[0]:.1f}, warehouse {sizes[1]:.1f})"


def both_versions(folder):
    archive = subprocess.check_output(["git", "archive", "--format=zip", RELEASE], cwd=Path(__file__).parents[1])
    ZipFile(io.BytesIO(archive)).extractall(folder / "source")
    release = Version(RELEASE, folder / RELEASE, {"PYTHONPATH": str(folder / "source")})
    return Version("now", folder / "now", {}), release
