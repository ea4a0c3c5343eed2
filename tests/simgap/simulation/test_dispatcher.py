import asyncio
from collections import Counter

from simgap.episode import Episode
from simgap.simulation.books import Report
from simgap.simulation.budget import Budget
from simgap.simulation.dispatcher import Dispatcher
from simgap.study.cells import Planned, Series, balanced

PLANS = [Planned("main", Series("b", "a", name), [str(n) for n in range(10)], 3) for name in "xyz"]
CELLS = balanced(cell for plan in PLANS for cell in plan.cells())


def test_wherever_the_order_is_cut_it_is_balanced_over_tasks_and_simulators():
    for cut in range(1, len(CELLS)):
        pairs, simulators = (
            Counter((c.simulator, c.task_id) for c in CELLS[:cut]),
            Counter(c.simulator for c in CELLS[:cut]),
        )
        counts = [pairs[name, str(task)] for name in "xyz" for task in range(10)]
        assert max(counts) - min(counts) <= 1
        assert max(simulators.values()) - min(simulators[name] for name in "xyz") <= 1


def test_reports_that_come_while_the_store_is_busy_are_stored_together_and_before_their_conversations_go_on():
    saved = []
    dispatcher = Dispatcher(CELLS, Budget(None, 0, {}), saved.append, concurrency=8)

    async def play(cell):
        episode = Episode(episode_id=cell.episode_id, **cell._asdict(), status="finished", reason="user_stop")
        await dispatcher.record(Report(episode))
        assert any(one.episode is episode for tries in saved for one in tries)

    assert asyncio.run(dispatcher.run(play)).scored == len(CELLS) == sum(map(len, saved))
    assert 1 < max(map(len, saved)) <= 8
