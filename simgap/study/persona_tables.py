"""A simulator's table of personas: a row each, with any columns, and perhaps a `weight`."""

from pathlib import Path

from simgap.errors import bad_file
from simgap.files.tables import read_table
from simgap.study.settings import WEIGHT, Persona, checked_personas


def read_personas(path: Path) -> list[Persona]:
    # Under the wrong delimiter every row is one cell, so a header of one cell is the last resort.
    sheet = read_table(path, lambda cells: sum(map(bool, cells)) > 1, titled=False)
    sheet = sheet or read_table(path, any)
    if sheet is None or len(sheet.rows) < 2:
        raise bad_file(path, None, "holds no personas. It needs a header, and a row for each.")
    (top, header), *rows = sheet.rows
    names = [WEIGHT if name.lower() == WEIGHT else name for name in header]
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise bad_file(path, f"line {top}", f"the column {twice[0]} is there twice")
    personas = []
    for line, cells in rows:
        if any(cell for at, cell in enumerate(cells) if not (at < len(names) and names[at])):
            raise bad_file(path, f"line {line}", "a cell has no column. Put quotes around text that holds a comma.")
        persona: Persona = {name: cell for name, cell in zip(names, cells, strict=False) if cell}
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
