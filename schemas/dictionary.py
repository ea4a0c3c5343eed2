"""The data dictionary, from the table contracts. `make docs` writes it to docs/dictionary.md."""

from importlib import import_module
from pkgutil import iter_modules

from schemas import core, marts
from schemas.table import Table


def published_tables() -> list[type[Table]]:
    modules = [import_module(f"{marts.__name__}.{found.name}") for found in iter_modules(marts.__path__)]
    declared = {
        kind for m in modules for kind in vars(m).values() if isinstance(kind, type) and issubclass(kind, Table)
    }
    answers = [table for table in declared if table.qualified_name().startswith("marts.")]
    return [*sorted(answers, key=lambda table: table.qualified_name()), *core.TABLES]


def dictionary() -> str:
    lines = ["# Data dictionary", "", "Generated from `schemas/` by `make docs`. Rates are fractions from 0 to 1."]
    for table in published_tables():
        lines += ["", f"## `{table.qualified_name()}`", "", table.description(), "", "| Column | Holds |", "|---|---|"]
        lines += [f"| `{name}` | " + text.replace("|", "\\|") + " |" for name, text in table.descriptions().items()]
    return "\n".join(lines)


if __name__ == "__main__":
    print(dictionary())
