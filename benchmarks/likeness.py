"""False alarms of the classifier test, and how often tuning claims "better". Prints two tables of docs/validity.md."""

import os
import sys
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.likeness_studies import halves, mixed, real_habits, rewritten
from benchmarks.studies import average

REPEATS, TARGET, REAL = int(sys.argv[1]) if sys.argv[1:] else 1000, 0.065, real_habits()
# A title, the study, its arguments, and the results that are false alarms in it.
CASES = [
    ("Half against half", halves, (REAL,), ["false alarm", "names a habit"]),
    ("A fifth against the rest", halves, (REAL, 0.2), ["false alarm", "names a habit"]),
    ("Half against half, each chat three times", halves, (REAL, 0.5, 3), ["false alarm", "names a habit"]),
    ("Mix of two perfect simulators", mixed, ((0, 0),), ["better"]),
    ("Mix of two that are 15 points high", mixed, ((0.15, 0.15),), ["better"]),
    ("Mix of a perfect one and one 15 points high", mixed, ((0, 0.15),), ["better"]),
    ("Mix of 20 points high and 20 low", mixed, ((0.2, -0.2),), []),
    ("The same, with 115 tasks and 300 people", mixed, ((0.2, -0.2), 115, 300), []),
    ("Writes like people, before and after", rewritten, (REAL, 0, 0), ["better"]),
    ("Writes unlike people and is 15 points high, before and after", rewritten, (REAL, 0.3, 0.3, 0.15), ["better"]),
    ("Writes unlike people before, and like them after", rewritten, (REAL, 0.5, 0), []),
]

missed = []
for title, study, arguments, false_alarms in CASES:
    repeats = REPEATS // (4 if study is rewritten else 1) // (1 if false_alarms else 4)
    found = average(study, repeats, *arguments)
    print(f"{title} ({repeats}): " + ", ".join(f"{name} {value:.3f}" for name, value in found.items()), flush=True)
    missed += [f"{title}: {name}" for name in false_alarms if found[name] > TARGET]
sys.exit(f"Over target: {'; '.join(missed)}" if missed else 0)
