"""The files that a team's own code reads as it runs. An edited prompt makes another agent, wherever it is kept."""

import hashlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any

from simgap._util.python_sources import MOST_BYTES, is_installed
from simgap.study.settings import ModelSettings

# The system's files and credentials change without the agent changing.
_NOT_THE_AGENTS = re.compile(
    r"^/(proc|sys|dev|etc|run|var/run|usr/(lib|share))/|/\.(env|git|simgap|cache)\b|\.(pem|crt)$"
    r"|(\b|_|api)(key|token|secret|credential)s?(\b|_)[^/]*$",
    re.IGNORECASE,
)
_WRITES = os.O_WRONLY | os.O_RDWR
_watcher: ContextVar["ReadFiles | None"] = ContextVar("watcher", default=None)


class ReadFiles:
    """What one side has opened so far. A file that it also writes is its own log or state, and does not count."""

    def __init__(self, settings: ModelSettings, folder: Path) -> None:
        self._folder, self._ignored = folder.resolve(), settings.ignore_files
        self._digests, self._written = dict[str, str](), set[str]()
        self._edited: set[str] = set()
        _listen()

    @contextmanager
    def watching(self) -> Iterator[None]:
        token = _watcher.set(self)
        try:
            yield
        finally:
            _watcher.reset(token)

    def digests(self) -> dict[str, str]:
        """By path, which is relative to the workspace where it can be."""
        return {name: digest for name, digest in sorted(self._digests.copy().items()) if name not in self._written}

    def edited(self) -> list[str]:
        """Those that it has read with two different contents."""
        return sorted(self._edited - self._written)

    def take_over(self, earlier: "ReadFiles") -> None:
        """Code is loaded once in a process, and what it read then still shapes it."""
        self._digests |= earlier._digests
        self._written |= earlier._written

    def opened(self, given: str, writes: bool) -> None:
        is_import = given.endswith(".pyc") and not writes
        path = Path(importlib.util.source_from_cache(given) if is_import else given).absolute()
        if is_installed(path) or _NOT_THE_AGENTS.search(str(path)):
            return
        name = str(path.relative_to(self._folder) if path.is_relative_to(self._folder) else path)
        # Outside the workspace, hidden folders hold other programs' settings and caches.
        outside = (
            ()
            if path.is_relative_to(self._folder)
            else path.relative_to(os.path.commonpath([path, self._folder])).parts
        )
        if any(part.startswith(".") and part != ".." for part in outside) or _is_ignored(name, self._ignored):
            return
        if writes:
            self._written.add(name)
        elif (digest := _digest(path)) and self._digests.setdefault(name, digest) != digest:
            self._edited.add(name)


def edited_since(digests: Mapping[str, str], settings: ModelSettings, folder: Path) -> list[str]:
    """A file that is not here may be on another machine, or have been a temporary one."""
    watched = {name: old for name, old in digests.items() if not _is_ignored(name, settings.ignore_files)}
    return [name for name, old in watched.items() if _digest(folder / name) not in (old, None)]


def _is_ignored(name: str, patterns: list[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def _digest(path: Path) -> str | None:
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= MOST_BYTES and b"\0" not in (text := path.read_bytes()):
            # Line ends are the checkout's doing.
            return hashlib.sha256(text.replace(b"\r\n", b"\n")).hexdigest()[:12]
    return None


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("open", "os.rename") and (watcher := _watcher.get()):
        # Our own reading is not theirs, and nothing that goes wrong here may reach their code.
        token = _watcher.set(None)
        with suppress(Exception):
            path, writes = (arguments[1], True) if event == "os.rename" else (arguments[0], arguments[2] & _WRITES)
            watcher.opened(os.fsdecode(path), bool(writes))
        _watcher.reset(token)
