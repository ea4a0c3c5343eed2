"""Cut a large file into blocks that are each valid JSON, so that several cores can decode it."""

import gzip
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from simgap._util.files.text import has_named_encoding, open_bytes
from simgap._util.jsontext import Json

BLOCK = 1 << 19
LONGEST_RECORD = 1 << 22

_LIST = re.compile(rb'(?:\xef\xbb\xbf)?[ \t\r\n]*\[([ \t\r\n]*\{[ \t\r\n]*"\w+")')


class Irregular(Exception):
    """This block is damaged, very long, or holds what only Python's parser reads, such as NaN. The caller reads on."""


class Stretch(NamedTuple):
    """Some bytes of a file. A process that reads them itself is spared their trip through a pipe."""

    path: Path
    start: int
    size: int

    def __bytes__(self) -> bytes:
        with open_bytes(self.path) as file:
            file.seek(self.start)
            return file.read(self.size)


class Block(NamedTuple):
    unit: Literal["record", "line"]
    # Whole lines; or a list's records without its brackets, but for the last block, which has the closing one.
    text: bytes | Stretch
    is_last: bool = False

    def records(self) -> list[Json]:
        try:
            if self.unit == "line":
                return list(map(_line, io.BytesIO(bytes(self.text))))
            records: list[Json] = msgspec.json.decode(b"".join((b"[", bytes(self.text), b"" if self.is_last else b"]")))
        except (ValueError, RecursionError):
            raise Irregular from None
        return records


def json_blocks(path: Path, for_this_machine: bool = False) -> Iterator[Block]:
    """A list is cut where its text looks like the first record's opening.

    A wrong cut is always noticed: a block that ends inside a record is not JSON.
    """
    if has_named_encoding(path):
        raise Irregular
    with open_bytes(path) as file:
        by_place = for_this_machine and not isinstance(file, gzip.GzipFile)
        listed, text = _LIST.match(file.read(1024)), b""
        unit: Literal["record", "line"] = "record" if listed else "line"
        start = file.seek(listed.start(1) if listed else 0)
        while more := file.read(BLOCK):
            text += more
            if (cut := _last_comma(text, listed[1]) if listed else text.rfind(b"\n")) >= 0:
                size = cut if listed else cut + 1
                yield Block(unit, Stretch(path.absolute(), start, size) if by_place else text[:size])
            elif len(text) > LONGEST_RECORD:
                raise Irregular
            text, start = text[cut + 1 :], start + cut + 1
        yield Block(unit, text, is_last=True)


def _last_comma(text: bytes, opening: bytes) -> int:
    if (found := text.rfind(opening)) < 0:
        return -1
    comma = text.rfind(b",", 0, found)
    return -1 if comma < 0 or text[comma + 1 : found].strip(b" ") else comma


def _line(text: bytes) -> Json:
    # A carriage return on its own starts a line too.
    if not text.startswith(b"{") or text.find(b"\r", 0, -2) >= 0:
        raise Irregular
    return msgspec.json.decode(text)
