"""CPU to grade one parsed real retail episode. Target: 0.4 ms. Usage: grading.py [SHARED_FOLDER]"""

import sys
import time
from pathlib import Path
from statistics import median

from simgap.environment.pack import Pack
from simgap.formats.episodes import format_of, read_episodes
from simgap.formats.recorded import SourceFile
from simgap.grading.verdict import Grader

TARGET_MS = 0.4

if __name__ == "__main__":
    shared = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[2] / "shared"
    pack = Pack.open(shared / "benchmarks" / "tau1-retail")
    pack.check()
    files = [
        f
        for name in ("grok-retail", "old-tasks-retail", "broken-reward-retail")
        for f in shared.glob(f"runs/{name}/*.gz")
    ]
    episodes = [found.episode for f in files for _, found in read_episodes(SourceFile(f, ""), format_of(f))]
    episodes = [episode for episode in episodes if episode.status != "error"]
    times = []
    for _ in range(9):
        # A new grader each time, so that computing the tasks' target states is counted.
        grader, started = Grader(pack), time.process_time()
        passed = sum(grader.grade(episode).success for episode in episodes)
        times.append(1000 * (time.process_time() - started) / len(episodes))
    print(f"{len(episodes)} episodes, {passed} passed")
    print(f"{median(times):.3f} ms of CPU each (median of 9; target {TARGET_MS})")
    sys.exit(median(times) > TARGET_MS)
