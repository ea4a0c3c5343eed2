import asyncio
from collections import Counter

from simgap.episode import Episode
from simgap.simulation.budget import Budget
from simgap.simulation.channel import DISPATCHER, Assignment, LocalChannel, Update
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


def test_the_cells_of_a_worker_that_falls_silent_go_to_another():
    channel, saved = LocalChannel(), []
    channel.silence_limit = 0.3

    async def faithful():
        while True:
            await channel.send(DISPATCHER, Update(1, "alive"))
            work = await channel.receive("alive", Assignment, 0.05)
            if work and work.end:
                return
            for cell in work.cells if work else ():
                episode = Episode(episode_id=cell.episode_id, **cell._asdict(), status="finished", reason="user_stop")
                await channel.send(DISPATCHER, Update(1, "alive", episode))

    async def run():
        await channel.send(DISPATCHER, Update(0, "dead"))
        dispatcher = Dispatcher(CELLS, Budget(None, 0, {}), saved.extend, concurrency=8, workers=2)
        await asyncio.wait_for(asyncio.gather(dispatcher.run(channel), faithful()), 30)
        return await channel.receive("dead", Assignment, 1)

    assert len(asyncio.run(run()).cells) == 4
    assert sorted(one.episode.episode_id for one in saved) == sorted(cell.episode_id for cell in CELLS)
