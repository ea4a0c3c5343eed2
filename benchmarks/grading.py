"""CPU to grade one parsed episode, in each domain. Usage: grading.py [SHARED_FOLDER]"""

import json
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from simgap.environment.pack import Pack
from simgap.environment.verdict import Grader
from simgap.episode import Call, Episode, Message
from simgap.episode.origins import SourceFile
from simgap.ingest.formats.episodes import format_of, read_episodes
from simgap.ingest.packs import add_pack, write_new_pack
from simgap.study.workspace import Workspace

# Each pack's target in milliseconds, and its recorded runs.
RUNS = {
    "tau1-retail": (0.4, "grok-retail", "old-tasks-retail", "broken-reward-retail"),
    "tau1-airline": (1, "upstream-airline", "grok-airline"),
    "tau2-airline": (1, "tau2-airline"),
    "tau2-telecom": (1, "tau2-telecom"),
}


def recorded(shared, folders):
    files = [file for name in folders for file in shared.glob(f"runs/{name}/*.gz")]
    episodes = [found.episode for file in files for _, found in read_episodes(SourceFile(file, ""), format_of(file))]
    return [episode for episode in episodes if episode.status != "error"]


def own_domain(shared, folder):
    """The pack that `simgap benchmark new` writes, with retail's whole database beside its own table."""
    write_new_pack(source := folder / "bikes")
    tables = json.loads((shared / "benchmarks" / "tau1-retail" / "db.json").read_text())
    (source / "db.json").write_text(json.dumps(tables | json.loads((source / "db.json").read_text())))
    pack = add_pack(Workspace(folder), source, allow_code=True)

    def extended(days):
        call = Call("", "extend_rental", json.dumps({"rental_id": "R1", "days": days}))
        return Message("assistant", calls=(call,)), Message("tool", "{}")

    ending = {"task_id": "extend", "status": "finished", "reason": "user_stop"}
    return pack, [Episode(messages=(*extended(1), *extended(1 + n % 3)), **ending) for n in range(300)]


def is_quick(name, pack, episodes, target):
    pack.check()
    times = []
    for _ in range(9):
        # A new grader each time, so that computing the tasks' target states is counted.
        grader, started = Grader(pack), time.process_time()
        passed = sum(bool(grader.grade(episode).success) for episode in episodes)
        times.append(1000 * (time.process_time() - started) / len(episodes))
    print(f"{name}: {median(times):.3f} ms each (median of 9; target {target}); {passed} of {len(episodes)} passed")
    return median(times) <= target


if __name__ == "__main__":
    shared = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[2] / "shared"
    met = [
        is_quick(name, Pack.open(shared / "benchmarks" / name), recorded(shared, folders), target)
        for name, (target, *folders) in RUNS.items()
    ]
    with TemporaryDirectory() as folder:
        met.append(is_quick("a team's own domain", *own_domain(shared, Path(folder)), 1))
    sys.exit(not all(met))
