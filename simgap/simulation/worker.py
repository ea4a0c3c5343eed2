"""A worker plays the cells that it is sent, all at once, and reports each episode as it ends."""

import asyncio
import time
import uuid

from simgap.simulation.channel import DISPATCHER, Assignment, Channel, Update
from simgap.simulation.runner import EpisodeRunner
from simgap.study.cells import Cell

HEARTBEAT = 2.0


async def work(runner: EpisodeRunner, channel: Channel, number: int = 0) -> None:
    address = uuid.uuid4().hex
    talking: set[asyncio.Task[object]] = set()
    ending = False

    async def play(cell: Cell) -> None:
        if ending:
            return
        # Only the conversation can be cut short. Its update always goes out.
        me = asyncio.current_task()
        assert me is not None
        talking.add(me)
        episode = await runner.play(cell)
        talking.discard(me)
        unusable = runner.unusable and str(runner.unusable)
        await channel.send(DISPATCHER, Update(number, address, episode, unusable or None, runner.outage(cell)))

    async with asyncio.TaskGroup() as group:
        received, sent = time.monotonic(), -HEARTBEAT
        while not ending:
            if time.monotonic() - sent >= HEARTBEAT:
                sent = time.monotonic()
                await channel.send(DISPATCHER, Update(number, address))
            if assignment := await channel.receive(address, Assignment, HEARTBEAT):
                received, ending = time.monotonic(), assignment.end
                for cell in assignment.cells:
                    group.create_task(play(cell))
            elif channel.silence_limit and time.monotonic() - received > channel.silence_limit:
                # Nobody is left to store these episodes, so stop paying for them.
                ending = True
        for conversation in talking:
            conversation.cancel()
