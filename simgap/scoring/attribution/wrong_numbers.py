"""In a team's own domain: following a wrong amount, count or short id back to the conversation."""

import re
from collections.abc import Iterator
from typing import NamedTuple, TypeGuard

from simgap._util.jsontext import Json, parse
from simgap.environment.policy import mentions
from simgap.episode.signs import quoted
from simgap.scoring.attribution.failure import Cause, Failure, Words, at
from simgap.scoring.attribution.flags import Write
from simgap.scoring.attribution.wrong_writes import SHORTEST

_SPELT = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen twenty"
)
_WORDS = {word: number for number, word in enumerate(_SPELT.split())}
# Not the digits of an id such as A21, of a date or of a time.
_NUMBER = re.compile(
    rf"(?<![\w#.,/:-])(\d{{1,3}}(?:,\d{{3}})+|\d+)(\.\d+)?(?![\w/]|[.,:-]\d)|(?<![\w-])({'|'.join(_WORDS)})(?![\w-])",
    re.IGNORECASE,
)


class _Wrong(NamedTuple):
    write: Write
    argument: str
    right: float | str
    wrong: float | str


def wrong_number(f: Failure) -> Cause | None:
    """The built-in domains' numbers are mostly counts and prices, which turn up in a conversation by chance."""
    for write, argument, right, wrong in _wrong_values(f) if f.pack.has_code else ():
        asked, misspoke = (_said(f, value, write.position) for value in (right, wrong))
        ours = f"the agent's {argument} is {_shown(wrong)}"
        if asked and not misspoke:
            return Cause("agent", "wrong_number", f"The user said {asked[-1].quote}, and {ours}.", at(asked[-1], write))
        told = f.task.instruction
        if (
            misspoke
            and not asked
            and _find(told, right)
            and not _find(told, wrong)
            and not _was_offered(f, wrong, misspoke[0])
        ):
            reason = f"The instruction has {_shown(right)} for {argument}, and the user said {misspoke[-1].quote}."
            return Cause("user", "wrong_number", reason, at(misspoke[-1], write))
        results = [message.content for message in f.messages[: write.position] if message.role == "tool"]
        is_unfounded = not (misspoke or any(_find(text, wrong) for text in (told, *results)))
        if is_unfounded and not _find(told, right) and any(_find(text, right) for text in results):
            reason = f"A tool's result had {_shown(right)}, and {ours}, which neither the user nor a tool gave."
            return Cause("agent", "wrong_number", reason, at(write))
    return None


def _wrong_values(f: Failure) -> Iterator[_Wrong]:
    for write in f.wrong_writes():
        errors = (
            e
            for e in f.evidence
            if e.error_type == "argument_error" and (e.position, e.tool) == (write.position, write.name)
        )
        for error in errors:
            right, wrong = (parse(side) if side else None for side in (error.expected, error.actual))
            if _is_short(right) and _is_short(wrong) and right != wrong:
                yield _Wrong(write, error.argument or "", right, wrong)


def _is_short(value: Json) -> TypeGuard[float | str]:
    """`wrong_writes` follows the longer texts."""
    return type(value) in (int, float) or (
        isinstance(value, str) and len(value) < SHORTEST and any(map(str.isdigit, value))
    )


def _find(text: str, value: float | str) -> re.Match[str] | None:
    if isinstance(value, str):
        return re.search(re.escape(value), text, re.IGNORECASE) if mentions(text, value) else None
    for found in _NUMBER.finditer(text):
        number = _WORDS[found[3].lower()] if found[3] else float(found[1].replace(",", "") + (found[2] or ""))
        if number == value:
            return found
    return None


def _said(f: Failure, value: float | str, end: int | None) -> list[Words]:
    said = ((position, text) for position, text in f.spoken["user"].items() if position < (end or 0))
    return [Words(position, quoted(text, found)) for position, text in said if (found := _find(text, value))]


def _was_offered(f: Failure, value: float | str, said: Words) -> bool:
    """The customer only repeated the agent."""
    return any(position < said.position and _find(text, value) for position, text in f.spoken["agent"].items())


def _shown(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.12g}"
