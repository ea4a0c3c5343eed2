"""A team's own marts and checks, each a task. A fault in one of its marts holds back none of ours."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from simgap._util.figures import Row, listed
from simgap._util.progress import console
from simgap.errors import SimgapError
from simgap.warehouse.core.building import Build
from simgap.warehouse.own_sql import Query, build_mart, read_queries, wrong_rows
from tasks.stage import stage


def own_results(build: Build) -> Iterator[Row]:
    """Builds the marts into the draft, and runs the checks. Gives their rows of `marts.data_quality`."""
    workspace, failed = build.workspace, set[str]()
    for query in build.own_marts:
        try:
            _require_marts(query, failed)
            stage(build_mart, name=f"marts.{query.name}")(build.draft, workspace.root, query)
        except SimgapError as error:
            failed.add(query.name)
            yield _row(query, "warning", f"{str(error).rstrip('.!')}. That mart is not built")
    for query in read_queries(workspace.checks):
        if query.uses & failed:
            yield _row(query, "warning", f"{query.file} was not run, because a mart that it uses is not built")
        else:
            yield stage(_check, name=f"checks.{query.name}")(build.draft, workspace.root, query)


def _require_marts(query: Query, failed: set[str]) -> None:
    if not query.fault and (lacking := sorted(query.uses & failed)):
        raise SimgapError(f"{query.file}: uses {listed(lacking)}, which failed")


def _check(draft: Path, root: Path, query: Query) -> Row:
    expected = f"{query.file} returns no rows"
    try:
        count, lines = wrong_rows(draft, root, query)
    except SimgapError as error:
        return _row(query, "gate", f"{expected}. It could not be run: {error}")
    if not count:
        return _row(query, "gate", expected) | {"passed": True}
    show_rows(query.file, lines)
    return _row(query, "gate", f"{expected} ({query.description}). Found: {count:,}") | {"affected": count}


def show_rows(check: str, lines: Sequence[str]) -> None:
    """Only in the terminal. They may hold a person's words, and an error goes to Prefect and into a file."""
    console.print("\n  ".join([f"Rows that fail {check}:", *lines]))


def _row(query: Query, severity: str, detail: str) -> Row:
    return {"check_name": query.file, "severity": severity, "passed": False, "affected": 0, "detail": detail}
