"""Ctrl-C and SIGTERM while money is being spent."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from simgap.progress import console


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
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
