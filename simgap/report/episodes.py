"""Episodes as the report and `simgap view` show them: all that is drawn when one is opened."""

import json
from collections import Counter
from typing import NamedTuple

import duckdb

from simgap._util.figures import Row
from simgap.warehouse.connection import records
from simgap.warehouse.messages import messages_of


class Limits(NamedTuple):
    """Whatever is cut says so."""

    # Characters of a message, a call or a value; and of a tool's result.
    text: int
    result: int
    # Messages, calls or differences of one episode.
    rows: int


_ABOUT = (
    "status", "detail", "state_match", "reward_trusted", "task_differs", "failed_checks", "source_origin",
    "is_synthetic", "forked_from", "forked_at", "agent_settings", "user_settings", "recorded_reward", "reward_agrees",
)  # fmt: skip


def read_episodes(db: duckdb.DuckDBPyConnection, which: str, limits: Limits) -> dict[str, Row]:
    """By id, all that is not in the index. `which` is a condition on `episode_id`, in SQL."""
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
        "attributions": f"""SELECT episode_id, layer, source, {cut("reason")}, positions
            FROM core.attributions WHERE {which} ORDER BY layer = 'rules', layer = 'judge'""",
        "players": f"""
            SELECT episode_id, role, model, calls, input_tokens, output_tokens, seconds,
                if(unpriced_calls = 0, known_cost, NULL) AS cost,
                json_merge_patch(settings, '{{"prompt": null, "prompt_and_tools": null}}')::VARCHAR AS settings
            FROM core.players WHERE {which} AND attempt = 0 ORDER BY role""",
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
