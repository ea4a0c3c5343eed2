"""A simulator's table of personas: a row each, with any columns, and perhaps a `weight`."""

import re
from pathlib import Path

from simgap._util.files.tables import Sheet, read_table
from simgap.episode.participants import BLANKS
from simgap.errors import bad_file
from simgap.study.settings import WEIGHT, Persona, checked_personas


def read_personas(path: Path) -> list[Persona]:
    # Under the wrong delimiter every row is one cell, so a header of one cell is the last resort.
    sheet = read_table(path, lambda cells: sum(map(bool, cells)) > 1, titled=False)
    sheet = sheet or read_table(path, any)
    if sheet is None or len(sheet.rows) < 2:
        raise bad_file(path, None, "holds no personas. It needs a header, and a row for each.")
    (top, header), *rows = sheet.rows
    if sum(map(bool, header)) == 1 and _is_title(path, sheet):
        raise bad_file(path, f"line {top}", "looks like a title or a comment. The header must be the first row.")
    names = [WEIGHT if name.lower() == WEIGHT else name for name in header]
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise bad_file(path, f"line {top}", f"the column {twice[0]} is there twice")
    personas = []
    for line, cells in rows:
        if cells == header:
            continue
        if cause := _not_a_persona(names, cells):
            raise bad_file(path, f"line {line}", cause)
        if any(cell for at, cell in enumerate(cells) if not (at < len(names) and names[at])):
            raise bad_file(path, f"line {line}", "a cell has no column. Put quotes around text that holds a comma.")
        persona: Persona = {
            name: _value(cell) for name, cell in zip(names, cells, strict=False) if cell.lower() not in BLANKS
        }
        try:
            persona |= {WEIGHT: float(persona.get(WEIGHT, ""))} if WEIGHT in names else {}
            checked_personas([persona, {}])
        except ValueError:
            raise bad_file(path, f"line {line}", f"{WEIGHT} must be a number, 0 or more, such as 2 or 0.5") from None
        personas.append(persona)
    try:
        return checked_personas(personas)
    except ValueError as error:
        raise bad_file(path, None, str(error)) from None


def _is_title(path: Path, sheet: Sheet) -> bool:
    """Any text can be a header of one column, and all below it would become personas."""
    (top, (title, *_)), (line, _), *_ = sheet.rows
    if title.startswith(("#", "```", "sep=")) or (
        line > top + 1 and len(sheet.rows) > 2 and sheet.rows[2][0] == line + 1
    ):
        return True
    # Personas in prose have commas too, but their first would make a poor header.
    below = read_table(path, lambda cells: len(cells) > 1 and all(re.fullmatch(r"\w+", cell) for cell in cells))
    return bool(below and len(below.rows) > 1 and len({len(cells) for _, cells in below.rows}) == 1)


def _not_a_persona(names: list[str], cells: list[str]) -> str | None:
    if next(filter(None, cells)).lower().rstrip(":") in ("total", "totals", "grand total"):
        return "is a row of totals, and not a persona. Remove it."
    if all(cell.lower() in BLANKS for cell in cells):
        return "has no value in any column. Remove it."
    if len(cells) == 1 and sum(map(bool, names)) > 1:
        return f"has one cell, but the header has {len(names)}. Remove it if it is a note."
    return None


def _value(cell: str) -> str:
    """pandas writes whole numbers with a point once a column has a gap."""
    return cell.removesuffix(".0") if re.fullmatch(r"\d+\.0", cell) else cell
