"""Cut a large file of JSON records into blocks without parsing it, so that several cores can read it."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from simgap.errors import InputError
from simgap.files.json_records import Unreadable, records_in
from simgap.files.text import has_named_encoding, open_bytes
from simgap.jsontext import Json

BLOCK = 1 << 19
LONGEST_RECORD = 1 << 22

_LIST = re.compile(rb'(?:\xef\xbb\xbf)?[ \t\r\n]*\[([ \t\r\n]*\{[ \t\r\n]*"\w+")')


class Irregular(Exception):
    """This block is damaged, or was not cut between two records. Earlier ones stand, and one core reads the rest."""


class Block(NamedTuple):
    unit: Literal["record", "line"]
    text: bytes

    def records(self) -> list[Json]:
        try:
            text = io.StringIO(self.text.decode(), newline=None)
            places, records = zip(*records_in(Path(), text), strict=True) if self.text else ((), ())
        except (InputError, ValueError):
            raise Irregular from None
        # A record that spans lines may have been cut.
        lines = len(self.text.splitlines()) if self.unit == "line" else len(records)
        is_regular = places == tuple(f"{self.unit} {number}" for number in range(1, lines + 1))
        if not is_regular or any(isinstance(record, Unreadable) for record in records):
            raise Irregular
        return list(records)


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
