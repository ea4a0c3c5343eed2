"""A team's own marts and checks: a file of one SELECT each, in the workspace's `marts/` and `checks/`."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from simgap._util.files.text import read_text
from simgap._util.jsontext import Json
from simgap._util.plain_text import safe
from simgap.errors import InputError, SimgapError
from simgap.warehouse.connection import FRUGAL, OFFLINE, STORAGE, quoted, sealed

SHOWN_ROWS, _CELL = 5, 60
_NAME = re.compile(r"[a-z][a-z0-9_]*")
_OPENING = re.compile(r"\s*(?:/\*(.*?)\*/|((?:--[^\n]*\n[ \t]*)+))", re.DOTALL)
# These are about the query. Any other error may quote a value, which may be a person's words.
_QUOTABLE = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException, duckdb.PermissionException)


class Query(NamedTuple):
    # As it is named in messages, such as marts/weekly.sql.
    file: str
    text: str = ""
    # The marts that it reads.
    uses: frozenset[str] = frozenset()
    fault: str | None = None

    @property
    def name(self) -> str:
        return Path(self.file).stem

    @property
    def description(self) -> str:
        found = _OPENING.match(self.text)
        comment = found[1] or re.sub(r"(?m)^\s*--", "", found[2] or "") if found else ""
        return " ".join(comment.split()) or f"From {self.file}."


def read_queries(folder: Path, taken: Collection[str] = ()) -> list[Query]:
    """Each after those of the folder that it uses. `taken` are the names that none may have."""
    files = sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() == ".sql")
    queries = {path.stem: _read(path, taken) for path in files}
    while True:
        graph = {name: () if one.fault else sorted(one.uses & queries.keys()) for name, one in queries.items()}
        try:
            return [
                queries[name] for name in TopologicalSorter(graph if taken else dict.fromkeys(graph, ())).static_order()
            ]
        except CycleError as error:
            for name in (circle := error.args[1]):
                queries[name] = queries[name]._replace(fault=f"{queries[name].file}: uses itself: {' → '.join(circle)}")


def build_mart(draft: Path, root: Path, query: Query) -> None:
    """Raises what is wrong with it, and then the draft is as it was."""
    if query.fault:
        raise SimgapError(query.fault)
    # On one line with the query's first, so that the lines of an error are the file's.
    with _connected(draft, root, read_only=False) as db:
        _run(db, query, f'CREATE TABLE marts."{query.name}" AS ')
        db.execute(f'COMMENT ON TABLE marts."{query.name}" IS {quoted(query.description)}; CHECKPOINT')


def wrong_rows(draft: Path, root: Path, query: Query) -> tuple[int, list[str]]:
    """How many rows a check returns, and the first few as lines."""
    if query.fault:
        raise SimgapError(query.fault)
    with _connected(draft, root, read_only=True) as db:
        _run(db, query, "CREATE TEMP TABLE wrong AS ")
        first = db.sql(f"SELECT COLUMNS(*)::VARCHAR FROM wrong LIMIT {SHOWN_ROWS}").fetchall()
        names = db.table("wrong").columns
        return db.execute("SELECT count(*) FROM wrong").fetchall()[0][0], [
            as_line(dict(zip(names, row, strict=True))) for row in first
        ]


def as_line(row: Mapping[Any, object]) -> str:
    return safe(", ".join(f"{name} = {' '.join(str(value).split())[:_CELL]}" for name, value in row.items()))


def _connected(draft: Path, root: Path, read_only: bool) -> duckdb.DuckDBPyConnection:
    """A query on it can read the workspace's files, and no others."""
    config = OFFLINE | FRUGAL | {"storage_compatibility_version": STORAGE, "memory_limit": "1GB"}
    db, folder = duckdb.connect(draft, read_only, config), quoted(f"{root.resolve()}/")
    return sealed(db.execute(f"SET file_search_path = {folder}; SET allowed_directories = [{folder}]"))


def _run(db: duckdb.DuckDBPyConnection, query: Query, start: str) -> None:
    try:
        db.execute(start + query.text)
    except duckdb.Error as error:
        raise SimgapError(_explained(query.file, query.text, error)) from None


def _read(path: Path, taken: Collection[str]) -> Query:
    query = Query(file := f"{path.parent.name}/{path.name}")
    if taken and (query.name in taken or not _NAME.fullmatch(query.name)):
        why = "is that of a mart of simgap's" if query.name in taken else "must be lower-case letters, digits and _"
        return query._replace(fault=f"{file}: its name {why}. Rename it.")
    text = ""
    try:
        with duckdb.connect(config=OFFLINE) as db:
            statements = db.extract_statements(text := read_text(path))
            # DuckDB turns a PIVOT into a statement that lists its columns, and then the SELECT.
            kinds = [one.type.name for one in statements if one.query.strip() or one is statements[-1]]
            if kinds not in (["SELECT"], ["MULTI"]):
                return query._replace(fault=f"{file}: line 1: should be one SELECT, and nothing else")
            tree = json.loads(db.execute("SELECT json_serialize_sql(?)", [text]).fetchall()[0][0])
    except InputError as error:
        return query._replace(fault=str(error).replace(str(path), file))
    except duckdb.Error as error:
        return query._replace(fault=_explained(file, text, error))
    named = re.findall(r'(?i)\bmarts"?\."?(\w+)', text) if tree["error"] else _marts_in(tree)
    return Query(file, text, frozenset(name.lower() for name in named))


def _marts_in(tree: Json) -> Iterator[str]:
    if isinstance(tree, dict) and str(tree.get("schema_name")).lower() == "marts" and "table_name" in tree:
        yield tree["table_name"]
    for inner in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _marts_in(inner)


def _explained(file: str, text: str, error: duckdb.Error) -> str:
    cause, marked = str(error).partition("\n")[0], re.search(r"(?m)^LINE (\d+):", str(error))
    line = int(marked[1]) if marked else None
    if line is None and (named := re.search(r"""["']([^"']+)["']""", cause)) and named[1] in text:
        line = text.count("\n", 0, text.index(named[1])) + 1
    if not isinstance(error, _QUOTABLE):
        cause = re.sub(r"""(["'])(.*?)\1""", lambda found: found[0] if found[2] in text else "…", cause)
    return f"{file}: {f'line {line}: ' if line else ''}{cause}"
