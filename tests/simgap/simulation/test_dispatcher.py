import asyncio
from collections import Counter

from simgap.episode import Episode
from simgap.simulation.budget import Budget
from simgap.simulation.dispatcher import Dispatcher
from simgap.simulation.post import LocalPost, Report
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


def test_the_cells_of_a_shard_that_falls_silent_go_to_another():
    post, saved = LocalPost(), []
    post.patience = 0.3

    async def faithful():
        while True:
            await post.report(Report(1, "alive"))
            order = await post.next_order("alive", 0.05)
            if order and order.end:
                return
            for cell in order.cells if order else ():
                episode = Episode(episode_id=cell.episode_id, **cell._asdict(), status="finished", reason="user_stop")
                await post.report(Report(1, "alive", episode))

    async def run():
        await post.report(Report(0, "dead"))
        dispatcher = Dispatcher(CELLS, Budget(None, 0, {}), saved.append, concurrency=8, shards=2)
        await asyncio.wait_for(asyncio.gather(dispatcher.run(post), faithful()), 30)
        return await post.next_order("dead", 1)

    assert len(asyncio.run(run()).cells) == 4
    assert sorted(episode.episode_id for episode in saved) == sorted(cell.episode_id for cell in CELLS)
