"""False alarms of the classifier test, and how often tuning claims "better". Prints two tables of docs/validity.md."""

import os
import sys
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.likeness_studies import halves, mixed, rewritten, shortened
from benchmarks.studies import average

REPEATS, TARGET = int(sys.argv[1]) if sys.argv[1:] else 1000, 0.065
# A title, the study, its arguments, and the results that are false alarms in it.
CASES = [
    ("Half against half", halves, (), ["false alarm", "names a habit"]),
    ("A fifth against the rest", halves, (0.2,), ["false alarm", "names a habit"]),
    ("Half against half, each chat three times", halves, (0.5, 3), ["false alarm", "names a habit"]),
    ("Mix of two perfect simulators", mixed, ((0, 0),), ["better"]),
    ("Mix of two that are 15 points high", mixed, ((0.15, 0.15),), ["better"]),
    ("Mix of a perfect one and one 15 points high", mixed, ((0, 0.15),), ["better"]),
    ("Mix of 20 points high and 20 low", mixed, ((0.2, -0.2),), []),
    ("The same, with 115 tasks and 300 people", mixed, ((0.2, -0.2), 115, 300), []),
    ("Writes like people, before and after", rewritten, (0, 0), ["better"]),
    ("Writes unlike people and is 15 points high, before and after", rewritten, (0.3, 0.3, 0.15), ["better"]),
    ("Writes unlike people before, and like them after", rewritten, (0.5, 0), []),
    ("Wordy before and after, and now stops after one turn", shortened, (None, 1, 5), ["better"]),
    ("Wordy and stops after 3 turns, before and after", shortened, (3, 3, 5), ["better"]),
    ("Stops after 3 turns before, and goes on like people after", shortened, (3, None), []),
]

missed = []
for title, study, arguments, false_alarms in CASES:
    repeats = REPEATS // (4 if study in (rewritten, shortened) else 1) // (1 if false_alarms else 4)
    found = average(study, repeats, *arguments)
    print(f"{title} ({repeats}): " + ", ".join(f"{name} {value:.3f}" for name, value in found.items()), flush=True)
    missed += [f"{title}: {name}" for name in false_alarms if found[name] > TARGET]
sys.exit(f"Over target: {'; '.join(missed)}" if missed else 0)
