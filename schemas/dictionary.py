"""The data dictionary, from the table contracts. `make docs` writes it to docs/dictionary.md."""

from schemas import core, explanations
from schemas.registry import MARTS
from schemas.table import Table


def published_tables() -> list[type[Table]]:
    return [*sorted(MARTS, key=lambda table: table.qualified_name()), *core.TABLES, *explanations.TABLES]


def dictionary() -> str:
    lines = ["# Data dictionary", "", "Generated from `schemas/` by `make docs`. Rates are fractions from 0 to 1."]
    for table in published_tables():
        lines += ["", f"## `{table.qualified_name()}`", "", table.description(), "", "| Column | Holds |", "|---|---|"]
        lines += [f"| `{name}` | " + text.replace("|", "\\|") + " |" for name, text in table.descriptions().items()]
    return "\n".join(lines)


if __name__ == "__main__":
    print(dictionary())
