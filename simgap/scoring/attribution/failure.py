"""A failed episode with all that replay knows of it, and what a rule can find in it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from simgap._util.jsontext import as_json_text
from simgap.environment.pack import Pack
from simgap.environment.policy import mentions
from simgap.environment.verdict import Verdict
from simgap.episode import Episode, Message, Side, Task, exchanges
from simgap.episode.faults import Fault
from simgap.episode.signs import has_any, quoted
from simgap.scoring.attribution.flags import Evidence, Trace, Write
from simgap.scoring.attribution.violations import Violation

Source = Literal["agent", "user", "both", "other", "undetermined"]
SOURCES: tuple[Source, ...] = get_args(Source)
Pattern = str | re.Pattern[str]
_THINKING = re.compile(r"<think>.*?(</think>|$)", re.DOTALL)


class Cause(NamedTuple):
    source: Source
    rule: str
    reason: str
    positions: tuple[int, ...] = ()


class Words(NamedTuple):
    """Where something was said."""

    position: int
    quote: str


@dataclass(frozen=True)
class Failure:
    pack: Pack
    episode: Episode
    task: Task
    verdict: Verdict
    expected: Trace
    actual: Trace
    evidence: list[Evidence]
    violations: list[Violation]
    is_artifact: bool
    faults: list[Fault]

    @property
    def messages(self) -> tuple[Message, ...]:
        return self.episode.messages

    def faults_of(self, kind: str) -> list[Fault]:
        return [one for one in self.faults if one.fault == kind]

    def wrong_writes(self, side: Side = "agent") -> list[Write]:
        return [write for write in self._wrong_writes if write.side == side]

    def missing_writes(self, side: Side = "agent") -> list[Write]:
        return [write for write in self._missing_writes if write.side == side]

    @cached_property
    def _wrong_writes(self) -> list[Write]:
        wrong = {(e.position, e.tool) for e in self.evidence if e.error_type != "missing_action"}
        return [w for w in self.actual.writes if (w.position, w.name) in wrong and not w.refusal]

    @cached_property
    def _missing_writes(self) -> list[Write]:
        missing = {(e.tool, e.expected) for e in self.evidence if e.error_type == "missing_action"}
        return [w for w in self.expected.writes if missing and (w.name, as_json_text(w.arguments)) in missing]

    def was_said(self, text: str, before: int) -> bool:
        return any(text in message.content.lower() for message in reversed(self.messages[:before]))

    @cached_property
    def spoken(self) -> dict[Side, dict[int, str]]:
        """What each side said to the other, by position."""
        said: dict[Side, dict[int, str]] = {"agent": {}, "user": {}}
        for at, message in enumerate(self.messages):
            if message.role in ("user", "assistant") and not message.calls:
                said[message.side][at] = _THINKING.sub("", message.content)
        return said

    @cached_property
    def is_identified(self) -> bool:
        """A look-up of the customer worked, or the domain has none."""
        tools = self.pack.domain.facts.identifying_tools
        results = (self.messages[at] for _, _, at in exchanges(self.messages, tools) if at)
        return not tools or not all(result.is_refusal for result in results)

    def matches(
        self, side: Side, pattern: Pattern, start: int = 0, end: int | None = None, *, clues: Sequence[str] = ()
    ) -> Iterator[Words]:
        """With `clues`, only the messages that hold one of them are searched. An agent's are long."""
        pattern = re.compile(pattern, re.IGNORECASE) if isinstance(pattern, str) else pattern
        for at, text in self.spoken[side].items():
            is_searched = start <= at and (end is None or at < end) and (not clues or has_any(text, clues))
            if is_searched and (found := pattern.search(text)):
                yield Words(at, quoted(text, found))

    def first(
        self, side: Side, pattern: Pattern, start: int = 0, end: int | None = None, *, clues: Sequence[str] = ()
    ) -> Words | None:
        return next(self.matches(side, pattern, start, end, clues=clues), None)

    def named(self, side: Side, value: object, end: int | None = None) -> list[Words]:
        """Each message in which that side gave this value."""
        said = ((at, text) for at, text in self.spoken[side].items() if end is None or at < end)
        pattern = re.escape(str(value).lstrip("#")).replace("_", "[_ ]")
        return [Words(at, quoted(text, re.search(pattern, text, re.I))) for at, text in said if mentions(text, value)]

    def last_words(self, side: Side) -> Words | None:
        at = max(self.spoken[side], default=None)
        return None if at is None else Words(at, quoted(self.spoken[side][at]))

    def instruction_has(self, pattern: str) -> bool:
        return re.search(pattern, self.task.instruction, re.IGNORECASE) is not None

    def request_words(self, tool: str) -> str | None:
        return self.pack.domain.facts.request_words.get(tool)

    def names_of(self, value: object) -> list[str]:
        names = self.pack.domain.facts.names_of
        return list(names(self.pack.tables, value)) if names and self.pack.tables and isinstance(value, str) else []


def at(*places: Words | Write | int | None) -> tuple[int, ...]:
    found = (place if isinstance(place, int) else place.position for place in places if place is not None)
    return tuple(sorted({position for position in found if position is not None}))
