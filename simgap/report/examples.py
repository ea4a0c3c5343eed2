"""As many episodes as the report has room for, and a count of the others."""

from collections.abc import Iterable

import duckdb
import polars as pl

from simgap._util.figures import Row
from simgap.report.episodes import Limits, read_episodes
from simgap.report.index import FACETS, as_index, create_listing, facets_sql
from simgap.report.script_data import script_data, shown
from simgap.warehouse.connection import memory_limited, quoted, records

LIMITS = Limits(text=2500, result=1500, rows=200)
# The first read shows how large an episode is, and so how many more to read.
FIRST_READ = 400
# Megabytes for reading transcripts, and one more for so many rows of `ranked`, which stays in memory.
READING_MB, RANKED_IN_A_MB = 256, 1000
# Once every kind has two examples, the report takes so many failures for each success, or each of an older batch.
# Each series gets a share of the room that goes with its size.
FOR_A_SUCCESS, FOR_AN_OLDER = 4, 8
# Examples come from so many of each series' newest batches. Any other episode has a rank that is never reached.
OLDER_BATCHES, NEVER = 14, 1 << 62
_KINDS = ("outcome, source", "outcome, errors", "outcome, rules", "outcome, groups")

# The episodes that are left out are counted by the value of each filter. Where that takes too many rows, some go
# uncounted, and the page gives an upper bound. By the first ones, a count of one would be a person's result.
_OF_PEOPLE = ("task", "played", "group", "tag", "went", "day")
_ALWAYS = ("benchmark", "agents", "user", "outcome")
_UNCOUNTED = ((), _OF_PEOPLE, (*_OF_PEOPLE, "batch"), tuple(name for name in FACETS if name not in _ALWAYS))
MOST_COUNTS, COUNTS_SHARE = 3000, 50
# The finest counts have at least so many rows, which is much quicker to learn than the counts themselves.
_FINEST = "SELECT count(*) FROM (SELECT DISTINCT task_id, batch FROM ranked WHERE wanted > ?)"
# Which tasks people did, as rows that count nothing. The list needs them to show what was compared with people.
_BUT_TASKS = {name: "true" for name in FACETS if name not in ("benchmark", "agents", "user", "batch", "task")}
_PEOPLES_TASKS = f"""SELECT DISTINCT {facets_sql(_BUT_TASKS)},
    NULL::VARCHAR AS episode_id, true AS withheld, 0 AS episodes
    FROM ranked WHERE wanted IS NULL AND simulator IS NULL AND outcome IN ('success', 'failure') AND NOT task_differs"""


def examples(db: duckdb.DuckDBPyConnection, cited: Iterable[str], with_people: bool, room: int) -> Row:
    """Of the series in `chosen`, in at most `room` bytes. The ids in `cited` come first."""
    _rank(db, cited, with_people)
    # These counts only shrink as episodes go in. The share on top may then pay for finer ones.
    for_counts = len(script_data(as_index(_counts(db, 0, room)))) + room // COUNTS_SHARE
    room -= for_counts
    episodes: list[Row] = []
    # Many episodes share a task, or a value of a filter, which is written once.
    tasks, values = dict[str, tuple[int, Row]](), set[tuple[str, str]]()
    used, count = 0, FIRST_READ
    while count and (read := _read(db, len(episodes), count, with_people)):
        for facets, episode in read:
            key, new = script_data(episode["task"]), set(facets.items()) - values
            number, task = tasks.get(key, (len(tasks), episode["task"]))
            used += len(script_data(episode | {"task": number})) + 1 + (len(key) + 1) * (key not in tasks)
            used += 3 * len(facets) + sum(len(script_data(value)) for _, value in new)
            if used > room:
                break
            tasks[key] = number, task
            values |= new
            episodes.append(episode | {"task": number})
        count = 0 if used > room else 20 + int(1.1 * (room - used) * len(episodes) / used)
    held = db.sql(f"SELECT {facets_sql()}, episode_id FROM ranked WHERE wanted <= {len(episodes)} ORDER BY wanted").pl()
    rows = pl.concat([held, _counts(db, len(episodes), for_counts)], how="diagonal_relaxed")
    ((has_people,),) = db.execute(
        f"SELECT count(*) > 0 FROM ranked WHERE wanted <= {len(episodes)} AND is_personal"
    ).fetchall()
    return {
        "episodes": episodes,
        "tasks": [task for _, task in tasks.values()],
        "index": as_index(rows),
        "has_people": has_people,
    }


def _rank(db: duckdb.DuckDBPyConnection, cited: Iterable[str], with_people: bool) -> None:
    """The table `ranked`, in which `wanted` counts from 1, and is null for an episode that must be left out."""
    create_listing(db, every_attribute=False)
    ranks = ", ".join(f"row_number() OVER (PARTITION BY place, in_marts, {one} ORDER BY episode_id)" for one in _KINDS)
    series, worked_out = "benchmark, agent, simulator", "place, allowed, is_cited, is_candidate, spacing"
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE ranked AS
        WITH recent AS (
            FROM core.batches WHERE NOT scratch
            QUALIFY row_number() OVER (PARTITION BY {series} ORDER BY sequence DESC) <= {OLDER_BATCHES}
        ),
        ours AS (
            SELECT e.*, place, {with_people} OR NOT is_personal AS allowed,
                episode_id IN ({", ".join(map(quoted, ["", *cited]))}) AS is_cited,
                allowed AND (e.in_marts OR is_cited OR recent.sequence NOT NULL) AS is_candidate,
                CASE WHEN NOT e.in_marts THEN {FOR_AN_OLDER} WHEN outcome = 'failure' THEN 1 ELSE {FOR_A_SUCCESS}
                END AS spacing
            FROM listing e LEFT JOIN recent USING ({series}, batch) JOIN chosen c
            ON e.benchmark = c.benchmark AND e.agent = c.agent AND e.simulator IS NOT DISTINCT FROM c.simulator
        ),
        by_kind AS (
            SELECT *, least({ranks}) AS of_its_kind,
                row_number() OVER (PARTITION BY place, spacing, if(in_marts, task_id, batch) ORDER BY episode_id) AS nth
            FROM ours WHERE is_candidate
        ),
        in_turn AS (
            -- As a sum, because DuckDB takes quadratic time over a count with a FILTER.
            SELECT *, spacing * row_number() OVER (PARTITION BY place, spacing ORDER BY nth, episode_id)
                / sum(in_marts::INT) OVER (PARTITION BY place) AS turn
            FROM by_kind
        )
        SELECT * EXCLUDE ({worked_out}, of_its_kind, nth, turn), row_number() OVER (
            ORDER BY NOT is_cited, least(if(in_marts, of_its_kind, 3), 3), turn, place, episode_id
        ) AS wanted
        FROM in_turn
        UNION ALL
        SELECT * EXCLUDE ({worked_out}), if(allowed, {NEVER}, NULL) FROM ours WHERE NOT is_candidate
    """)


def _read(db: duckdb.DuckDBPyConnection, after: int, count: int, with_people: bool) -> list[tuple[Row, Row]]:
    """Each one's row of the index, and all the rest."""
    next_ones = f"FROM ranked WHERE wanted BETWEEN {after + 1} AND {after + count}"
    if not (rows := records(db, f"SELECT {facets_sql()}, episode_id {next_ones} ORDER BY wanted")):
        return []
    ((ranked,),) = db.execute("SELECT count(*) FROM ranked").fetchall()
    with memory_limited(db, READING_MB + ranked // RANKED_IN_A_MB):
        episodes = read_episodes(db, f"episode_id IN (SELECT episode_id {next_ones})", LIMITS)
    for episode in episodes.values():
        # A provider's own words name accounts and keys, and a traceback the team's files. `reason` says what happened.
        episode.pop("detail", None)
        # A labeller's notes are a person's text too.
        for layer in episode["attributions"]:
            if layer["layer"] == "labels" and not with_people:
                layer["reason"] = ""
    return [(row, shown(episodes[row["episode_id"]])) for row in rows]


def _counts(db: duckdb.DuckDBPyConnection, held: int, room: int) -> pl.DataFrame:
    """The finest counts of what is left out that fit in `room` bytes, or else the coarsest."""
    ((kinds,),) = db.execute(_FINEST, [held]).fetchall()
    for uncounted in _UNCOUNTED[kinds > MOST_COUNTS :]:
        rows = _left_out(db, held, uncounted)
        if rows.height <= MOST_COUNTS and len(script_data(as_index(rows))) <= room:
            break
    return rows


def _left_out(db: duckdb.DuckDBPyConnection, held: int, uncounted: tuple[str, ...]) -> pl.DataFrame:
    hidden = dict.fromkeys(_OF_PEOPLE, "wanted IS NULL") | dict.fromkeys(uncounted, "true")
    counts = f"""SELECT {facets_sql(hidden)}, NULL::VARCHAR AS episode_id, wanted IS NULL AS withheld,
        count(*) AS episodes FROM ranked WHERE wanted IS NULL OR wanted > {held} GROUP BY ALL"""
    rest = "" if uncounted == _UNCOUNTED[-1] else f"UNION ALL {_PEOPLES_TASKS}"
    limit = f"LIMIT {MOST_COUNTS + 1}" if rest else ""
    return pl.DataFrame(db.sql(f"{counts} {rest} ORDER BY ALL {limit}").pl())
