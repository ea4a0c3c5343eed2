"""`sql`."""

import csv
import json
import math
import sys
from collections.abc import Iterator
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Any

import typer

from flows.cli.options import WorkspaceOption, workspace_of
from flows.cli.terminal import say, table
from simgap._util.jsontext import as_json_text
from simgap._util.plain_text import as_text, safe
from simgap.errors import InputError

TABLES = """
    SELECT table_schema || '.' || t.table_name AS "table", estimated_size AS "rows", table_comment AS holds
    FROM information_schema.tables t LEFT JOIN duckdb_tables() stored ON stored.table_name = t.table_name
        -- The rows of a view are in the table of its name in `storage`.
        AND schema_name = if(table_type = 'VIEW', 'storage', table_schema)
    WHERE table_schema <> 'storage' ORDER BY table_schema DESC, t.table_name
"""


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def sql(
    context: typer.Context,
    query: Annotated[
        str, typer.Argument(help="DuckDB SQL. Without it, the tables are listed.", show_default=False)
    ] = TABLES,
    output: Annotated[Format, typer.Option("--format", help="json is a list of objects.")] = Format.table,
    workspace: WorkspaceOption = None,
) -> None:
    """Query the results with SQL, read-only."""
    import duckdb

    from simgap.warehouse.connection import connect

    with connect(workspace_of(context, workspace).warehouse, any_schema=True) as db:
        try:
            result = db.sql(query)
            if result is None:
                raise InputError("that is not a query: it returns no rows")
            names, rows = list(_distinct(result.columns)), [list(map(_plain, row)) for row in result.fetchall()]
        except duckdb.Error as error:
            raise InputError(f"{error}\n`simgap sql` alone lists the tables; DESCRIBE gives one's columns.") from None
    if output is Format.json:
        print(json.dumps([dict(zip(names, row, strict=True)) for row in rows]))
    elif output is Format.csv:
        cell = _shown_csv_cell if sys.stdout.isatty() else _csv_cell
        csv.writer(sys.stdout, lineterminator="\n").writerows(map(cell, row) for row in (names, *rows))
    else:
        table(names, [list(map(_table_cell, row)) for row in rows])
        if not rows:
            say("No rows.")
        elif query == TABLES:
            say('\nNext: `simgap sql "FROM marts.success"` shows a table, and DESCRIBE in place of FROM its columns.')


def _distinct(names: list[str]) -> Iterator[str]:
    """A join can give two columns one name, and an object would keep only the last."""
    taken: set[str] = set()
    for name in names:
        while name in taken:
            name += "_1"
        taken.add(name)
        yield name


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    return str(value)


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return "" if value is None else as_json_text(value) if isinstance(value, (list, dict)) else str(value)


def _table_cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if value == 0 or abs(value) >= 1e-3 else f"{value:.2e}"
    return _text(value)


def _csv_cell(value: Any) -> str:
    return as_text(value) if isinstance(value, str) else _text(value)


def _shown_csv_cell(value: Any) -> str:
    return safe(_csv_cell(value))
