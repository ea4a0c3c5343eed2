"""How often each verdict is given, when the truth is known. Prints the last tables of docs/validity.md."""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks import decision_studies as studies
from benchmarks.studies import average

REPEATS = int(sys.argv[1]) if sys.argv[1:] else 2000
FALSE_ALARMS, ACCEPTED = 0.065, 0.75
# A title, the study, its arguments, and the results that are false alarms in it.
CASES = [
    ("Perfect; 300 people, 20 trials", "benchmark", {"people": 300, "trials": 20}, ["rejected"]),
    ("Perfect; 120 people, 20 trials", "benchmark", {"people": 120, "trials": 20}, ["rejected"]),
    ("Perfect; 300 people, 5 trials", "benchmark", {"people": 300, "trials": 5}, ["rejected"]),
    ("5 points high; 300 people, 20 trials", "benchmark", {"people": 300, "trials": 20, "gap": 0.05}, ["accepted"]),
    ("5 points low", "benchmark", {"people": 300, "trials": 20, "gap": -0.05}, ["accepted"]),
    ("10 points high", "benchmark", {"people": 300, "trials": 20, "gap": 0.1}, ["accepted"]),
    (
        "5 high, uneven; 60 tasks",
        "benchmark",
        {"people": 300, "trials": 20, "gap": 0.05, "covered": 60, "wobble": 1},
        ["accepted"],
    ),
    *(
        (
            f"Perfect; {people} people on {each} tasks, SD {spread}",
            "benchmark",
            {"people": people, "trials": 5, "each": each, "spread": spread},
            ["ece", "rejected"],
        )
        for people, each, spread in ((3, 115, 1), (5, 50, 1), (10, 50, 1), (10, 50, 2), (20, 20, 1), (10, 50, 0))
    ),
    (
        "15 points high; 10 people on 50 tasks",
        "benchmark",
        {"people": 10, "trials": 5, "each": 50, "gap": 0.15},
        ["accepted"],
    ),
    ("Undecided at 40 people and 5 trials, then as advised", "settled", {"people": 40, "trials": 5}, []),
    ("Perfect; people leave 30% of failures", "missing", {"gap": 0, "abandon": 0.3}, ["rejected"]),
    ("8 points high; the same", "missing", {"gap": 0.08, "abandon": 0.3}, ["accepted"]),
    ("25 points high; the same", "missing", {"gap": 0.25, "abandon": 0.3}, ["accepted"]),
    ("Only errors on the hardest 15%", "missing", {"gap": 0, "break_on": 0.15}, ["accepted", "rejected"]),
    *(
        (
            f"Equal groups, {lopsided:.0%} apart",
            "groups_apart",
            {"lopsided": lopsided},
            ["within task", "plain gap", "gee"],
        )
        for lopsided in (0.95, 0.75, 0.5)
    ),
    *(
        (f"A group 1 logit worse, {lopsided:.0%} apart", "groups_apart", {"lopsided": lopsided, "group_shift": -1}, [])
        for lopsided in (0.95, 0.75, 0.5)
    ),
    *(
        (
            f"B {100 * by:+.0f} points; {tasks} tasks, {trials} trials",
            "two_agents",
            {"tasks": tasks, "trials": trials, "difference": by},
            ["decides", "fixed decides"] * (by == 0),
        )
        for tasks, trials in ((115, 5), (50, 8))
        for by in (0, -0.05, -0.1, -0.2)
    ),
]


def result(case):
    _, name, arguments, _ = case
    if name == "two_agents":
        return average(studies.two_agents(**arguments), REPEATS)
    return average(getattr(studies, name), REPEATS // (2 if name == "groups_apart" else 1), **arguments)


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(result, CASES))
    missed = [] if results[0]["accepted"] >= ACCEPTED else [CASES[0][0]]
    for (title, *_, false_alarms), found in zip(CASES, results, strict=True):
        print(f"{title}: " + ", ".join(f"{name} {v:.0f}" if v > 1 else f"{name} {v:.1%}" for name, v in found.items()))
        missed += [f"{title}: {name}" for name in false_alarms if found[name] > FALSE_ALARMS]
    sys.exit(f"Over target: {'; '.join(missed)}" if missed else 0)
