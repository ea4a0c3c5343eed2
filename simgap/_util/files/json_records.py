"""The one reader of JSON files: it streams those too large to parse whole, with the line or number of each record.

Python's parser reads each value; only the steps between values are written here. ijson 3.6 cannot replace them: it
refuses NaN, turns half an emoji into "?" or an error, cannot go on after a damaged line, and is slower.
"""

import json
import re
from collections.abc import Container, Iterator
from pathlib import Path
from typing import IO, NamedTuple

import msgspec

from simgap._util.files import limits
from simgap._util.files.text import open_text
from simgap._util.jsontext import Json, mended
from simgap.errors import InputError, bad_file

CHUNK = 1 << 20

_NOT_SPACE, _NEXT_RECORD = re.compile(r"\S"), re.compile(r"\n\{")
# What a byte that is not UTF-8 is read as. Only its record is set aside.
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_HALF = re.compile(r"\\u[dD][89a-fA-F]")
_decode = json.JSONDecoder().raw_decode


class Unreadable(NamedTuple):
    """Stands in for a record that is set aside."""

    cause: str


_NOT_UTF8 = Unreadable("is not UTF-8 text; save the file as UTF-8, or name its encoding with --encoding")


class NotJson(InputError):
    """Raised with the file, the place and the cause."""

    def __str__(self) -> str:
        return "{}: {}: not JSON: {}".format(*self.args)


def json_records(path: Path) -> Iterator[tuple[str, Json]]:
    """The records of a list, of JSON Lines, or of one object.

    A damaged line is Unreadable, and the next line is read. In a list nothing marks where the next
    record starts, so damage there is an error.
    """
    with open_text(path, "surrogateescape") as file:
        yield from records_in(path, file)


def records_in(path: Path, file: IO[str]) -> Iterator[tuple[str, Json]]:
    reader = _Reader(path, file)
    if reader.peek() == "[":
        yield from ((f"record {number}", reader.value()) for number in reader.items("]"))
        reader.expect("", "more follows the end of the list")
        return
    while reader.peek():
        place = f"line {reader.line}"
        try:
            record = reader.value()
        except NotJson as error:
            record = Unreadable("not JSON at {1}: {2}".format(*error.args))
            reader.skip_to_next_record()
        yield place, record


def json_members(path: Path, streamed: Container[str] = (), *, alone: bool = True) -> Iterator[tuple[str, Json]]:
    """The keys and values of the file's first object. A list under a `streamed` key comes an item at a time."""
    with open_text(path, "surrogateescape") as file:
        reader = _Reader(path, file)
        if reader.peek() != "{":
            return
        for _ in reader.items("}"):
            key = str(reader.value())
            reader.expect(":", "expected ':'")
            if key in streamed and reader.peek() == "[":
                yield from ((key, reader.value()) for _ in reader.items("]"))
            else:
                yield key, reader.value()
        if alone:
            reader.expect("", "more follows the end of the object")


def json_lists(path: Path) -> Iterator[tuple[str, Json]]:
    """Each item of each list that is a member of the file's one object, with that member's key."""
    with open_text(path, "surrogateescape") as file:
        reader = _Reader(path, file)
        if reader.peek() != "{":
            return
        for _ in reader.items("}"):
            key = str(reader.value())
            reader.expect(":", "expected ':'")
            if reader.peek() == "[":
                yield from ((key, reader.value()) for _ in reader.items("]"))
            else:
                reader.value()
        reader.expect("", "more follows the end of the object")


class _Reader:
    """Holds only the part of the text that is being parsed, so memory depends on the record and not on the file."""

    def __init__(self, path: Path, file: IO[str]) -> None:
        self.path, self.file = path, file
        self.text, self.at, self.line, self.column = "", 0, 1, 1
        # Only a byte that is not UTF-8, or an escaped half of an emoji, can make a value that is no Unicode.
        self.may_be_broken = False

    def peek(self) -> str:
        """Move to the next character that is not white space. Empty at the end of the file."""
        return self.text[self.at] if self._seek(_NOT_SPACE) else ""

    def skip_to_next_record(self) -> None:
        self._seek(_NEXT_RECORD)

    def expect(self, character: str, otherwise: str) -> None:
        if (found := self.peek()) != character:
            raise self._error(otherwise if found else "the file is cut short", self.at)
        self._move_to(self.at + len(character))

    def items(self, closing: str) -> Iterator[int]:
        """Stop before each item of the list or object that opens here, and number it. The caller reads the item."""
        self._move_to(self.at + 1)
        number = 0
        while self.peek() != closing:
            if number:
                self.expect(",", f"expected ',' or '{closing}'")
            yield (number := number + 1)
        self._move_to(self.at + 1)

    def value(self) -> Json:
        self.peek()
        while True:
            try:
                value, end = _decode(self.text, self.at)
                if self.may_be_broken and not _is_unicode(value):
                    value = _NOT_UTF8 if _STRAY_BYTE.search(self.text, self.at, end) else mended(value)
            except json.JSONDecodeError as error:
                # The longest token that can be cut and so look wrong is an escaped surrogate pair.
                in_text = error.msg.startswith("Unterminated")
                if (in_text or len(self.text) - error.pos < 16) and self._read_more():
                    continue
                ended = in_text or error.pos >= len(self.text)
                cause = "the file is cut short" if ended else error.msg.removesuffix(" at")
                raise self._error(cause, error.pos) from None
            except RecursionError:
                raise self._error("nested too deeply", self.at) from None
            except ValueError as error:
                raise self._error(str(error).partition(":")[0], self.at) from None
            # A number at the end of the text may go on in the next chunk.
            if not isinstance(value, int | float) or len(self.text) - end > 2 or not self._read_more():
                self._move_to(end)
                return value

    def _seek(self, pattern: re.Pattern[str]) -> bool:
        """Move to the last character of the next match, which is at most two long; or else to the end of the file."""
        while not (found := pattern.search(self.text, self.at)):
            self._move_to(max(self.at, len(self.text) - 1))
            if not self._read_more():
                break
        self._move_to(found.end() - 1 if found else len(self.text))
        return bool(found)

    def _move_to(self, position: int) -> None:
        self.line, self.column, self.at = *self._line_and_column(position), position

    def _line_and_column(self, position: int) -> tuple[int, int]:
        if (newline := self.text.rfind("\n", self.at, position)) < 0:
            return self.line, self.column + position - self.at
        return self.line + self.text.count("\n", self.at, position), position - newline

    def _error(self, cause: str, position: int) -> NotJson:
        return NotJson(self.path, "line {}, column {}".format(*self._line_and_column(position)), cause)

    def _read_more(self) -> bool:
        pending = len(self.text) - self.at
        if pending >= limits.RECORD_CHARACTERS:
            cause = f"a record is over the limit of {limits.RECORD_CHARACTERS >> 20} MiB"
            raise bad_file(self.path, f"line {self.line}", cause)
        if more := self.file.read(min(max(CHUNK, pending), limits.RECORD_CHARACTERS - pending)):
            self.text, self.at = self.text[self.at :] + more, 0
            self.may_be_broken = not self.text.isascii() or bool(_HALF.search(self.text))
        return bool(more)


def _is_unicode(value: Json) -> bool:
    """False if it holds a stray byte or half an emoji. Encoding it is far quicker than searching it."""
    try:
        return bool(msgspec.json.encode(value))
    except UnicodeError:
        return False
