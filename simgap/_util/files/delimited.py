"""The one reader of CSV, with commas, semicolons, tabs or bars between the cells, under any title rows."""

import csv
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from simgap._util.files import limits
from simgap.errors import bad_file

IsHeader = Callable[[list[str]], bool]

# Lines that may stand above the header.
TITLE_LINES = 100
_LONGEST_HEADER = 1 << 16


class Header(NamedTuple):
    line: int
    delimiter: str
    # As in a file that was typed. Anywhere else, a space at the start of a cell is a part of it.
    has_spaces: bool


def find_header(file: IO[str], is_header: IsHeader, titled: bool = True) -> Header | None:
    """csv.Sniffer fails under a title row and on a table of one column, so take the delimiter that gives a header."""
    for number in range(1, TITLE_LINES + 1):
        line = file.readline(_LONGEST_HEADER)
        if "\0" in line or not line.strip(" \r\n,;\t|"):
            continue
        for delimiter in ",;\t|":
            if is_header(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))):
                return Header(number, delimiter, f"{delimiter} " in line)
        if not titled:
            break
    return None


def delimited_rows(path: Path, lines: Iterable[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    """Each row with its line. `lines` begin at the header: a stray quote in a title means nothing."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_CHARACTERS))
    reader = csv.reader(lines, delimiter=header.delimiter, strict=True, skipinitialspace=header.has_spaces)
    line = header.line
    try:
        for cells in reader:
            yield line, cells
            line = header.line + reader.line_num
    except csv.Error as error:
        raise bad_file(path, f"line {line}", f"not CSV: {error}. Check its quotes.") from None
