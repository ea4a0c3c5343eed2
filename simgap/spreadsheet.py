"""Text on its way into a spreadsheet."""

import re

FORMULA_START = r"^\s*[=+\-@]|^[\t\r]"


def as_text(cell: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if re.search(FORMULA_START, cell) else cell
