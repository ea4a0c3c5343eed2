"""Checking a draft against the built-in suites and a workspace's own. Arguments and results are plain data."""

from pathlib import Path

from great_expectations import ExpectationSuite

from schemas import expectations
from simgap.figures import Row
from simgap.warehouse.checkpoint import quality_rows, run_checkpoint


def verify_suites(folder: Path) -> None:
    """Raises what is wrong with one of the folder's suites."""
    _suites(folder)


def check_draft(draft: Path, folder: Path, counts: dict[str, int]) -> tuple[list[Row], list[Row]]:
    """The rows of `core.expectation_results`, and those that they add to `marts.data_quality`."""
    results, is_synthetic = run_checkpoint(draft, _suites(folder), counts)
    return [result.row for result in results], [row | {"is_synthetic": is_synthetic} for row in quality_rows(results)]


def _suites(folder: Path) -> list[ExpectationSuite]:
    if not folder.is_dir():
        return expectations.suites()
    # Only a workspace's own suites need every table's contract, which takes a second to load.
    from schemas.core import ExpectationResults
    from schemas.dictionary import published_tables
    from simgap.warehouse.suites import load_suites

    tables = [table for table in published_tables() if table is not ExpectationResults]
    return load_suites(folder, expectations.suites(), tables)
