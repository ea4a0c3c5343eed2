"""Opening users' files: gzip and encodings are told by content, and errors name the file."""

import codecs
import gzip
import hashlib
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from simgap.errors import bad_file
from simgap.jsontext import Json


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            zipped = file.peek(2)[:2] == b"\x1f\x8b"
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if zipped else file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise bad_file(path, None, f"the gzip data is damaged or cut short ({error})") from None
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise bad_file(path, None, f"cannot be read: {error.strerror}") from None


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    with open_bytes(path) as file:
        wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        file.seek(0)
        try:
            yield io.TextIOWrapper(file, "utf-16" if wide else "utf-8-sig")
        except UnicodeError:
            file.seek(0)
            place = None if wide else _first_line_not_utf8(file)
            raise bad_file(path, place, "is not UTF-8 text. Save it as UTF-8.") from None


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


def read_json(path: Path) -> Json:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise bad_file(path, f"line {error.lineno}, column {error.colno}", f"not JSON: {error.msg}") from None


def checksum(path: Path) -> str:
    """Of the content, so that a file is the same file gzipped."""
    digest = hashlib.sha256()
    with open_bytes(path) as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _first_line_not_utf8(file: IO[bytes]) -> str | None:
    for number, line in enumerate(file, 1):
        try:
            line.decode()
        except UnicodeDecodeError:
            return f"line {number}"
    return None
