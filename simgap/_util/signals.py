"""Ctrl-C and SIGTERM while money is being spent."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from simgap._util.progress import console

# For each piece of paid work under way: how to interrupt it, and an event that is set once it has stopped.
_under_way: dict[Callable[[], None], threading.Event] = {}
# Time to store what dropped conversations had cost.
_DROP_SECONDS = 3.0


@contextmanager
def stopping_on_signals(interrupt: Callable[[], None]) -> Iterator[None]:
    told = threading.Event()

    def stop(*_: object) -> None:
        if not told.is_set():
            told.set()
            # From a thread: the signal may have come in the middle of another write to the terminal.
            notice = "Stopping. Work under way gets a few seconds to end; Ctrl-C again drops it."
            threading.Thread(target=console.print, args=[notice]).start()
        interrupt()

    handled = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, stop) for number in handled}
    _under_way[interrupt] = threading.Event()
    try:
        yield
    finally:
        _under_way.pop(interrupt).set()
        for number, handler in before.items():
            signal.signal(number, handler)


def stop_paid_work(grace_seconds: float) -> None:
    """From another thread, do as one Ctrl-C does and then a second. Returns once the work has stopped, or is late."""
    for interrupt, stopped in list(_under_way.items()):
        for seconds in (grace_seconds, _DROP_SECONDS):
            interrupt()
            if stopped.wait(seconds):
                break
