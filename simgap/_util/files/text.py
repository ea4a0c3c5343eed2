"""Opening users' files: gzip and the encoding are recognised by content, and errors name the file."""

import codecs
import gzip
import hashlib
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from types import MappingProxyType
from typing import IO, cast

import tomli

from simgap._util.files import limits
from simgap._util.jsontext import MAX_DEPTH, Json, too_deep
from simgap.errors import InputError, bad_file

_TOO_LARGE = f"is over the limit of {limits.FILE_BYTES >> 30} GiB. Split it."
_NOT_UTF8 = "is not UTF-8 text. Save it as UTF-8"
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF32_BE: "utf-32", codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16", codecs.BOM_UTF8: "utf-8-sig",
}  # fmt: skip
# The files that `--encoding` is for, each with the encoding that it gives them, if any.
_named: ContextVar[Mapping[Path, str | None]] = ContextVar("named", default=MappingProxyType({}))


class _LimitedGzip(gzip.GzipFile):
    def __init__(self, path: Path, file: IO[bytes]) -> None:
        super().__init__(fileobj=file)
        self._path, self._file = path, file

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(1 << 20), b""))
        block, unpacked = super().read(size), self.tell()
        if unpacked > limits.FILE_BYTES:
            raise bad_file(self._path, None, _TOO_LARGE)
        if unpacked > limits.FREE_BYTES and unpacked > limits.GROWTH * self._file.tell():
            cause = f"unpacks to over {limits.GROWTH} times its size, like a gzip bomb. If it is real, gunzip it first."
            raise bad_file(self._path, None, cause)
        return block

    read1 = read


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedIOBase]:
    try:
        with path.open("rb") as file:
            zipped = file.peek(2)[:2] == b"\x1f\x8b"
            if path.stat().st_size > limits.FILE_BYTES:
                raise bad_file(path, None, _TOO_LARGE)
            yield _LimitedGzip(path, file) if zipped else file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise bad_file(path, None, f"the gzip data is damaged or cut short ({error})") from None
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise bad_file(path, None, f"cannot be read: {error.strerror}") from None


@contextmanager
def encoded_in(encoding: str | None, paths: Iterable[Path]) -> Iterator[None]:
    """Within, those of these files that are not Unicode are read in this encoding. One command may bring both kinds."""
    if encoding:
        try:
            b"text".decode(encoding, "replace")
        except (LookupError, ValueError):
            raise InputError(f"--encoding {encoding}: there is no such encoding. Give one such as cp1250.") from None
    token = _named.set({path: encoding if encoding and not _is_unicode(path) else None for path in paths})
    try:
        yield
    finally:
        _named.reset(token)


def has_named_encoding(path: Path) -> bool:
    return bool(_named.get().get(path))


@contextmanager
def open_text(path: Path, errors: str = "strict", newline: str | None = None) -> Iterator[IO[str]]:
    """UTF-8, or what a byte order mark or `--encoding` says."""
    with open_bytes(path) as file:
        start = file.read(4)
        file.seek(0)
        marked = (encoding for mark, encoding in _MARKS.items() if start.startswith(mark))
        encoding = next(marked, None) or _named.get().get(path) or "utf-8"
        try:
            yield io.TextIOWrapper(cast(IO[bytes], file), encoding, errors, newline)
        except UnicodeError:
            raise bad_file(path, _first_undecodable(path, encoding), undecodable(path)) from None


def _first_undecodable(path: Path, encoding: str) -> str | None:
    with open_bytes(path) as file, suppress(UnicodeError):
        text, line = io.TextIOWrapper(cast(IO[bytes], file), encoding, "surrogateescape"), 1
        while block := text.read(1 << 20):
            if found := re.search("[\udc80-\udcff]", block):
                line += block.count("\n", 0, found.start())
                return f"line {line}"
            line += block.count("\n")
    return None


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


def undecodable(path: Path) -> str:
    if named := _named.get().get(path):
        return f"is not {named} text. Check --encoding."
    has_flag = path in _named.get()
    return f"{_NOT_UTF8}{', or name its encoding with --encoding, such as cp1252 or cp1250' if has_flag else ''}."


def _is_unicode(path: Path) -> bool:
    try:
        with open_text(path) as file:
            # Zeros are UTF-16 or UTF-32 without its mark, which passes for UTF-8.
            return not any("\0" in block for block in iter(lambda: file.read(1 << 20), ""))
    except InputError:
        return False


def first_character(path: Path) -> str:
    with open_text(path, "replace") as file:
        return file.read(4096).lstrip(" \t\r\n\0\ufeff")[:1]


def starts_like_json(path: Path) -> bool:
    return first_character(path) in ("[", "{")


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
    with open_bytes(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest(), file.tell()


def parse_toml(path: Path, text: str) -> dict[str, Json]:
    """By tomli, which limits nesting. Python's own copy of it takes gigabytes for a long dotted key."""
    try:
        if not too_deep(found := tomli.loads(text)):
            return found
    except RecursionError:
        pass
    # Not only TOMLDecodeError: a number of thousands of digits raises a plain ValueError.
    except ValueError as error:
        placed = re.fullmatch(r"(.*) \(at (.*)\)", str(error))
        cause, place = placed.groups() if placed else (str(error), None)
        raise bad_file(path, place, f"not TOML: {cause}") from None
    raise bad_file(path, None, f"is nested more than {MAX_DEPTH} deep. Flatten it.")
