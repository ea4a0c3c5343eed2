"""The rows of a table as people save it: CSV, TSV or XLSX, under any title rows."""

import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from simgap._util.files import limits
from simgap._util.files.data_frames import quotes_header, without_bare_na, without_na, without_row_names
from simgap._util.files.delimited import IsHeader, delimited_rows, find_header
from simgap._util.files.text import open_bytes, open_text, undecodable
from simgap._util.plain_text import tidy
from simgap.errors import InputError, bad_file

Rows = Iterable[tuple[int, list[str]]]
FromHeader = Callable[[Rows], list[tuple[int, list[str]]]]


class Sheet(NamedTuple):
    """The header and every later row that is not blank, each with its line."""

    rows: list[tuple[int, list[str]]]
    # How the file was read, where that was a guess.
    guess: str | None = None


def read_table(path: Path, is_header: IsHeader, titled: bool = True) -> Sheet | None:
    """None when no row is a header. Only a `titled` table can have other rows above that."""
    with open_bytes(path) as file:
        content = file.read(limits.TABLE_BYTES + 1)
    if len(content) > limits.TABLE_BYTES:
        raise bad_file(path, None, f"a table is over the limit of {limits.TABLE_BYTES >> 20} MiB")
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise bad_file(path, None, "is an old .xls file, or has a password. Save it as XLSX or CSV.")
    if content.startswith(b"PK\x03\x04"):
        return _workbook(path, content, partial(_from_header, is_header=is_header, titled=titled))
    return _delimited(path, is_header, titled)


def _delimited(path: Path, is_header: IsHeader, titled: bool) -> Sheet | None:
    with open_text(path, newline="") as file:
        text = file.read()
    # UTF-16 without its mark has a zero in each Latin letter, and would pass for UTF-8.
    if re.match(r"\0*(?:[^\0]\0+){2}", text):
        raise bad_file(path, None, undecodable(path))
    if not (header := find_header(io.StringIO(text, newline=""), lambda row: is_header([*map(tidy, row)]), titled)):
        return None
    body = "".join(io.StringIO(text, newline="").readlines()[header.line - 1 :])
    marked = without_bare_na(body, header.delimiter)
    # Spaces between a closing quote and the delimiter are untidy, and not damage.
    lines = io.StringIO(re.sub(rf'" +(?={re.escape(header.delimiter)}|\r|\n|\Z)', '"', marked), newline="")
    # Its cells are tidied anyway, and a space before a quote must not undo the quoting.
    header = header._replace(has_spaces=True)
    rows = without_row_names(_from_header(delimited_rows(path, lines, header), any, titled), quotes_header(body))
    return Sheet(*without_na(rows)) if marked == body else Sheet(rows)


def _from_header(rows: Rows, is_header: IsHeader, titled: bool) -> list[tuple[int, list[str]]]:
    kept: list[tuple[int, list[str]]] = []
    for line, row in rows:
        cells = list(map(tidy, row))
        if any(cells) if kept else is_header(cells):
            kept.append((line, cells))
        elif any(cells) and not titled:
            break
    return kept


def _workbook(path: Path, content: bytes, from_header: FromHeader) -> Sheet | None:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > 4 * limits.TABLE_BYTES:
                raise bad_file(path, None, f"unpacks to over the limit of {4 * limits.TABLE_BYTES >> 20} MiB")
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheets = {}
            for sheet in book.worksheets:
                # Some programs state a sheet's size wrongly, and rows past it would be dropped.
                sheet.reset_dimensions()
                rows = ((n, list(map(_text, row))) for n, row in enumerate(sheet.iter_rows(values_only=True), 1))
                if found := from_header(rows):
                    width = max(len(cells) for _, cells in found)
                    sheets[sheet.title] = [(line, cells + [""] * (width - len(cells))) for line, cells in found]
    except InputError:
        raise
    except Exception as error:
        # A damaged workbook can fail in the zip, the XML or openpyxl, each in its own way.
        raise bad_file(
            path, None, f"is not a workbook that can be read ({type(error).__name__}). Save it as CSV."
        ) from None
    if len(sheets) > 1:
        raise bad_file(path, None, f"the sheets {' and '.join(sheets)} each hold such a table. Keep one.")
    return next((Sheet(*without_na(without_row_names(rows))) for rows in sheets.values()), None)


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)
