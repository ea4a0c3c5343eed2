"""Reading an analyst's Great Expectations suites. They are data: no code runs from them, and their SQL only reads."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb
import msgspec
from great_expectations import ExpectationSuite
from great_expectations.exceptions import GreatExpectationsError
from great_expectations.expectations.expectation import Expectation
from great_expectations.expectations.metadata_types import FailureSeverity
from great_expectations.expectations.registry import get_expectation_impl

from simgap._util.files.text import read_json
from simgap.errors import bad_file
from simgap.warehouse.checkpoint import columns_of
from simgap.warehouse.connection import OFFLINE, sealed
from simgap.warehouse.table import Table
from simgap.warehouse.writing import Writer

# GX runs these only on a database of its own, and a JSON schema can name an address for it to fetch.
_UNSUPPORTED = re.compile("like_pattern|other_table|query_results|unexpected_rows|json_schema")


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    type: str
    kwargs: dict[str, Any] = {}
    severity: FailureSeverity = FailureSeverity.CRITICAL
    description: str | None = None
    # GX writes these too, and they change no result.
    id: Any = None
    meta: Any = None
    notes: Any = None
    rendered_content: Any = None


class _Meta(msgspec.Struct):
    table: str | None = None
    query: str | None = None


class _File(msgspec.Struct):
    name: str
    expectations: list[_Entry]
    meta: _Meta


def load_suites(
    folder: Path, built_in: list[ExpectationSuite], tables: Sequence[type[Table]]
) -> list[ExpectationSuite]:
    """`built_in`, then the folder's suites. Each query is tried on empty `tables`, so that it fails before any work."""
    suites = list(built_in)
    if paths := sorted(folder.glob("[!.]*.json")):
        with duckdb.connect(config=OFFLINE) as db:
            writer = Writer(db)
            for table in tables:
                writer.append(table, table.from_rows([]))
            sealed(db)
            for path in paths:
                suites.append(_suite(path, db, [table.qualified_name() for table in tables], suites))
    return suites


def _suite(
    path: Path, db: duckdb.DuckDBPyConnection, tables: list[str], others: list[ExpectationSuite]
) -> ExpectationSuite:
    place = None
    try:
        file = msgspec.convert(read_json(path), _File)
        place = "name"
        if not file.name or file.name in (other.name for other in others):
            raise ValueError(f"give the suite a name that no other has, and not {file.name!r}")
        place = "meta"
        query = _query(file.meta, db, tables)
        columns, expectations = db.sql(query).columns, []
        for at, entry in enumerate(file.expectations):
            place = f"expectations[{at}]"
            expectations.append(_expectation(entry, columns))
    except (ValueError, TypeError, msgspec.ValidationError, duckdb.Error, GreatExpectationsError) as error:
        raise bad_file(path, place, " ".join(str(error).split())) from None
    return ExpectationSuite(file.name, expectations, meta={"file": path.name, "table": file.meta.table, "query": query})


def _query(meta: _Meta, db: duckdb.DuckDBPyConnection, tables: list[str]) -> str:
    if (meta.table is None) == (meta.query is None):
        raise ValueError("give either `table` or `query`")
    if meta.query is None:
        if meta.table not in tables:
            raise ValueError(f"there is no table {meta.table} to check. There are: {', '.join(sorted(tables))}")
        return f"FROM {meta.table}"
    if [statement.type for statement in db.extract_statements(meta.query)] != [duckdb.StatementType.SELECT]:
        raise ValueError("`query` must be one SELECT")
    return meta.query


def _expectation(entry: _Entry, columns: list[str]) -> Expectation:
    if _UNSUPPORTED.search(entry.type):
        raise ValueError(f"{entry.type} cannot be run here. Put its condition in the suite's `query`")
    # pandas would evaluate one as Python.
    if entry.kwargs.get("row_condition") is not None:
        raise ValueError("`row_condition` cannot be run here. Put it in the suite's `query`, as a WHERE")
    made = get_expectation_impl(entry.type)(**entry.kwargs, severity=entry.severity, description=entry.description)
    if made.suite_parameter_options:
        raise ValueError("give a value in place of $PARAMETER")
    if missing := [name for name in columns_of(entry.kwargs) if name not in columns]:
        raise ValueError(f"there is no column {missing[0]}. There are: {', '.join(columns)}")
    return made
