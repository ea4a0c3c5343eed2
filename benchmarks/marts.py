"""All statistics for 20 agents × 60 simulators × 20 groups, beside the last release. The goal is half its CPU time."""

import gc
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from frames import episodes, people, sources_of
from versions import both_versions

from simgap.warehouse.marts.registry import in_order

AGENTS, SIMULATORS, TASKS, TRIALS, PEOPLE = 20, 60, 115, 5, 400
# With dialect × age, 20 groups.
ATTRIBUTES = {"dialect": 2, "age": 3, "country": 5, "education": 4}


def ours():
    rng = np.random.default_rng(0)
    rates, frames = rng.beta(0.54, 0.35, TASKS), []
    for agent in range(AGENTS):
        skill = rates ** (2 - agent / 6)
        frames.append(people(rng, skill, PEOPLE, agent=f"agent {agent}"))
        for simulator in range(SIMULATORS):
            theirs = skill ** rng.uniform(0.5, 1.5)
            frames.append(episodes(rng, theirs, TRIALS, agent=f"agent {agent}", simulator=f"simulator {simulator}"))
    answers = {name: [f"{name} {at}" for at in rng.integers(0, count, PEOPLE)] for name, count in ATTRIBUTES.items()}
    known = sources_of(frames, answers)
    gc.disable()  # As a build does.
    for step in in_order():
        started = time.perf_counter()
        known[step.name] = step.run(**{name: known[name] for name in step.inputs})
        print(f"{step.name:24} {len(known[step.name]):7,} rows {time.perf_counter() - started:5.1f} s", flush=True)


def processor_seconds(code, folder, environment, **options):
    before = sum(os.times()[2:4])
    environment = os.environ | environment | {"OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment, check=True, **options)
    return sum(os.times()[2:4]) - before


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        _, release = both_versions(Path(name))
        now = processor_seconds("import marts; marts.ours()", Path(__file__).parent, {})
        # Its marts take other inputs, so it runs its own copy of this benchmark, on the same study.
        folder = Path(release.environment["PYTHONPATH"], "benchmarks")
        code = (folder / "marts.py").read_text(encoding="utf-8").replace("= 10, 30,", f"= {AGENTS}, {SIMULATORS},")
        then = processor_seconds(code, folder, release.environment, stdout=subprocess.DEVNULL)
    print(f"{now:.0f} s of CPU, and {release.name} {then:.0f} s: {now / then:.2f} times (goal 0.5)")
