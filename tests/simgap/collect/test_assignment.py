import random
from collections import Counter

from simgap.collect.assignment import assign
from simgap.study.task_selection import TaskSelection


def test_each_group_gets_every_task_equally_often_two_hard_and_two_easy_in_any_order():
    plan, rng, people = (
        TaskSelection("b", "a", [str(n) for n in range(18)], {str(n): n // 3 / 5 for n in range(18)}),
        random.Random(0),
        [],
    )
    for dialect in rng.sample("A" * 45 + "B" * 9, 54):
        people.append(({"dialect": dialect}, assign(plan, 4, {"dialect": dialect}, people, rng)))
    patterns = {tuple(plan.levels[task] < 0.5 for task in tasks) for _, tasks in people}
    assert len(patterns) == 6 and {sum(pattern) for pattern in patterns} == {2}
    for dialect, each in (("A", 10), ("B", 2)):
        assert set(
            Counter(task for answers, tasks in people if answers["dialect"] == dialect for task in tasks).values()
        ) == {each}


def test_a_spread_design_covers_every_task_equally_however_few_are_hard():
    ids, rng, people = [str(n) for n in range(40)], random.Random(0), []
    plan = TaskSelection("b", "a", ids, {name: float(int(name) > 3) for name in ids}, "spread")
    for _ in range(20):
        people.append(({}, assign(plan, 4, {}, people, rng)))
    assert Counter(task for _, tasks in people for task in tasks) == dict.fromkeys(ids, 2)
