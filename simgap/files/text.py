"""Opening users' files: gzip and encodings are told by content, and errors name the file."""

import codecs
import gzip
import hashlib
import io
import json
import re
import tomllib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from simgap.errors import bad_file
from simgap.files import limits
from simgap.jsontext import Json

_TOO_LARGE = f"is over the limit of {limits.FILE_BYTES >> 30} GiB. Split it."


class _Unzipped(gzip.GzipFile):
    def __init__(self, path: Path, file: IO[bytes]) -> None:
        super().__init__(fileobj=file)
        self._path, self._file = path, file

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(1 << 20), b""))
        return self._within_limits(super().read(size))

    def read1(self, size: int = -1) -> bytes:
        return self._within_limits(super().read1(size))

    def _within_limits(self, block: bytes) -> bytes:
        unpacked = self.tell()
        if unpacked > limits.FILE_BYTES:
            raise bad_file(self._path, None, _TOO_LARGE)
        if unpacked > limits.FREE_BYTES and unpacked > limits.GROWTH * self._file.tell():
            cause = f"unpacks to over {limits.GROWTH} times its size, like a gzip bomb. If it is real, gunzip it first."
            raise bad_file(self._path, None, cause)
        return block


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            zipped = file.peek(2)[:2] == b"\x1f\x8b"
            if path.stat().st_size > limits.FILE_BYTES:
                raise bad_file(path, None, _TOO_LARGE)
            yield cast(IO[bytes], _Unzipped(path, file)) if zipped else file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise bad_file(path, None, f"the gzip data is damaged or cut short ({error})") from None
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise bad_file(path, None, f"cannot be read: {error.strerror}") from None


@contextmanager
def open_text(path: Path, errors: str = "strict") -> Iterator[IO[str]]:
    with open_bytes(path) as file:
        wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        file.seek(0)
        try:
            yield io.TextIOWrapper(file, "utf-16" if wide else "utf-8-sig", errors)
        except UnicodeError:
            file.seek(0)
            place = None if wide else _first_line_not_utf8(file)
            raise bad_file(path, place, "is not UTF-8 text. Save it as UTF-8.") from None


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


def starts_like_json(path: Path) -> bool:
    with open_bytes(path) as file:
        return file.read(4096).lstrip(b" \t\r\n\0\xef\xbb\xbf\xff\xfe").startswith((b"[", b"{"))


def read_json(path: Path) -> Json:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise bad_file(path, f"line {error.lineno}, column {error.colno}", f"not JSON: {error.msg}") from None
    except (RecursionError, ValueError) as error:
        raise bad_file(path, None, f"not JSON that can be read: {error}") from None


def checksum(path: Path) -> str:
    return checksum_and_size(path)[0]


def checksum_and_size(path: Path) -> tuple[str, int]:
    """Of the content, so that a file is the same file gzipped."""
    digest = hashlib.sha256()
    with open_bytes(path) as file:
        while block := file.read(1 << 20):
            digest.update(block)
        return digest.hexdigest(), file.tell()


def _first_line_not_utf8(file: IO[bytes]) -> str | None:
    for number, line in enumerate(file, 1):
        try:
            line.decode()
        except UnicodeDecodeError:
            return f"line {number}"
    return None


def parse_toml(path: Path, text: str) -> dict[str, Json]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        found = re.fullmatch(r"(.*) \(at (.*)\)", str(error))
        cause, place = found.groups() if found else (str(error), None)
        raise bad_file(path, place, f"not TOML: {cause}") from None
