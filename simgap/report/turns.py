"""A sample of simulated next turns, each with the customer's own and the chat before it."""

import duckdb

from simgap._util.figures import Row
from simgap.report.script_data import shown
from simgap.warehouse.connection import records

# For each simulator; in all; and messages before each.
EACH, MOST, HISTORY, LONGEST = 12, 240, 8, 600
# In the order of a hash, so that they are not picked for how they look, and simulators share their points.
_QUERY = f"""
    WITH sampled AS (
        SELECT *, row_number() OVER (PARTITION BY benchmark, simulator ORDER BY md5(episode_id || position)) AS place
        FROM core.next_turns SEMI JOIN chosen USING (benchmark) WHERE is_answer
        QUALIFY place <= {EACH} ORDER BY place, benchmark, simulator LIMIT {MOST}
    ),
    spoken AS (
        FROM core.messages
        WHERE episode_id IN (SELECT episode_id FROM sampled) AND role IN ('user', 'assistant') AND trim(content) <> ''
    )
    SELECT benchmark, simulator, place, t.episode_id, said, leaves, human_said, human_leaves,
        coalesce((list([role, content] ORDER BY m.position) FILTER (role NOT NULL))[-{HISTORY}:], []) AS history,
        greatest(count(role) - {HISTORY}, 0) AS earlier
    FROM sampled t LEFT JOIN spoken m ON m.episode_id = t.episode_id AND m.position < t.position
    GROUP BY ALL ORDER BY benchmark, simulator, place"""


def paired_turns(db: duckdb.DuckDBPyConnection) -> list[Row]:
    """Of the benchmarks in `chosen`. They are people's words."""
    return [shown(row, LONGEST) for row in records(db, _QUERY)]
