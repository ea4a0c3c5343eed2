"""Every episode by all that it can be filtered by. The page filters and counts these rows itself, in both its forms."""

import json

import duckdb
import polars as pl

from simgap._util.figures import Row
from simgap.episode import CHAT_ID_LENGTH, CHAT_TASK
from simgap.episode.participants import CROSSED, MIN_GROUP
from simgap.report.findings.behind import IN_FIGURES, PEOPLE, PEOPLES
from simgap.report.script_data import shown
from simgap.scoring.attribution.flags import ERROR_TYPES

_BATCHES = f"[{{}}] || if(in_marts, ['{IN_FIGURES}'] || if(simulator IS NULL, ['{PEOPLES}'], []), [])"
# Each filter's name in the page's address, and the list of an episode's values for it. None of these is ever null.
FACETS = {
    "benchmark": "[benchmark]",
    "agents": "[agent]",
    "user": f"[coalesce('simulator:' || simulator, '{PEOPLE}')]",
    "batch": _BATCHES.format("batch"),
    "task": "list_filter([task_id], lambda id: id <> '')",
    "played": "list_filter([played_task], lambda id: id <> '')",
    "differs": "if(task_differs, ['yes'], [])",
    "outcome": "[outcome]",
    "ended": "[reason]",
    "error": "errors",
    "source": "if(source IS NULL, [], [source])",
    "cause": "if(cause IS NULL, [], [cause])",
    "rule": "rules",
    "fault": "faults",
    "doubt": "doubts",
    "group": "groups",
    "tag": "tags",
    "went": "went",
    "day": "if(day IS NULL, [], [day])",
    "labelled": "if(source IS NULL, [], [if(is_labelled, 'yes', 'no')])",
}
# A tag with more values than this is an id or free text. Its commonest are kept.
MOST_TAG_VALUES = 1000


def facets_sql(uncounted: dict[str, str] | None = None) -> str:
    """Columns of JSON from `listing`. Where a facet's condition in `uncounted` holds, its one value is null."""

    def column(name: str, values: str) -> str:
        unknown = _BATCHES.format("NULL") if name == "batch" else "[NULL]"
        return f'to_json(if({(uncounted or {}).get(name, "false")}, {unknown}, {values}))::VARCHAR AS "{name}"'

    return ", ".join(column(*one) for one in FACETS.items())


def as_index(rows: pl.DataFrame) -> Row:
    """From the columns of `facets_sql`, with `episode_id`. Rows without one follow, and stand for many `episodes`."""
    columns = {}
    for name in FACETS:
        values = rows[name].unique(maintain_order=True)
        codes = rows[name].cast(pl.Enum(values)).to_physical()
        columns[name] = {"values": shown(list(map(json.loads, values))), "codes": codes.to_list()}
    left_out = rows.filter(pl.col("episode_id").is_null())
    counts = left_out.select("episodes", "withheld").rows() if left_out.height else []
    return {"ids": rows["episode_id"].drop_nulls().to_list(), "columns": columns, "left_out": counts}


def _in_one_spelling(table: str) -> str:
    """As `simgap.episode.frames.in_one_spelling`, which the marts use."""
    spelt = f"""SELECT name, lower(value) AS lower, min_by(value, (-uses, value)) AS spelt, sum(uses) AS uses
        FROM (SELECT name, value, count(*) AS uses FROM {table} GROUP BY ALL) GROUP BY ALL"""
    return f"""SELECT episode_id, t.name, spelt AS value, uses
        FROM {table} t JOIN ({spelt}) s ON (t.name, lower(t.value)) = (s.name, s.lower)"""


def _listed(name: str, value: str, source: str) -> str:
    found = f"SELECT episode_id, list_sort(list(DISTINCT {value})) AS {name} FROM {source} GROUP BY episode_id"
    return f"LEFT JOIN ({found}) USING (episode_id)"


def create_listing(db: duckdb.DuckDBPyConnection, *, every_attribute: bool) -> None:
    """The view `listing`: one row an episode, with all that `FACETS` needs.

    It names no group under `MIN_GROUP` people. Without `every_attribute`, only those that the marts give figures for.
    """
    named = """SELECT attribute, group_name AS value FROM marts.disparities WHERE success_rate NOT NULL
        UNION SELECT dimension, group_name FROM marts.outcomes WHERE kind = 'attribute' AND mean NOT NULL"""
    if every_attribute:
        named += f" UNION SELECT attribute, value FROM answers GROUP BY ALL HAVING count(*) >= {MIN_GROUP}"
    errors = ", ".join(f"if({name}, '{name}', NULL)" for name in ERROR_TYPES)
    lists = {
        "rules": ("rule", "core.policy_violations"),
        "faults": ("fault", "core.simulator_faults"),
        "doubts": ("check_name", "warehouse.marts.doubted_episodes"),
        "groups": ("attribute || ': ' || value", "memberships"),
        "tags": ("name || ': ' || value", "tags"),
        "went": ("value", "went"),
    }
    db.execute(f"""
        CREATE OR REPLACE TEMP VIEW listing AS
        WITH answers AS (
            SELECT participant_id, attribute, value FROM core.participant_attributes
            UNION ALL
            SELECT participant_id, a.attribute || '{CROSSED}' || b.attribute AS crossing,
                a.value || '{CROSSED}' || b.value
            FROM core.participant_attributes a JOIN core.participant_attributes b USING (participant_id)
            WHERE crossing IN (SELECT attribute FROM marts.disparities)
        ),
        named AS ({named}),
        logged AS (SELECT episode_id, name AS attribute, value FROM ({_in_one_spelling("core.episode_attributes")})),
        played AS (
            SELECT persona, unnest(map_entries(try_cast(persona::JSON AS MAP(VARCHAR, VARCHAR))), recursive := true)
            FROM (SELECT DISTINCT persona FROM core.episodes)
        ),
        -- What a chat's own log says of its person comes first.
        memberships AS (
            FROM (
                FROM logged
                UNION ALL SELECT episode_id, attribute, value FROM core.episodes JOIN answers USING (participant_id)
                    ANTI JOIN logged USING (episode_id, attribute)
                UNION ALL SELECT episode_id, key, value FROM core.episodes JOIN played USING (persona)
            ) SEMI JOIN named USING (attribute, value)
        ),
        tags AS (
            FROM ({_in_one_spelling("core.tags")}) WHERE uses > 1
            QUALIFY dense_rank() OVER (PARTITION BY name ORDER BY uses DESC, value) <= {MOST_TAG_VALUES}
        ),
        went AS (
            SELECT episode_id, name AS value FROM core.outcomes
            UNION ALL SELECT episode_id, name || if(value = 1, ': yes', ': no') FROM core.outcomes
            QUALIFY bool_and(core.outcomes.value IN (0, 1)) OVER (PARTITION BY name)
        )
        SELECT episode_id, benchmark, agent, simulator, batch, task_id, in_marts, is_personal, task_differs, reason,
            -- A person's chat goes beside what is simulated on the task that was made from it.
            if(task_id = '' AND simulator IS NULL, '{CHAT_TASK}' || left(episode_id, {CHAT_ID_LENGTH}), task_id)
                AS played_task,
            CASE WHEN success THEN 'success' WHEN NOT success THEN 'failure'
                WHEN status IN ('error', 'abandoned') THEN status WHEN unjudged THEN 'unjudged' ELSE 'ungraded'
            END AS outcome,
            list_filter([{errors}], lambda name: name NOT NULL) AS errors, error_source AS source,
            nullif(split_part(source_rule, ', ', 1), 'none') AS cause, started_at::DATE::VARCHAR AS day,
            episode_id IN (SELECT episode_id FROM core.labels) AS is_labelled,
            {", ".join(f"coalesce({name}, []) AS {name}" for name in lists)}
        FROM core.episodes {" ".join(_listed(name, *rest) for name, rest in lists.items())}
    """)
