"""Episodes as the report and `simgap view` show them: a row to filter by, and all that is drawn when one is opened."""

import json
from collections import Counter
from typing import NamedTuple

import duckdb

from simgap._util.figures import Row
from simgap.episode import CHAT_ID_LENGTH, CHAT_TASK
from simgap.episode.participants import CROSSED, MIN_GROUP
from simgap.scoring.attribution.flags import ERROR_TYPES
from simgap.warehouse.connection import records
from simgap.warehouse.messages import messages_of

OUTCOMES = ("success", "failure", "error", "abandoned", "unjudged", "ungraded")


class Limits(NamedTuple):
    """Whatever is cut says so."""

    # Characters of a message, a call or a value; and of a tool's result.
    text: int
    result: int
    # Messages, calls or differences of one episode.
    rows: int


_ABOUT = (
    "reason", "detail", "state_match", "reward_trusted", "task_differs", "failed_checks", "source_origin",
    "source_reason", "source_positions", "is_synthetic", "forked_from", "forked_at",
)  # fmt: skip


def create_listing(db: duckdb.DuckDBPyConnection, *, every_attribute: bool) -> None:
    """The view `listing`: one row an episode, with all that it can be filtered by.

    It names no group under `MIN_GROUP` people. Without `every_attribute`, only those that the marts give figures for.
    """
    large = f"SELECT attribute, value FROM answers GROUP BY ALL HAVING count(*) >= {MIN_GROUP}"
    shown = "SELECT DISTINCT attribute, group_name AS value FROM marts.disparities WHERE success_rate NOT NULL"
    errors = ", ".join(f"if({name}, '{name}', NULL)" for name in ERROR_TYPES)
    rules = "SELECT episode_id, list_sort(list(DISTINCT rule)) AS rules FROM core.policy_violations GROUP BY ALL"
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
        named AS ({large if every_attribute else shown}),
        of_people AS (
            SELECT participant_id, list_sort(list(attribute || ': ' || value)) AS groups
            FROM answers SEMI JOIN named USING (attribute, value) GROUP BY ALL
        ),
        played AS (
            SELECT played, unnest(map_entries(try_cast(played::JSON AS MAP(VARCHAR, VARCHAR))), recursive := true)
            FROM (SELECT DISTINCT persona AS played FROM core.episodes)
        ),
        of_personas AS (
            SELECT played, list_sort(list(attribute || ': ' || named.value)) AS groups
            FROM played JOIN named ON (key, played.value) = (attribute, named.value) GROUP BY ALL
        )
        SELECT episode_id, benchmark, agent, simulator, batch, task_id, in_marts, is_personal,
            -- A person's chat goes beside what is simulated on the task that was made from it.
            if(task_id = '' AND simulator IS NULL, '{CHAT_TASK}' || left(episode_id, {CHAT_ID_LENGTH}), task_id)
                AS played_task,
            CASE WHEN success THEN 'success' WHEN NOT success THEN 'failure'
                WHEN status IN ('error', 'abandoned') THEN status WHEN unjudged THEN 'unjudged' ELSE 'ungraded'
            END AS outcome,
            list_filter([{errors}], lambda name: name NOT NULL) AS errors, error_source AS source,
            coalesce(rules, []) AS rules, coalesce(of_people.groups, of_personas.groups, []) AS groups
        FROM core.episodes LEFT JOIN ({rules}) USING (episode_id) LEFT JOIN of_people USING (participant_id)
        LEFT JOIN of_personas ON played = persona AND simulator NOT NULL
    """)


def read_episodes(db: duckdb.DuckDBPyConnection, which: str, limits: Limits) -> dict[str, Row]:
    """By id, all that is not in `listing`. `which` is a condition on `episode_id`, in SQL."""
    query = f"""
        SELECT e.* REPLACE (coalesce(e.instruction, t.instruction) AS instruction), actions, outputs
        FROM (FROM core.episodes WHERE {which}) e LEFT JOIN core.tasks t USING (benchmark, task_id)"""
    db.execute(f"CREATE OR REPLACE TEMP TABLE read_messages AS {messages_of(db, which)}")
    queries = _parts(which, limits)
    episodes: dict[str, Row] = {
        row["episode_id"]: {name: row[name] for name in _ABOUT if row.get(name) is not None}
        | {"task": _task(row, limits), "omitted": Counter()}
        | {name: [] for name in queries}
        for row in records(db, query)
    }
    for name, query in queries.items():
        for row in records(db, query):
            episode = episodes[row.pop("episode_id")]
            if len(episode[name]) >= limits.rows:
                episode["omitted"][name] += 1
            else:
                # The two long parts go without their keys, which would be a third of a report.
                episode[name].append(list(row.values()) if name in ("messages", "calls") else row)
    return episodes


def _parts(which: str, limits: Limits) -> dict[str, str]:
    def cut(column: str, most: object = limits.text) -> str:
        mark = f"format('… [{{:,}} more characters]', length({column}) - {most})"
        return f"if(length({column}) > {most}, left({column}, {most}) || {mark}, {column}) AS {column}"

    sides = f"{cut('expected')}, {cut('actual')}"
    return {
        "messages": f"""
            SELECT episode_id, position, role, {cut("content", f"if(role = 'tool', {limits.result}, {limits.text})")}
            FROM read_messages WHERE content <> '' ORDER BY position""",
        "calls": f"""
            SELECT episode_id, position, {cut("name", 200)}, {cut("arguments")}, is_write,
                result_position NOT NULL AS ran, refused, role = 'user' AS by_user
            FROM (FROM core.tool_calls WHERE {which})
            JOIN read_messages USING (episode_id, position) ORDER BY position, call_index""",
        "evidence": f"""
            SELECT episode_id, error_type, tool, position, argument, {sides}, {cut("note")}
            FROM core.error_evidence WHERE {which} ORDER BY evidence_index""",
        "differences": f"""
            SELECT episode_id, concat_ws(' ', table_name, record_id, path) AS field, {sides}
            FROM core.state_differences WHERE {which} ORDER BY difference_index""",
        "violations": f"""
            SELECT episode_id, rule, clause, position, {cut("detail")}
            FROM core.policy_violations WHERE {which} ORDER BY violation_index""",
        "faults": f"""SELECT episode_id, fault, positions, {cut("evidence")}
            FROM core.simulator_faults WHERE {which} ORDER BY position, fault""",
    }


def _task(row: Row, limits: Limits) -> Row:
    """The pack's calls and outputs are not those of an episode that embeds another version of its task."""

    def cut(text: str) -> str:
        more = len(text) - limits.text
        return f"{text[: limits.text]}… [{more:,} more characters]" if more > 0 else text

    task: Row = {"instruction": cut(row["instruction"] or "")}
    if row["actions"] is not None and not row["task_differs"]:
        calls = ((call["name"], call.get("arguments", {})) for call in json.loads(row["actions"]))
        task["calls"] = [[name, cut(json.dumps(arguments, ensure_ascii=False))] for name, arguments in calls]
        task["outputs"] = row["outputs"]
    return task
