"""Stream the records of a JSON list, of JSON Lines, or of one JSON object, each with its place."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from simgap.errors import InputError, bad_file
from simgap.formats.text import open_text
from simgap.jsontext import Json, mended

CHUNK = 1 << 20
MAX_RECORD_CHARACTERS = 64 << 20

_NOT_SPACE = re.compile(r"\S")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_decode = json.JSONDecoder().raw_decode


def json_records(path: Path) -> Iterator[tuple[str, Json]]:
    with open_text(path) as file:
        reader = _Reader(path, file)
        if reader.peek() != "[":
            while reader.peek():
                yield f"line {reader.line()}", reader.value()
            return
        reader.at += 1
        number = 0
        while reader.peek() != "]":
            if number:
                if reader.peek() != ",":
                    raise reader.error("expected ',' or ']'" if reader.peek() else "the file is cut short")
                reader.at += 1
            number += 1
            yield f"record {number}", reader.value()
        reader.at += 1
        if reader.peek():
            raise reader.error("more follows the end of the list")


class _Reader:
    """A window on the text that slides forward, so that memory follows the record and not the file."""

    def __init__(self, path: Path, file: IO[str]) -> None:
        self.path, self.file = path, file
        self.text, self.at = "", 0
        self._line, self._counted, self._dropped_columns = 1, 0, 0

    def peek(self) -> str:
        """Move to the next character that is not white space. Empty at the end of the file."""
        while not (found := _NOT_SPACE.search(self.text, self.at)):
            self.at = len(self.text)
            if not self._read_more():
                return ""
        self.at = found.start()
        return found.group()

    def value(self) -> Json:
        self.peek()
        while True:
            try:
                value, end = _decode(self.text, self.at)
                if _SURROGATE.search(self.text, self.at, end):
                    value = mended(value)
            except json.JSONDecodeError as error:
                offset = error.pos - self.at
                # The longest token that can be cut and so look wrong is an escaped surrogate pair.
                cut = error.msg.startswith("Unterminated") or len(self.text) - error.pos < 16
                if cut and self._read_more():
                    continue
                self.at += offset
                ended = error.msg.startswith("Unterminated") or self.at >= len(self.text)
                raise self.error("the file is cut short" if ended else error.msg) from None
            except RecursionError:
                raise self.error("nested too deeply") from None
            except UnicodeError:
                raise
            except ValueError as error:
                raise self.error(str(error).partition(":")[0]) from None
            self.at = end
            return value

    def line(self) -> int:
        self._line += self.text.count("\n", self._counted, self.at)
        self._counted = self.at
        return self._line

    def error(self, cause: str) -> InputError:
        return bad_file(self.path, f"line {self.line()}, column {self._column() + 1}", f"not JSON: {cause}")

    def _column(self) -> int:
        newline = self.text.rfind("\n", 0, self.at)
        return self.at - newline - 1 if newline >= 0 else self._dropped_columns + self.at

    def _read_more(self) -> bool:
        pending = len(self.text) - self.at
        if pending > MAX_RECORD_CHARACTERS:
            limit = MAX_RECORD_CHARACTERS >> 20
            raise bad_file(self.path, f"line {self.line()}", f"a record is over the limit of {limit} MiB")
        more = self.file.read(max(CHUNK, pending))
        if more:
            self.line()
            self._dropped_columns = self._column()
            self.text, self.at, self._counted = self.text[self.at :] + more, 0, 0
        return bool(more)
