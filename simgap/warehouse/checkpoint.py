"""Running Great Expectations suites on a draft warehouse, as one checkpoint. A suite's `meta` has its query."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)

from simgap._util.figures import Row
from simgap._util.jsontext import as_json_text
from simgap.errors import bad_file
from simgap.warehouse.connection import FRUGAL, connect, sealed
from simgap.warehouse.own_sql import as_line

EXAMPLES = 5


class Result(NamedTuple):
    """One expectation's row of `core.expectation_results`, and what a message may say that it expected and found."""

    row: Row
    expected: str
    found: str
    # Of an analyst's critical expectation. They may hold a person's words.
    wrong_rows: Sequence[str] = ()


def run_checkpoint(draft: Path, suites: list[gx.ExpectationSuite], tally: dict[str, Any]) -> tuple[list[Result], bool]:
    """The results, and whether any episode is synthetic. Queries can read `tally` as a table."""
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(),
        progress_bars=ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    context = gx.get_context(config, mode="ephemeral")
    source, definitions, batches = context.data_sources.add_pandas("draft"), [], {}
    with connect(draft, FRUGAL | {"temp_directory": str(draft.with_suffix(".spill"))}) as db:
        db.register("tally", pd.DataFrame([tally]))
        [(is_synthetic,)] = sealed(db).execute("SELECT count(*) > 0 FROM core.episodes WHERE is_synthetic").fetchall()
        for number, suite in enumerate(suites):
            # GX cannot query DuckDB, and a checkpoint takes only one frame. So each suite's rows go in a file.
            batches[suite.name] = path = draft.with_name(f"{number}.parquet")
            _write_batch(db, suite, path)
            asset: Any = source.add_parquet_asset(path.stem, path)
            batch = asset.add_batch_definition_whole_dataframe("whole")
            definition = gx.ValidationDefinition(name=suite.name, data=batch, suite=context.suites.add(suite))
            definitions.append(context.validation_definitions.add(definition))
    summary = {"result_format": "SUMMARY", "partial_unexpected_count": EXAMPLES}
    checkpoint = gx.Checkpoint(name="warehouse", validation_definitions=definitions, result_format=summary)
    ran = {one.suite_name: one.results for one in context.checkpoints.add(checkpoint).run().run_results.values()}
    return [_result(suite, one, batches[suite.name]) for suite in suites for one in ran[suite.name]], is_synthetic


def quality_rows(results: list[Result]) -> Iterator[Row]:
    """For `marts.data_quality`: a row for each suite's critical expectations, and for its lesser ones that fail."""
    for (name, file), of_suite in groupby(results, lambda result: (result.row["suite"], result.row["file"])):
        own = list(of_suite)
        for severity, called in (("critical", "gate"), ("warning", "warning"), ("info", "info")):
            checked = [result for result in own if result.row["severity"] == severity]
            failed = [result for result in checked if not result.row["success"]]
            detail = "; ".join(dict.fromkeys(result.expected for result in failed or checked))
            if failed and called == "gate":
                detail += f". Found: {'; '.join(result.found for result in failed)}"
            elif failed:
                detail = f"it was expected that {detail}; see core.expectation_results"
            if failed or (checked and called == "gate"):
                affected = sum(result.row["unexpected_count"] or 0 for result in failed)
                row = {"check_name": f"expectations.{name}" if file else name, "severity": called}
                yield row | {"passed": not failed, "affected": affected, "detail": detail}


def columns_of(arguments: dict[str, Any]) -> list[str]:
    named = [arguments[key] for key in ("column", "column_A", "column_B") if key in arguments]
    return [*named, *arguments.get("column_list", ())]


def _write_batch(db: duckdb.DuckDBPyConnection, suite: gx.ExpectationSuite, path: Path) -> None:
    try:
        # The parts of a union run one by one. Together, their joins would not fit in memory at a million episodes.
        parts = [db.execute(query).df() for query in suite.meta.get("parts", [suite.meta["query"]])]
        pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True).to_parquet(path)
    except (duckdb.Error, ValueError, TypeError) as error:
        if "file" not in suite.meta:
            raise
        cause = f"the query failed, so the old warehouse stays. Try it with `simgap sql`. {_unquoted(str(error))}"
        raise bad_file(f"expectations/{suite.meta['file']}", "meta", cause) from None


def _result(suite: gx.ExpectationSuite, result: Any, batch: Path) -> Result:
    config, figures = result.expectation_config, result.to_json_dict()["result"]
    arguments = {key: value for key, value in config.to_json_dict()["kwargs"].items() if key != "batch_id"}
    # GX gives either one error, or one for each metric.
    errors = [one for one in (result.exception_info, *result.exception_info.values()) if hasattr(one, "get")]
    observed, unexpected = figures.get("observed_value"), figures.get("partial_unexpected_list")
    row = {
        "suite": suite.name,
        "file": suite.meta.get("file"),
        "table_name": suite.meta.get("table"),
        "query": suite.meta["query"],
        "expectation_type": config.type,
        "column_name": ", ".join(columns_of(arguments)) or None,
        "arguments": as_json_text(arguments),
        "expectation_description": config.description,
        "severity": config.severity.value,
        "success": bool(result.success),
        "observed_value": None if observed is None else as_json_text(observed),
        "element_count": figures.get("element_count"),
        "unexpected_count": figures.get("unexpected_count"),
        "unexpected_values": as_json_text(unexpected) if unexpected else None,
        "error": next(filter(None, (one.get("exception_message") for one in errors)), None),
    }
    places = figures.get("partial_unexpected_index_list")
    wrong = pd.read_parquet(batch).loc[places].to_dict("records") if places else []
    if not row["file"]:
        return Result(row, str(suite.notes), str(wrong or row["error"]))
    # Messages go to Prefect, webhooks and shared files. An analyst's values and arguments may be a person's words.
    expected = f"{row['column_name'] or 'the table'} meets {config.type} in expectations/{row['file']}"
    if row["unexpected_count"] is not None:
        lines = [as_line(one) for one in wrong if row["severity"] == "critical" and not row["success"]]
        return Result(row, expected, f"{row['unexpected_count']:,} of {row['element_count']:,} rows do not", lines)
    found = observed if isinstance(observed, int | float) else _unquoted(row["error"] or "other values")
    return Result(row, expected, str(found))


def _unquoted(error: str) -> str:
    """An error's words up to the first value that it quotes, which may be a person's."""
    return re.split(r"""['"\n]""", error)[0].strip()
