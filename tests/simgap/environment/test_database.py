"""Whatever a tool does to `db` must act as it does on plain dicts and lists, for its own conversation alone."""

import copy
import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simgap.environment.database import Database, SharedTables
from simgap.environment.rules import TAU2

TABLES = {
    "loans": {"a": {"n": 1, "tags": ["x", "y"]}, "b": {"n": 2, "who": {"id": 7}}},
    "log": [{"at": 1}, 2],
    "next": 3,
}
values = st.sampled_from([0, 2.0, "z", None, [], [1, {"k": 1}], {"k": [1]}])
ON_DICTS = (
    lambda d, key, value: d.__setitem__(key, value),
    lambda d, key, value: d.pop(key, None),
    lambda d, key, value: d.setdefault(key, value),
    lambda d, key, value: d.update({key: value}),
    lambda d, key, value: d.clear(),
)
ON_LISTS = (
    lambda items, key, value: items.append(value),
    lambda items, key, value: items and items.pop(0),
    lambda items, key, value: items.insert(0, value),
    lambda items, key, value: items.sort(key=json.dumps),
    lambda items, key, value: items.__iadd__([value]),
)
steps = st.tuples(st.integers(0, 20), st.integers(0, 4), st.sampled_from(["a", "n", "new"]), values)


def containers(value):
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list):
            yield item
            yield from containers(item)


def change(tables, where, how, key, value):
    # In an order that owes nothing to the order of keys.
    found = sorted(containers(tables), key=lambda one: json.dumps(one, sort_keys=True))
    target = found[where % len(found)]
    (ON_DICTS if isinstance(target, dict) else ON_LISTS)[how](target, key, copy.deepcopy(value))
    tables["next"] += 1


def contents(db):
    with db.transaction() as tables:
        return json.loads(json.dumps(tables))


@settings(max_examples=300)
@given(st.lists(st.tuples(st.lists(steps, max_size=3), st.booleans()), max_size=5))
def test_changes_act_as_on_plain_dicts_a_failed_call_leaves_none_and_nobody_else_sees_them(calls):
    shared = SharedTables(copy.deepcopy(TABLES), TAU2)
    db, plain = Database(shared), copy.deepcopy(TABLES)
    for changes, fails in calls:
        with suppress(ZeroDivisionError), db.transaction() as tables:
            twin = json.loads(json.dumps(tables))
            assert twin == plain
            for step in changes:
                change(tables, *step)
                change(twin, *step)
            plain = 1 / 0 if fails else twin
    with db.reading() as tables:
        assert tables == plain
    assert contents(db) == plain
    assert bool(db.changed_from(Database(shared))) == (plain != TABLES)
    assert contents(Database(shared)) == shared.original == TABLES


def test_a_part_that_was_kept_cannot_be_changed_later():
    with Database(SharedTables(copy.deepcopy(TABLES), TAU2)).transaction() as tables:
        kept = tables["loans"]["a"]
        assert type(copy.deepcopy(kept)["tags"]) is list
    with pytest.raises(RuntimeError, match="after its call had ended"):
        kept["n"] = 5
