"""A copy of the warehouse with no person's text or row in it."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from simgap._util.duckdb_paths import absolute, is_misread
from simgap.episode import CHAT_TASK
from simgap.warehouse.connection import STORAGE, connect, own_marts_of, quoted
from simgap.warehouse.shareable import share

# Any other table of `core` is copied only for simulated episodes, or else left empty. So a new one cannot leak.
_WHOLE = ("batches", "build", "players")
_SIMULATED = "episode_id IN (SELECT episode_id FROM warehouse.core.episodes WHERE NOT is_personal)"
# A labeller's notes are a person's text too, and a provider's error names accounts and keys.
_BLANKED = {
    "core.build": "[] AS own_marts",
    "core.episodes": "if(source_origin = 'labels', NULL, source_reason) AS source_reason, NULL AS detail",
    "core.attributions": "if(layer = 'labels', '', reason) AS reason",
    "marts.behaviour_differences": f"if(example_{_SIMULATED}, example_episode_id, NULL) AS example_episode_id, "
    "NULL AS human_episode_id",
    "marts.fault_rates": f"if(example_{_SIMULATED}, example_episode_id, NULL) AS example_episode_id",
    "marts.data_quality": f"if(example_{_SIMULATED}, example_episode_id, NULL) AS example_episode_id",
    "marts.policy_violations": f"if(example_{_SIMULATED}, example_episode_id, '') AS example_episode_id",
}


def write_public_copy(warehouse: Path, target: Path) -> None:
    """Into a new file, because deleting from a copy would leave the text in its free blocks."""
    if is_misread(target):
        with TemporaryDirectory() as elsewhere:
            _copy(warehouse, written := Path(elsewhere, "public.duckdb"))
            shutil.copyfile(written, target)
    else:
        _copy(warehouse, target)


def _copy(warehouse: Path, target: Path) -> None:
    with connect(warehouse) as db:
        db.execute(f"ATTACH {quoted(absolute(target))} AS public (STORAGE_VERSION {quoted(STORAGE)})")
        # In one transaction, so that not even the names of a team's own marts reach the file.
        db.begin().execute("COPY FROM DATABASE warehouse TO public (SCHEMA)")
        for name in (own := own_marts_of(db)):
            db.execute(f'DROP TABLE IF EXISTS public.marts."{name}"')
        db.commit()
        query = """
            SELECT schema_name, table_name, list(column_name) FROM duckdb_columns()
            SEMI JOIN duckdb_tables() USING (table_oid) WHERE database_name = 'warehouse' GROUP BY ALL
        """
        tables = [one for one in db.execute(query).fetchall() if one[0] != "marts" or one[1] not in own]
        share(db)
        for schema, table, columns in tables:
            blanked = f" REPLACE ({_BLANKED[name]})" if (name := f"{schema}.{table}") in _BLANKED else ""
            rows = f"SELECT *{blanked} FROM {schema}.{table} t WHERE {_kept(schema, table, columns)}"
            db.execute(f"INSERT INTO public.{schema}.{table} {rows}")
        db.execute("CHECKPOINT public")


def _kept(schema: str, table: str, columns: list[str]) -> str:
    if (schema, table) == ("core", "tasks"):
        # A goal that was made from a chat holds what that customer wanted and knew.
        return f"NOT starts_with(task_id, '{CHAT_TASK}')"
    if (schema, table) == ("storage", "texts"):
        return f"text_id IN (SELECT text_id FROM warehouse.storage.messages WHERE {_SIMULATED})"
    if schema != "marts":
        return "true" if table in _WHOLE else _SIMULATED if "episode_id" in columns and table != "labels" else "false"
    return "true"
