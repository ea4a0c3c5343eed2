"""Stream the rows of a CSV or Parquet file, with each cell as it is. `tables` tidies cells, which changes a chat."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from simgap._util.files.delimited import IsHeader, delimited_rows, find_header
from simgap._util.files.text import open_bytes, open_text
from simgap._util.jsontext import Json, Record
from simgap.errors import bad_file

# A row whose cells do not line up with the header has the cause under this key.
DAMAGE = "\0damage"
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
    # A file that is no table need not be text, so only a table is refused for its encoding.
    with open_text(path, "replace") as file:
        if not (header := find_header(file, lambda cells: is_header(_titles(cells)))):
            return
    with open_text(path) as file:
        rows = delimited_rows(path, islice(file, header.line - 1, None), header)
        width = len(titles := _titles(next(rows)[1]))
        if twice := [title for at, title in enumerate(titles) if title and title in titles[:at]]:
            raise bad_file(path, f"line {header.line}", f"two columns are named {twice[0][:80]!r}. Rename one.")
        for line, cells in rows:
            if any(cells) and cells != titles and "".join(cells).strip():
                row = dict(zip(titles, cells, strict=False))
                if any(cells[width:]):
                    row[DAMAGE] = f"has {len(cells)} cells under {width} titles. Put its text in quotes."
                yield f"line {line}", row


def _titles(cells: list[str]) -> list[str]:
    titles = [cell.strip().lstrip("\ufeff") for cell in cells]
    while titles and not titles[-1]:
        titles.pop()
    return titles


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
