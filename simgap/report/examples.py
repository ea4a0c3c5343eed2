"""Episodes to read behind the figures: a few of each kind, for each user in turn."""

import duckdb

from simgap.attribution.flags import ERROR_TYPES
from simgap.figures import Row
from simgap.warehouse.connection import records

MOST, MOST_MESSAGES, MOST_ROWS = 600, 150, 25
# Characters. `simgap show` has the rest.
SAID, RESULT, VALUE = 2500, 500, 400

# Each episode's rank within each kind that it is of. The best-ranked ones cover every kind first.
_RANKS = ", ".join(
    f"row_number() OVER (PARTITION BY place, {kind} ORDER BY episode_id)"
    for kind in ("error_source", "level, success", *ERROR_TYPES)
)
_SIDES = f"left(expected, {VALUE}) AS expected, left(actual, {VALUE}) AS actual"
_PICKED = "SEMI JOIN picked USING (episode_id)"
_PARTS = {
    "messages": f"""
        SELECT episode_id, position, role, left(content, if(role = 'tool', {RESULT}, {SAID})) AS content,
            length(content) AS length
        FROM core.messages {_PICKED} WHERE role <> 'system' AND position < {MOST_MESSAGES} ORDER BY position""",
    "calls": f"""
        SELECT episode_id, position, left(name, 80) AS name, left(arguments, {SAID}) AS arguments, is_write,
            result_position IS NOT NULL AS ran
        FROM core.tool_calls {_PICKED} WHERE position < {MOST_MESSAGES} AND call_index < {MOST_ROWS}
        ORDER BY position, call_index""",
    "evidence": f"""
        SELECT episode_id, error_type, tool, position, argument, {_SIDES}
        FROM core.error_evidence {_PICKED} WHERE evidence_index < {MOST_ROWS} ORDER BY evidence_index""",
    "differences": f"""
        SELECT episode_id, concat_ws(' ', table_name, record_id, path) AS field, {_SIDES}
        FROM core.state_differences {_PICKED} WHERE difference_index < {MOST_ROWS} ORDER BY difference_index""",
}


def examples(db: duckdb.DuckDBPyConnection, with_people: bool) -> list[Row]:
    """Of the series in `chosen`, the most wanted first."""
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE picked AS
        WITH ranked AS (
            SELECT episode_id, level, place, least({_RANKS}) AS rank
            FROM (
                SELECT e.*, place FROM core.episodes e JOIN chosen c
                ON e.benchmark = c.benchmark AND e.agent = c.agent AND e.simulator IS NOT DISTINCT FROM c.simulator
                WHERE in_marts AND success IS NOT NULL AND (user_kind = 'simulated' OR {with_people})
            )
            LEFT JOIN (SELECT benchmark, agent, simulator, task_id, level FROM marts.difficulty)
            USING (benchmark, agent, simulator, task_id)
        )
        SELECT episode_id, level, row_number() OVER (ORDER BY rank, turn, place) AS wanted
        FROM (SELECT *, row_number() OVER (PARTITION BY place ORDER BY rank, episode_id) AS turn FROM ranked)
        WHERE rank <= 2 ORDER BY wanted LIMIT {MOST}
    """)
    query = f"""
        SELECT episode_id, benchmark, agent, simulator, task_id, level, success, reason, {", ".join(ERROR_TYPES)},
            error_source, source_origin, source_positions, coalesce(e.instruction, t.instruction) AS instruction,
            if(source_origin = 'labels' AND NOT {with_people}, '', source_reason) AS source_reason
        FROM picked JOIN core.episodes e USING (episode_id) LEFT JOIN core.tasks t USING (benchmark, task_id)
        ORDER BY wanted
    """
    episodes: dict[str, Row] = {row["episode_id"]: row | {name: [] for name in _PARTS} for row in records(db, query)}
    for name, query in _PARTS.items():
        for row in records(db, query):
            episodes[row.pop("episode_id")][name].append(row)
    return list(episodes.values())
