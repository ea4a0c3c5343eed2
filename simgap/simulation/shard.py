"""A shard plays the cells that it is sent, all at once, and reports each episode as it ends."""

import asyncio
import time
import uuid

from simgap.simulation.cast import Cast
from simgap.simulation.post import Post, Report
from simgap.study.cells import Cell

HEARTBEAT = 2.0


async def play_shard(cast: Cast, post: Post, shard: int = 0) -> None:
    address = uuid.uuid4().hex
    talking: set[asyncio.Task[object]] = set()
    ending = False

    async def play(cell: Cell) -> None:
        if ending:
            return
        # Only the conversation can be cut short. Its report always goes out.
        me = asyncio.current_task()
        assert me is not None
        talking.add(me)
        episode = await cast.play(cell)
        talking.discard(me)
        unusable = cast.unusable and str(cast.unusable)
        await post.report(Report(shard, address, episode, unusable or None, cast.outage(cell)))

    async with asyncio.TaskGroup() as group:
        heard, spoke = time.monotonic(), -HEARTBEAT
        while not ending:
            if time.monotonic() - spoke >= HEARTBEAT:
                spoke = time.monotonic()
                await post.report(Report(shard, address))
            if order := await post.next_order(address, HEARTBEAT):
                heard, ending = time.monotonic(), order.end
                for cell in order.cells:
                    group.create_task(play(cell))
            elif post.patience and time.monotonic() - heard > post.patience:
                # Nobody is left to store these episodes, so stop paying for them.
                ending = True
        for conversation in talking:
            conversation.cancel()
