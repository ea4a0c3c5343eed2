"""Which tasks a new participant gets."""

import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from simgap.study.task_selection import TaskSelection

Answers = Mapping[str, str]


def assign(
    selection: TaskSelection,
    count: int,
    answers: Answers,
    others: Iterable[tuple[Answers, Sequence[str]]],
    rng: random.Random,
) -> list[str]:
    """Those least done so far in this person's groups (minimisation), in random order.

    In a design by level, half are hard and half easy.
    """
    in_groups, overall = Counter[str](), Counter[str]()
    for theirs, tasks in others:
        shared = sum(theirs.get(name) == answer for name, answer in answers.items())
        in_groups.update(dict.fromkeys(tasks, shared))
        overall.update(tasks)
    ranked = sorted(selection.tasks, key=lambda task: (in_groups[task], overall[task], rng.random()))
    sides = [[task for task in ranked if (selection.levels[task] < 0.5) == hard] for hard in (True, False)]
    # With an odd count, or too few hard or easy tasks, fill up with the least done.
    chosen = [task for side in sides for task in side[: count // 2]] if selection.design == "levels" else []
    chosen += [task for task in ranked if task not in chosen][: count - len(chosen)]
    return rng.sample(chosen, len(chosen))
