"""Adding a night of 1,000 episodes to a study of 1, 59 and 364 nights, beside the last release.

The nights before are ingested as one file, and then given their batches. The release stops at night 60.
It needs 25 GB of disk.
"""

import shutil
import sqlite3
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import median

from versions import both_versions
from workload import write_results

NIGHT, ROUNDS = 1000, 3
TARGETS = {2: 1, 60: 1.3, 365: 2}


def fill(version, night, earlier, results):
    """The workspace of that name gets every night before it. `earlier` is the one to go on from."""
    if earlier:
        shutil.copytree(version.folder / str(earlier), version.folder / str(night))
    version.ingest(str(night), results, "--no-build")
    with closing(sqlite3.connect(version.folder / str(night) / "store" / "store.sqlite")) as db, db:
        db.execute(f"UPDATE episodes SET batch = printf('night-%03d', 1 + trial / {NIGHT}) WHERE batch = 'main'")
    version.run(str(night), "build")


def add(version, night, round_number, results):
    """A later round adds the next night. That would nearly double the smallest study, so it starts from a copy."""
    workspace = str(night)
    if night == 2:
        workspace = shutil.copytree(version.folder / "2", version.folder / f"2-{round_number}").name
    return version.ingest(workspace, results, "--batch", f"night-{night + round_number:03d}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        (now, release), results = both_versions(Path(name)), Path(name, "results.json")
        studies = [(now, 2), (now, 60), (now, 365), (release, 2), (release, 60)]
        for earlier, night in zip((None, 2, 60), TARGETS, strict=True):
            held = NIGHT * ((earlier or 1) - 1)
            write_results(results, NIGHT * (night - 1) - held, first=held)
            for version in (version for version, last in studies if last == night):
                fill(version, night, earlier, results)
        found = defaultdict(list)
        # In turn, so that a change in the machine's speed reaches all of them.
        for number in range(ROUNDS):
            write_results(results, NIGHT, first=NIGHT * (365 + number))
            for version, night in studies:
                found[version.name, night].append(add(version, night, number, results))
        for version, night in studies:
            seconds, first = (median(one.seconds for one in found[version.name, at]) for at in (night, 2))
            each = ", ".join(f"{one.seconds:.1f}" for one in found[version.name, night])
            memory = max(one.together_mb for one in found[version.name, night]) / 1000
            disk = "" if night == 2 else f", {version.disk(str(night), NIGHT * (night - 1 + ROUNDS))}"
            ratio = f"{seconds / first:.2f} times night 2 (target {TARGETS[night]})"
            print(f"{version.name}, night {night}: {seconds:.1f} s (of {each}), {ratio}, {memory:.2f} GB{disk}")
