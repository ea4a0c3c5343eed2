"""Stream the rows of a CSV or Parquet file, with each cell as it is. `tables` tidies cells, which changes a chat."""

import csv
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO

from simgap.errors import bad_file
from simgap.files import limits
from simgap.files.text import open_bytes, open_text
from simgap.jsontext import Json, Record

IsHeader = Callable[[list[str]], bool]

# A row whose cells do not line up with the header has the cause under this key.
DAMAGE = "\0damage"
# Lines that may stand above the header.
_TITLE_LINES = 20
_LONGEST_HEADER = 1 << 16
_PARQUET_ROWS = 10_000


def table_rows(path: Path, is_header: IsHeader) -> Iterator[tuple[str, Record]]:
    """Each row by its titles, with its place. Nothing, if no row is a header."""
    with open_bytes(path) as file:
        start = file.read(4)
    if start == b"PAR1":
        return _parquet(path, is_header)
    return iter(()) if start == b"PK\x03\x04" else _delimited(path, is_header)


def titles_of(path: Path) -> list[str]:
    """The longest row near the top, for an error to show."""
    seen: list[list[str]] = []

    def note(titles: list[str]) -> bool:
        seen.append(titles)
        return False

    next(table_rows(path, note), None)
    return max(seen, key=len, default=[])


def _delimited(path: Path, is_header: IsHeader) -> Iterator[tuple[str, Record]]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_CHARACTERS))
    # A file that is no table need not be text, so only a table is refused for its encoding.
    with open_text(path, "replace") as file:
        found = _header(file, is_header)
    if not found:
        return
    top, delimiter, titles = found
    if twice := [title for at, title in enumerate(titles) if title and title in titles[:at]]:
        raise bad_file(path, f"line {top}", f"two columns are named {twice[0][:80]!r}. Rename one.")
    with open_text(path) as file:
        reader = csv.reader(islice(file, top, None), delimiter=delimiter, strict=True, skipinitialspace=True)
        line, width = top + 1, len(titles)
        try:
            for cells in reader:
                if any(cells) and cells != titles and "".join(cells).strip():
                    row = dict(zip(titles, cells, strict=False))
                    if any(cells[width:]):
                        row[DAMAGE] = f"has {len(cells)} cells under {width} titles. Put its text in quotes."
                    yield f"line {line}", row
                line = top + reader.line_num + 1
        except csv.Error as error:
            raise bad_file(path, f"line {line}", f"not CSV: {error}. Check its quotes.") from None


def _header(file: IO[str], is_header: IsHeader) -> tuple[int, str, list[str]] | None:
    for number in range(1, _TITLE_LINES + 1):
        line = file.readline(_LONGEST_HEADER)
        for delimiter in ",;\t|" if line.strip() and "\0" not in line else "":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            titles = [cell.strip().lstrip("\ufeff") for cell in cells]
            while titles and not titles[-1]:
                titles.pop()
            if is_header(titles):
                return number, delimiter, titles
    return None


def _parquet(path: Path, is_header: IsHeader) -> Iterator[tuple[str, Record]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with open_bytes(path) as file:
        try:
            table = pq.ParquetFile(file)
            if not is_header(table.schema_arrow.names):
                return
            batches = map(_as_json, table.iter_batches(_PARQUET_ROWS))
            yield from ((f"row {number}", row) for number, row in enumerate(chain.from_iterable(batches), 1))
        except (pa.ArrowException, OSError) as error:
            raise bad_file(path, None, f"is not a Parquet file that can be read: {str(error)[:200]}") from None


def _as_json(batch: Json) -> list[Record]:
    """With times and decimals as text, as a CSV file has them."""
    import pyarrow as pa

    def plain(column: Json) -> Json:
        kinds = pa.types.is_temporal, pa.types.is_decimal, pa.types.is_binary, pa.types.is_large_binary
        return column.cast(pa.string()) if any(is_kind(column.type) for is_kind in kinds) else column

    return list(pa.RecordBatch.from_arrays(list(map(plain, batch.columns)), batch.schema.names).to_pylist())
