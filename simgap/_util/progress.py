"""Progress of long work, on standard error: a bar in a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

LOG_EVERY = 15.0

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@cache
def warn_once(text: str) -> None:
    """For what several steps of one command may each come across."""
    console.print(f"Warning: {text}")


@contextmanager
def progress(doing: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the amount just done."""
    columns = (SpinnerColumn(), TextColumn(doing, markup=False), BarColumn(), TextColumn("{task.fields[count]}"))
    shown = console.is_terminal
    with Progress(
        *columns, TimeElapsedColumn(), console=console, transient=True, disable=not shown, refresh_per_second=4
    ) as bar:
        job, done, logged = bar.add_task(doing, total=total, count=""), 0, time.monotonic()

        def advance(amount: int) -> None:
            nonlocal done, logged
            done += amount
            count = f"{done:,}" + (f" of {total:,}" if total else "")
            bar.update(job, completed=done, count=count)
            if not shown and time.monotonic() - logged > LOG_EVERY:
                logged = time.monotonic()
                console.print(f"{doing}: {count}")

        yield advance
