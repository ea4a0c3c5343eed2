"""Which tasks a new participant gets."""

import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from simgap.study.task_selection import HumanPlan

Answers = Mapping[str, str]


def assign(
    plan: HumanPlan, count: int, answers: Answers, others: Iterable[tuple[Answers, Sequence[str]]], rng: random.Random
) -> list[str]:
    """Half hard and half easy, in random order: those least done so far in this person's groups (minimisation)."""
    in_groups, overall = Counter[str](), Counter[str]()
    for theirs, tasks in others:
        shared = sum(theirs.get(name) == answer for name, answer in answers.items())
        in_groups.update(dict.fromkeys(tasks, shared))
        overall.update(tasks)
    ranked = sorted(plan.tasks, key=lambda task: (in_groups[task], overall[task], rng.random()))
    sides = [[task for task in ranked if (plan.levels[task] < 0.5) == hard] for hard in (True, False)]
    # An odd one out, or what a short side lacks, comes from whichever is least done.
    chosen = [task for side in sides for task in side[: count // 2]]
    chosen += [task for task in ranked if task not in chosen][: count - len(chosen)]
    return rng.sample(chosen, len(chosen))
