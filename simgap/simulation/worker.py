"""A worker plays the cells that it is sent, all at once, and reports each call's cost and each episode."""

import asyncio
import time
import uuid

from simgap.episode import Episode
from simgap.simulation.channel import DISPATCHER, Assignment, Channel, Update
from simgap.simulation.runner import EpisodeRunner
from simgap.study.cells import Cell

HEARTBEAT = 2.0


class Worker:
    def __init__(self, runner: EpisodeRunner, channel: Channel, number: int = 0) -> None:
        self._runner, self._channel, self._number, self._address = runner, channel, number, uuid.uuid4().hex
        self._talking: set[asyncio.Task[object]] = set()
        self._recorded: dict[str, asyncio.Event] = {}
        self._is_ending = self.is_spent = False

    async def work(self) -> None:
        channel = self._channel
        async with asyncio.TaskGroup() as group:
            received, sent = time.monotonic(), -HEARTBEAT
            while not self._is_ending:
                if time.monotonic() - sent >= HEARTBEAT:
                    sent = time.monotonic()
                    await channel.send(DISPATCHER, Update(self._number, self._address))
                if assignment := await channel.receive(self._address, Assignment, HEARTBEAT):
                    received, self._is_ending, self.is_spent = time.monotonic(), assignment.end, assignment.is_spent
                    for episode_id in self._recorded.keys() & assignment.recorded:
                        self._recorded.pop(episode_id).set()
                    for cell in assignment.cells:
                        group.create_task(self._play(cell))
                elif channel.silence_limit and time.monotonic() - received > channel.silence_limit:
                    # Nobody is left to store these episodes, so stop paying for them.
                    self._is_ending = True
            for conversation in self._talking:
                conversation.cancel()

    async def record(self, so_far: Episode, wait: bool) -> None:
        """With `wait`, until the dispatcher has stored the cost and said whether the budget is spent."""
        recorded = self._recorded[so_far.episode_id] = asyncio.Event()
        await self._channel.send(DISPATCHER, Update(self._number, self._address, so_far, is_under_way=True))
        if wait:
            await recorded.wait()

    async def _play(self, cell: Cell) -> None:
        if self._is_ending:
            return
        # Only the conversation can be cut short. Its update always goes out.
        me, runner = asyncio.current_task(), self._runner
        assert me is not None
        self._talking.add(me)
        episode = await runner.play(cell, self)
        self._talking.discard(me)
        unusable = str(runner.unusable) if runner.unusable else None
        await self._channel.send(
            DISPATCHER, Update(self._number, self._address, episode, unusable, runner.outage(cell))
        )
