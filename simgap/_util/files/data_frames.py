"""What R and pandas add to a table that they save: a column of row names, and `NA` for a missing value."""

import re

Lines = list[tuple[int, list[str]]]

NA = "NA"
# As read.csv, readr and pandas name the row names when a table is read and saved again.
_ROW_NAMES = re.compile(r"X(\.\d+)?|\.\.\.1|Unnamed: 0(\.\d+)?")
_PLACES = re.compile(r"country|nationality|region|continent", re.IGNORECASE)


def quotes_header(text: str) -> bool:
    return text.lstrip("\r\n\ufeff").startswith('"')


def without_bare_na(text: str, delimiter: str) -> str:
    """R quotes all text, the header's too. An `NA` that it leaves bare is missing, and a quoted one is an answer."""
    if not quotes_header(text):
        return text
    edge = rf"[^{re.escape(delimiter)}\r\n]"
    return re.sub(rf'("[^"]*")|(?<!{edge}){NA}(?!{edge})', lambda found: found[1] or "", text)


def without_na(lines: Lines) -> tuple[Lines, str | None]:
    """Where quotes do not tell, `NA` is missing, except among codes for places. Also returns a note on such a guess."""
    (_, header), *rows = lines
    kept = []
    for at, title in enumerate(header):
        values = {cells[at] for _, cells in rows if at < len(cells)} - {"", title}
        is_codes = len(values) > 1 and all(re.fullmatch(r"[A-Z]{2}", value) for value in values)
        kept += [at] if NA in values and is_codes and _PLACES.search(title) else []
    rows = [(n, ["" if cell == NA and at not in kept else cell for at, cell in enumerate(cells)]) for n, cells in rows]
    note = (
        f"NA in {header[kept[0]]} is taken for a place's code; empty the cell where it means missing" if kept else None
    )
    return [lines[0], *(row for row in rows if any(row[1]))], note


def without_row_names(lines: Lines, is_quoted: bool = False) -> Lines:
    (top, header), *rows = lines
    first = [cells[0] for _, cells in rows]
    if not rows or len(set(first)) < len(first):
        return lines
    is_numbered = all(name.isdigit() for name in first)
    # write.table gives their column no title at all. Only R's quotes tell that from a title that was forgotten.
    is_untitled = all(len(cells) == len(header) + 1 for _, cells in rows) and any(cells[-1] for _, cells in rows)
    if is_untitled and is_quoted and is_numbered:
        return [lines[0], *((line, cells[1:]) for line, cells in rows)]
    if len(header) > 1 and is_numbered and (not header[0] or _ROW_NAMES.fullmatch(header[0])):
        return without_row_names([(top, header[1:]), *((line, cells[1:]) for line, cells in rows if any(cells[1:]))])
    return lines
