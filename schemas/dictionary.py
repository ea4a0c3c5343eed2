"""The data dictionary, which `make docs` generates from the table contracts."""

from pathlib import Path

from schemas import core
from simgap.warehouse.marts.registry import MARTS
from simgap.warehouse.table import Table


def published_tables() -> list[type[Table]]:
    return [*sorted(MARTS.values(), key=lambda table: table.qualified_name()), *core.TABLES]


def dictionary() -> str:
    lines = [
        "# Data dictionary",
        "",
        "Generated from the table contracts by `make docs`. Rates are fractions from 0 to 1.",
    ]
    for table in published_tables():
        lines += ["", f"## `{table.qualified_name()}`", "", table.description(), "", "| Column | Holds |", "|---|---|"]
        lines += [f"| `{name}` | " + text.replace("|", "\\|") + " |" for name, text in table.descriptions().items()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path("docs/dictionary.md").write_text(dictionary(), encoding="utf-8")
