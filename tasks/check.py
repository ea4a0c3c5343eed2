"""Check: the Great Expectations gate. A draft that fails it is never published."""

import json
from contextlib import suppress

import duckdb
import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig

from schemas.expectations import checks
from simgap.episode import SCORED
from simgap.errors import SimgapError
from simgap.marts.data_quality import DataQuality
from simgap.store.connection import now
from simgap.warehouse.connection import connect
from tasks.draft import Draft
from tasks.stage import stage


class GateFailed(SimgapError):
    pass


@stage
def check(draft: Draft) -> None:
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    frames = context.data_sources.add_pandas("draft").add_dataframe_asset("results")
    batches = frames.add_batch_definition_whole_dataframe("whole")
    draft.db.register("tally", pd.DataFrame([_tally(draft)]))

    synthetic = draft.db.execute("SELECT count(*) FROM core.episodes WHERE is_synthetic").fetchall()[0][0] > 0
    rows = []
    for name, meaning, query, expectation in checks():
        frame = draft.db.execute(query).df()
        result = batches.get_batch({"dataframe": frame}).validate(expectation, result_format="COMPLETE")
        wrong = frame.loc[result.result.get("unexpected_index_list") or []]
        # An expectation that could not be evaluated also reports failure, with no rows to show.
        found = "" if result.success else f". Found: {wrong.head(5).to_dict('records') or result.exception_info}"
        row = {"check_name": name, "severity": "gate", "passed": bool(result.success), "affected": len(wrong)}
        rows.append(row | {"detail": meaning + found, "is_synthetic": synthetic})
    draft.db.unregister("tally")
    draft.append(DataQuality, DataQuality.from_rows(rows))

    if failed := [row for row in rows if not row["passed"]]:
        draft.workspace.failed_checks.mkdir(exist_ok=True)
        path = draft.workspace.failed_checks / f"{now().replace(':', '-')}.json"
        path.write_text(json.dumps(rows, indent=1, ensure_ascii=False), encoding="utf-8")
        reasons = "".join(f"\n  {row['check_name']}: expected that {row['detail']}" for row in failed)
        raise GateFailed(f"the new warehouse failed its checks, so the old one stays.{reasons}\nKept in {path}")


def _tally(draft: Draft) -> dict[str, int]:
    live = "FROM episodes WHERE NOT retracted AND episode_id NOT IN (SELECT value FROM json_each(:copies))"
    queries = {
        "stored": "SELECT count(*) FROM episodes",
        "episodes": f"SELECT count(*) {live}",
        "scored": f"SELECT count(*) {live} AND status IN {SCORED}",
        "participants": """SELECT count(*) FROM (
            SELECT person FROM participants NATURAL JOIN files WHERE NOT retracted
            UNION SELECT person FROM visitors WHERE json_array_length(visit, '$.tasks')
        )""",
        "tries": "SELECT count(*) + (SELECT count(*) FROM attempts) FROM episodes WHERE origin = 'simulated'",
    }
    copies = {"copies": json.dumps(list(draft.left_out.copies))}
    tally = {name: draft.store.execute(query, copies).fetchone()[0] for name, query in queries.items()}
    published = 0
    # A warehouse that is missing, damaged or locked by a writer must not stand in the way of a new one.
    with suppress(SimgapError, duckdb.Error), connect(draft.workspace.warehouse) as old:
        published = old.execute("SELECT episodes FROM core.build").fetchall()[0][0]
    return tally | {"published": published}
