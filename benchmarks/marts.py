"""All statistics for 10 agents × 30 simulators × 20 groups. The target is 30 s."""

import gc
import time

import numpy as np
from frames import episodes, people, sources_of

from simgap.warehouse.marts.registry import in_order

AGENTS, SIMULATORS, TASKS, TRIALS, PEOPLE = 10, 30, 115, 5, 400
# With dialect × age, 20 groups.
ATTRIBUTES = {"dialect": 2, "age": 3, "country": 5, "education": 4}

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    rates, frames = rng.beta(0.54, 0.35, TASKS), []
    for agent in range(AGENTS):
        skill = rates ** (2 - agent / 6)
        frames.append(people(rng, skill, PEOPLE, agent=f"agent {agent}"))
        for simulator in range(SIMULATORS):
            theirs = skill ** rng.uniform(0.5, 1.5)
            frames.append(episodes(rng, theirs, TRIALS, agent=f"agent {agent}", simulator=f"simulator {simulator}"))
    answers = {name: [f"{name} {at}" for at in rng.integers(0, count, PEOPLE)] for name, count in ATTRIBUTES.items()}
    known, total = sources_of(frames, answers), 0.0
    gc.disable()  # As a build does.
    for step in in_order():
        started = time.perf_counter()
        known[step.name] = step.run(**{name: known[name] for name in step.inputs})
        total += (seconds := time.perf_counter() - started)
        print(f"{step.name:24} {len(known[step.name]):7,} rows {seconds:5.1f} s")
    groups = known["memberships"].select("attribute", "group_name").n_unique()
    print(f"{known['episodes'].height:,} episodes, {groups} groups: {total:.1f} s (target 30)")
