"""Reading a published warehouse."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb

from simgap._util.duckdb_paths import to_attach
from simgap.errors import InputError, SimgapError

# Raise it when a table or column that simgap reads is added, or changes its meaning.
SCHEMA_VERSION = 5
# Left on, DuckDB would download any extension that a query mentions.
OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False}
# For a build. Left alone, DuckDB would keep every transcript in memory; past this, it uses the disk.
FRUGAL: dict[str, Any] = {"memory_limit": "256MB", "threads": 2}
# For reading people's text. Nothing is spilled to disk, where an erasure would not find it.
NO_SPILL: dict[str, Any] = {"temp_directory": "", "threads": 2}
# DuckDB 1.x clients cannot open a file in the default format of 2.0. From 1.1.0 on, they can open this one.
STORAGE = "v1.0.0"
# A query for the name and comment of every table and view that is meant to be queried.
PUBLISHED = """
    SELECT table_schema || '.' || table_name AS name, table_comment AS comment FROM information_schema.tables
    WHERE table_schema <> 'storage'
"""


def connect(
    path: Path, settings: dict[str, Any] | None = None, *, any_schema: bool = False
) -> duckdb.DuckDBPyConnection:
    """Read-only, and always the newest file: `duckdb.connect(path)` would reuse one already open.

    The code knows only today's tables. `any_schema` is for the user's own queries, and for what every version has.
    """
    if not path.exists():
        raise InputError(f"there is no {path} yet. Run `simgap ingest` or `simgap run`, or give --workspace.")
    db = duckdb.connect(config=OFFLINE | (settings or {}))
    try:
        with to_attach(path) as name:
            db.execute(f"ATTACH {quoted(name)} AS warehouse (READ_ONLY); USE warehouse")
    except duckdb.Error as error:
        way_out = "Close any program that has it open for writing, or make a new one with `simgap build`."
        raise SimgapError(f"{path} cannot be opened. {way_out} DuckDB said: {error}") from None
    if not any_schema and _schema_of(db) != SCHEMA_VERSION:
        raise InputError(f"{path} was built by another version of simgap. Run `simgap build` in its workspace.")
    return db


def _schema_of(db: duckdb.DuckDBPyConnection) -> int | None:
    with suppress(duckdb.CatalogException, duckdb.BinderException):
        return int(db.execute("SELECT max(schema_version) FROM core.build").fetchall()[0][0])
    return None


def own_marts_of(db: duckdb.DuckDBPyConnection) -> list[str]:
    return [name for (name,) in db.execute("SELECT unnest(own_marts) FROM core.build").fetchall()]


def sealed(db: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """From now on, no query on it can reach a file, the network or Python's variables, or load an extension."""
    return db.execute(
        "SET enable_external_access = false; SET autoload_known_extensions = false; SET lock_configuration = true"
    )


@contextmanager
def memory_limited(db: duckdb.DuckDBPyConnection, megabytes: int) -> Iterator[None]:
    """For reading transcripts: DuckDB would keep in memory every one that it passes over."""
    db.execute(f"SET memory_limit = '{megabytes}MB'")
    try:
        yield
    finally:
        db.execute("RESET memory_limit")


def records(db: duckdb.DuckDBPyConnection, query: str, parameters: Sequence[Any] = ()) -> list[dict[str, Any]]:
    result = db.execute(query, parameters or None)
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def quoted(text: str) -> str:
    """An SQL string literal, for the statements that take no parameters."""
    return "'" + text.replace("'", "''") + "'"
