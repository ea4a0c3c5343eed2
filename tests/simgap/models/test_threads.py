import asyncio
import threading

import pytest

from simgap._util.threads import on_shared_loop


@pytest.mark.parametrize("blocks_first", [True, False])
def test_a_call_is_answered_once_when_one_that_came_with_it_blocks_the_loop(blocks_first):
    release, calls = threading.Event(), []

    async def blocking():
        release.wait(30)

    async def quick():
        calls.append(1)
        return "answer"

    async def both():
        order = (blocking, quick) if blocks_first else (quick, blocking)
        tasks = {code: asyncio.create_task(on_shared_loop(code(), 0.3)) for code in order}
        try:
            return await asyncio.wait_for(tasks[quick], 15)
        finally:
            release.set()
            await tasks[blocking]

    assert (asyncio.run(both()), calls) == ("answer", [1])
