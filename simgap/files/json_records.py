"""Stream JSON that is too large to parse whole, and say where each part of it stands."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from simgap.errors import InputError, bad_file
from simgap.files import limits
from simgap.files.json_blocks import Irregular, json_blocks
from simgap.files.text import open_text
from simgap.jsontext import Json, mended

CHUNK = 1 << 20

_NOT_SPACE = re.compile(r"\S")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
# What a byte that is not UTF-8 is read as. It costs its record, and not the file.
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_decode = json.JSONDecoder().raw_decode


class Unreadable(NamedTuple):
    """Stands in for a record that is set aside."""

    cause: str


class NotJson(InputError):
    def __init__(self, path: Path, place: str, cause: str) -> None:
        super().__init__(f"{path}: {place}: not JSON: {cause}")
        self.path, self.place, self.cause = path, place, cause

    def __reduce__(self) -> tuple[type, tuple[Path, str, str]]:
        return NotJson, (self.path, self.place, self.cause)


def json_records(path: Path) -> Iterator[tuple[str, Json]]:
    """The records of a list, of JSON Lines, or of one object.

    A damaged line is Unreadable, and the next line is read. In a list nothing marks where the next
    record starts, so damage there is an error.
    """
    done = 0
    try:
        for block in json_blocks(path):
            for record in block.records():
                done += 1
                yield f"{block.unit} {done}", record
    except Irregular:
        yield from islice(any_records(path), done, None)


def any_records(path: Path) -> Iterator[tuple[str, Json]]:
    """As `json_records`, at a fifth of the speed. It takes all that Python's parser does, and says where damage is."""
    with open_text(path, "surrogateescape") as file:
        reader = _Reader(path, file)
        if reader.peek() == "[":
            for number, _ in enumerate(reader.items("]"), 1):
                yield f"record {number}", reader.value()
            reader.expect("", "more follows the end of the list")
            return
        while reader.peek():
            place = f"line {reader.line()}"
            try:
                record = reader.value()
            except NotJson as error:
                record = Unreadable(f"not JSON at {error.place}: {error.cause}")
                reader.skip_to_next_record()
            yield place, record


def json_members(path: Path, streamed: str, *, alone: bool = True) -> Iterator[tuple[str, Json]]:
    """The keys and values of the file's first object. The list under `streamed` comes an item at a time."""
    with open_text(path, "surrogateescape") as file:
        reader = _Reader(path, file)
        if reader.peek() != "{":
            return
        for _ in reader.items("}"):
            key = str(reader.value())
            reader.expect(":", "expected ':'")
            if key == streamed and reader.peek() == "[":
                yield from ((key, reader.value()) for _ in reader.items("]"))
            else:
                yield key, reader.value()
        if alone:
            reader.expect("", "more follows the end of the object")


class _Reader:
    """A window on the text that slides forward, so that memory follows the record and not the file."""

    def __init__(self, path: Path, file: IO[str]) -> None:
        self.path, self.file = path, file
        self.text, self.at = "", 0
        self._has_escapes = self._has_stray_bytes = False
        self._line, self._counted, self._dropped_columns = 1, 0, 0

    def peek(self) -> str:
        """Move to the next character that is not white space. Empty at the end of the file."""
        while not (found := _NOT_SPACE.search(self.text, self.at)):
            self.at = len(self.text)
            if not self._read_more():
                return ""
        self.at = found.start()
        return found.group()

    def expect(self, character: str, otherwise: str) -> None:
        if (found := self.peek()) != character:
            raise self._error(otherwise if found else "the file is cut short", self.at)
        self.at += len(character)

    def items(self, closing: str) -> Iterator[None]:
        """Stop before each item of the list or object that opens here. The caller reads the item."""
        self.at += 1
        first = True
        while self.peek() != closing:
            if not first:
                self.expect(",", f"expected ',' or '{closing}'")
            first = False
            yield
        self.at += 1

    def value(self) -> Json:
        self.peek()
        while True:
            try:
                value, end = _decode(self.text, self.at)
                if self._has_escapes and _SURROGATE.search(self.text, self.at, end):
                    value = mended(value)
            except json.JSONDecodeError as error:
                # The longest token that can be cut and so look wrong is an escaped surrogate pair.
                in_text = error.msg.startswith("Unterminated")
                if (in_text or len(self.text) - error.pos < 16) and self._read_more():
                    continue
                ended = in_text or error.pos >= len(self.text)
                raise self._error(
                    "the file is cut short" if ended else error.msg.removesuffix(" at"), error.pos
                ) from None
            except RecursionError:
                raise self._error("nested too deeply", self.at) from None
            except ValueError as error:
                raise self._error(str(error).partition(":")[0], self.at) from None
            # A number at the window's edge may go on beyond it.
            if not isinstance(value, int | float) or len(self.text) - end > 2 or not self._read_more():
                stray = self._has_stray_bytes and _STRAY_BYTE.search(self.text, self.at, end)
                self.at = end
                return Unreadable("is not UTF-8 text; save the file as UTF-8") if stray else value

    def skip_to_next_record(self) -> None:
        while (found := self.text.find("\n{", self.at)) < 0:
            self.at = max(self.at, len(self.text) - 1)
            if not self._read_more():
                self.at = len(self.text)
                return
        self.at = found + 1

    def line(self) -> int:
        self._line += self.text.count("\n", self._counted, self.at)
        self._counted = self.at
        return self._line

    def _error(self, cause: str, position: int) -> NotJson:
        line = self.line() + self.text.count("\n", self.at, position)
        return NotJson(self.path, f"line {line}, column {self._column(position) + 1}", cause)

    def _column(self, position: int) -> int:
        newline = self.text.rfind("\n", 0, position)
        return position - newline - 1 if newline >= 0 else self._dropped_columns + position

    def _read_more(self) -> bool:
        pending = len(self.text) - self.at
        if pending >= limits.RECORD_CHARACTERS:
            cause = f"a record is over the limit of {limits.RECORD_CHARACTERS >> 20} MiB"
            raise bad_file(self.path, f"line {self.line()}", cause)
        more = self.file.read(min(max(CHUNK, pending), limits.RECORD_CHARACTERS - pending))
        if more:
            self.line()
            self._dropped_columns = self._column(self.at)
            self.text, self.at, self._counted = self.text[self.at :] + more, 0, 0
            # Both are rare, and a whole window is cleared far quicker than each record is searched.
            self._has_escapes = "\\ud" in self.text or "\\uD" in self.text
            self._has_stray_bytes = not _encodes(self.text)
        return bool(more)


def _encodes(text: str) -> bool:
    try:
        text.encode("utf-32")
    except UnicodeError:
        return False
    return True
