"""Participant tables: one row a person, an id, and any attributes."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from simgap.errors import bad_file
from simgap.formats.text import read_text

Attributes = dict[str, str]

ID = "participant_id"
# Not an attribute of the person: it marks a made-up row.
SYNTHETIC = "synthetic"
AGE_BANDS = ((18, 34, "18–34"), (35, 54, "35–54"), (55, 120, "55+"))

_ALIASES = {"country_of_residence": "country"}
_NO_ANSWER = {"", "n/a", "null", "consent_revoked", "data_expired", "prefer not to say"}


def read_participants(path: Path) -> dict[str, Attributes]:
    rows = _rows(path)
    line, header = next(rows)
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise bad_file(path, f"line {line}", f"the column {twice[0]} appears twice")
    people: dict[str, Attributes] = {}
    lines: dict[str, int] = {}
    for line, cells in rows:
        if len(cells) < len(header) - header.count("") or any(cells[len(header) :]):
            cause = f"has {len(cells)} cells, but the header has {len(header)}"
            raise bad_file(path, f"line {line}", cause)
        row = {name: cell for name, cell in zip(header, cells, strict=False) if name}
        if not (person := row.pop(ID, "")):
            raise bad_file(path, f"line {line}", f"{ID} is empty")
        attributes = {name: value for name, value in row.items() if value.casefold() not in _NO_ANSWER}
        if "age" in attributes:
            try:
                attributes["age"] = age_band(attributes["age"])
            except ValueError as error:
                raise bad_file(path, f"line {line}", str(error)) from None
        if people.setdefault(person, attributes) != attributes:
            cause = f"{person} is also on line {lines[person]}, with other values. Keep one row."
            raise bad_file(path, f"line {line}", cause)
        lines.setdefault(person, line)
    if not people:
        raise bad_file(path, None, "has a header but no participants")
    return people


def age_band(value: str) -> str:
    """The band that an age, or a range of ages, falls in. A range that crosses bands stays as it is."""
    found = re.fullmatch(r"(\d{1,3})(?:[.,]\d+)?\s*(?:(\+)|(?:-|–|—|to)\s*(\d{1,3}))?", value)
    if not found:
        raise ValueError(f"age {value!r} is neither a number nor a band such as 18-34 or 55+")
    low = int(found[1])
    high = AGE_BANDS[-1][1] if found[2] else int(found[3] or low)
    if not AGE_BANDS[0][0] <= low <= high <= AGE_BANDS[-1][1]:
        raise ValueError(f"age {value!r} is outside 18 to 120. Leave it empty if it is unknown.")
    bands = (name for start, end, name in AGE_BANDS if start <= low and high <= end)
    return next(bands, f"{low}+" if found[2] else f"{low}–{high}")


def one_spelling(people: dict[str, Attributes]) -> dict[str, Attributes]:
    """`kenya` and `Kenya` are one group, under the commonest spelling."""
    spellings: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for attributes in people.values():
        for name, value in attributes.items():
            spellings[name, value.casefold()][value] += 1
    chosen = {key: min(counts, key=lambda text: (-counts[text], text)) for key, counts in spellings.items()}
    return {
        person: {name: chosen[name, value.casefold()] for name, value in attributes.items()}
        for person, attributes in people.items()
    }


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The header and every row after it that is not blank. The delimiter is the one that yields the id."""
    text = read_text(path)
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
        header = None
        try:
            for row in reader:
                cells = [" ".join(cell.split()) for cell in row]
                if header is not None and any(cells):
                    yield reader.line_num, cells
                elif header is None and ID in (names := [_column(cell) for cell in cells]):
                    header = names
                    yield reader.line_num, header
        except csv.Error as error:
            if header is not None:
                raise bad_file(path, f"line {reader.line_num}", f"not CSV: {error}") from None
        if header is not None:
            return
    raise bad_file(path, "line 1", f"no {ID} column. The table needs a header row that has one.")


def _column(name: str) -> str:
    name = re.sub(r"[\s-]+", "_", name.lower())
    return _ALIASES.get(name, name)
