"""The marts as they may be passed on: without any figure from which those of a few people could be worked out.

Hiding a small group is not enough, because everyone's figures minus the other groups' give it back. So the groups that
are shown must leave nobody over, or at least `MIN_GROUP` people.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import duckdb
import polars as pl

from simgap.episode import SCORED
from simgap.episode.participants import CROSSED, MIN_GROUP, TOO_FEW
from simgap.warehouse.connection import own_marts_of, quoted
from simgap.warehouse.subtraction import exposing

# A transcript that names nobody is a person of their own.
_PEOPLE = f"""
    SELECT benchmark, agent, coalesce(participant_id, episode_id) AS person, bool_or(success NOT NULL) AS is_scored
    FROM core.episodes WHERE user_kind = 'human' AND status IN {SCORED} GROUP BY ALL"""
_REFERENCES = "SELECT DISTINCT benchmark, agent, attribute, reference_group FROM marts.disparities"
_WITHHELD_OUTCOMES = """SELECT benchmark, agent, outcome, dimension, group_name FROM warehouse.marts.outcomes
    WHERE mean NOT NULL AND NOT is_shareable
    UNION SELECT benchmark, agent, 'leaving', dimension, group_name FROM warehouse.marts.next_turn_leaving
    JOIN (SELECT benchmark, agent FROM warehouse.marts.success WHERE user_kind = 'human') USING (benchmark)
    WHERE leave_gap NOT NULL AND NOT is_shareable"""


class Group(NamedTuple):
    benchmark: str
    agent: str
    attribute: str
    group_name: str


def share(db: duckdb.DuckDBPyConnection) -> set[Group]:
    """From now on, `marts` on this connection has only such rows. Returns the large groups that it withholds."""
    query = """SELECT table_name, list(column_name) FROM duckdb_columns()
        WHERE (database_name, schema_name) = ('warehouse', 'marts') GROUP BY ALL"""
    own = own_marts_of(db)
    marts = {name: set(columns) for name, columns in db.execute(query).fetchall() if name not in own}
    found = list(_groups(db, [name for name, columns in marts.items() if {"agent", "attribute"} <= columns]))
    types = dict.fromkeys(Group._fields, pl.String()) | dict.fromkeys(("is_open", "is_withheld"), pl.Boolean())
    frame = pl.DataFrame([(*group, is_open, is_withheld) for group, is_open, is_withheld in found], types, orient="row")
    db.execute("CREATE SCHEMA memory.marts").register("found", frame).execute(
        "CREATE TABLE memory.main.groups AS FROM found"
    )
    for name, columns in marts.items():
        if rows := _rows(name, columns):
            db.execute(f"CREATE VIEW memory.marts.{name} AS {rows}")
    db.execute("SET search_path = 'memory.marts,warehouse.marts,warehouse.core,warehouse.storage'")
    of_outcomes = db.execute(_WITHHELD_OUTCOMES).fetchall()
    return {group for group, _, is_withheld in found if is_withheld} | {
        Group(benchmark, agent, outcome_attribute(outcome, dimension), name)
        for benchmark, agent, outcome, dimension, name in of_outcomes
    }


def outcome_attribute(outcome: str, dimension: str) -> str:
    """What a `Group` of `marts.outcomes` has for its attribute."""
    return f"{outcome} by {dimension}"


def _rows(mart: str, columns: set[str]) -> str | None:
    """None for a mart that says nothing of groups of people."""
    table = f"warehouse.marts.{mart}"
    if mart == "data_quality":
        # The first names the small group that the study chose, and the rest a team's own files.
        return (
            f"FROM {table} WHERE check_name <> 'no_reference_group' AND check_name NOT SIMILAR TO '(marts|checks)/.*'"
        )
    if mart == "outcomes":
        return f"SELECT * REPLACE (NULL::VARCHAR[] AS examples) FROM {table} WHERE is_shareable"
    if mart == "doubted_episodes":
        return f"FROM {table} WHERE false"
    if mart == "next_turn_leaving":
        return f"FROM {table} WHERE is_shareable"
    if mart == "next_turn_habits":
        return f"SELECT * REPLACE (NULL::VARCHAR AS example_episode_id, NULL::BIGINT AS example_position) FROM {table}"
    if mart in ("outcome_calibration", "goal_pursuit"):
        enough = f"participants >= {MIN_GROUP}" if "participants" in columns else "true"
        return f"SELECT * REPLACE (NULL::VARCHAR AS example_episode_id) FROM {table} WHERE {enough}"
    if mart == "persona_success" or not {"agent", "attribute"} <= columns:
        return None
    if "group_name" not in columns:
        return f"FROM {table} t WHERE NOT {_withholds('t.attribute')}"
    kept, cells = _is_open("t"), "*"
    if "stratum" in columns:
        crossing = f"t.attribute || '{CROSSED}' || t.stratum_attribute"
        is_whole = f"NOT ({_withholds(crossing)} OR {_withholds('t.stratum_attribute')})"
        kept += f" AND (stratum = 'all' OR beta NOT NULL AND {is_whole})"
    elif "reason" in columns:
        # Some figures rest on only a part of a group, such as those who did the hardest tasks.
        keys = sorted({"benchmark", "agent", "attribute", "simulator"} & columns)
        same = " AND ".join(f"t.{key} IS NOT DISTINCT FROM few.{key}" for key in keys)
        kept += (
            f" AND NOT EXISTS (FROM {table} few WHERE {same} AND few.reason = {quoted(TOO_FEW)} AND {_is_open('few')})"
        )
    if "best_minus_worst" in columns:
        cells += f" REPLACE (if({_withholds('t.attribute')}, NULL, best_minus_worst) AS best_minus_worst)"
    return f"SELECT {cells} FROM {table} t WHERE attribute = 'all' OR {kept}"


def _is_open(row: str) -> str:
    same = " AND ".join(f"g.{key} = {row}.{key}" for key in Group._fields)
    return f"EXISTS (FROM memory.main.groups g WHERE is_open AND {same})"


def _withholds(attribute: str) -> str:
    same = f"g.benchmark = t.benchmark AND g.agent = t.agent AND g.attribute = {attribute}"
    return f"EXISTS (FROM memory.main.groups g WHERE is_withheld AND {same})"


class _People(NamedTuple):
    """Those who met one agent."""

    everyone: set[str]
    # Marts of success rest on these alone, and marts of writing on everyone.
    scored: set[str]

    def are_too_few(self, some: set[str]) -> bool:
        return any(0 < count < MIN_GROUP for count in (len(some), len(some & self.scored)))


def _groups(db: duckdb.DuckDBPyConnection, marts: list[str]) -> Iterator[tuple[Group, bool, bool]]:
    """Each group, whether it is shown, and whether it is large enough and withheld all the same."""
    answers = defaultdict[str, dict[str, str]](dict)
    for person, attribute, value in db.execute(
        "SELECT participant_id, attribute, value FROM core.participant_attributes"
    ).fetchall():
        answers[attribute][person] = value
    met = defaultdict[tuple[str, str], _People](lambda: _People(set(), set()))
    for benchmark, agent, person, is_scored in db.execute(_PEOPLE).fetchall() if answers else ():
        met[benchmark, agent].everyone.add(person)
        met[benchmark, agent].scored.update([person] if is_scored else [])
    references = {
        tuple(key): name for *key, name in db.execute(f"{_REFERENCES} WHERE reference_group NOT NULL").fetchall()
    }
    used = " UNION ".join(f"SELECT benchmark, agent, attribute FROM marts.{name}" for name in marts)
    attributes = defaultdict[tuple[str, str], list[str]](list)
    for benchmark, agent, attribute in db.execute(f"{used} ORDER BY ALL").fetchall():
        attributes[benchmark, agent].append(attribute)
    for key, names in attributes.items():
        people = met[key]
        given = {name: [answers[part] for part in name.split(CROSSED)] for name in names}
        groups = {name: _members(people, given[name]) for name in names}
        large = {
            name: {one for one, theirs in groups[name].items() if not people.are_too_few(theirs)} for name in names
        }
        shown = {name: set(large[name]) for name in names}
        while True:
            for name in names:
                shown[name] = _of_attribute(
                    people, given[name], groups[name], shown[name], references.get((*key, name))
                )
            # One attribute may divide another's groups, as countries do regions.
            listed = [(name, one) for name in names for one in sorted(shown[name])]
            members = [groups[name][one] for name, one in listed]
            if not (telling := exposing(people.everyone, members) or exposing(people.scored, members)):
                break
            name, one = listed[min(telling, key=lambda at: len(members[at]))]
            shown[name].remove(one)
        for name in names:
            yield from (
                (Group(*key, name, one), one in shown[name], one in large[name] - shown[name]) for one in groups[name]
            )


def _of_attribute(
    people: _People,
    answers: list[dict[str, str]],
    groups: dict[str, set[str]],
    allowed: set[str],
    reference: str | None,
) -> set[str]:
    """Those of the `allowed` groups that can be shown, as far as this attribute or crossing alone goes."""
    if len(answers) == 1:
        return _to_show(people, groups, allowed, reference)
    # A crossing's cells add up along rows and columns, so one gap among them could be filled in from several sides.
    margins = (theirs for given in answers for theirs in _members(people, [given]).values())
    placed = set[str]().union(*groups.values())
    is_safe = allowed == groups.keys() and not any(
        people.are_too_few(one - placed) for one in (people.everyone, *margins)
    )
    return allowed if is_safe and _margins_are_shown(people, answers) else set()


def _members(people: _People, answers: list[dict[str, str]]) -> dict[str, set[str]]:
    groups = defaultdict[str, set[str]](set)
    for person in people.everyone.intersection(*answers):
        groups[CROSSED.join(given[person] for given in answers)].add(person)
    return groups


def _margins_are_shown(people: _People, answers: list[dict[str, str]]) -> bool:
    return not any(people.are_too_few(people.everyone - given.keys()) for given in answers)


def _to_show(people: _People, groups: dict[str, set[str]], large: set[str], reference: str | None) -> set[str]:
    """The smallest go first, and last of all the one that the others are compared with."""
    shown = sorted(large, key=lambda name: (name == reference, len(groups[name]), name))
    while shown and people.are_too_few(people.everyone.difference(*(groups[name] for name in shown))):
        del shown[0]
    return set(shown)
