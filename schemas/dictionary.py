"""The files that `make docs` generates from the table contracts."""

import json
from pathlib import Path

from schemas import core, explanations
from schemas.registry import MARTS
from schemas.table import Table
from simgap.marts.own_frame import STATISTICS


def published_tables() -> list[type[Table]]:
    return [*sorted(MARTS, key=lambda table: table.qualified_name()), *core.TABLES, *explanations.TABLES]


def dictionary() -> str:
    lines = ["# Data dictionary", "", "Generated from `schemas/` by `make docs`. Rates are fractions from 0 to 1."]
    for table in published_tables():
        lines += ["", f"## `{table.qualified_name()}`", "", table.description(), "", "| Column | Holds |", "|---|---|"]
        lines += [f"| `{name}` | " + text.replace("|", "\\|") + " |" for name, text in table.descriptions().items()]
    return "\n".join(lines) + "\n"


def api_columns() -> str:
    """The library cannot import these contracts, so the API has its frames' columns from a file."""
    tables = {table.qualified_name().removeprefix("marts."): table for table in MARTS}
    lines = (
        f' "{name}": {json.dumps({c: str(kind) for c, kind in tables[name].types().items()})}' for name in STATISTICS
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


GENERATED = {"docs/dictionary.md": dictionary, "simgap/marts/columns.json": api_columns}

if __name__ == "__main__":
    for path, content in GENERATED.items():
        Path(path).write_text(content(), encoding="utf-8")
