"""Cut a large file into blocks that are each valid JSON, so that several cores can decode it."""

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


class Block(NamedTuple):
    unit: Literal["record", "line"]
    text: bytes

    def records(self) -> list[Json]:
        try:
            return msgspec.json.decode(self.text) if self.unit == "record" else list(map(_line, io.BytesIO(self.text)))
        except (ValueError, RecursionError):
            raise Irregular from None


def json_blocks(path: Path) -> Iterator[Block]:
    """A list is cut where its text looks like the first record's opening.

    A wrong cut is always noticed: a block that ends inside a record is not JSON.
    """
    if has_named_encoding(path):
        raise Irregular
    with open_bytes(path) as file:
        listed, text = _LIST.match(file.read(1024)), b""
        file.seek(listed.start(1) if listed else 0)
        while more := file.read(BLOCK):
            text += more
            if listed and (cut := _last_comma(text, listed[1])) >= 0:
                yield Block("record", b"".join((b"[", memoryview(text)[:cut], b"]")))
            elif not listed and (cut := text.rfind(b"\n")) >= 0:
                yield Block("line", text[: cut + 1])
            elif len(text) > LONGEST_RECORD:
                raise Irregular
            text = text[cut + 1 :]
        yield Block("record", b"[" + text) if listed else Block("line", text)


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
