import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

from simgap.errors import SimgapError
from simgap.store.connection import open_store
from simgap.store.simulated import Ledger, Try
from tests.support import contents, episode, stored, truth


def test_an_episode_comes_back_as_it_went_in_and_a_scored_one_is_never_replaced(workspace):
    first = replace(episode(0, "Hé\x00llo", *truth(0), survey={"a": 1.0}), benchmark="b", agent="a", simulator="s")
    late = replace(first, status="error")
    with open_store(workspace, create=True) as db:
        Ledger(db).save([Try("", first)])
        Ledger(db).save([Try("", late)])
    assert (stored(workspace), stored(workspace, "attempts")) == ([first], [late])


def test_reading_makes_no_store(workspace):
    before = contents(workspace.root)
    assert stored(workspace) == []
    assert contents(workspace.root) == before


def test_a_store_from_a_newer_release_is_refused_and_left_alone(workspace):
    with open_store(workspace, create=True):
        pass
    with closing(sqlite3.connect(workspace.store_file)) as db:
        db.execute("PRAGMA user_version = 999")
    before = contents(workspace.root)
    with pytest.raises(SimgapError, match="from a newer simgap"):
        stored(workspace)
    assert contents(workspace.root) == before


def test_a_damaged_store_is_named(workspace):
    workspace.store_file.parent.mkdir()
    workspace.store_file.write_text("not a database" * 100)
    with pytest.raises(SimgapError, match=r"store\.sqlite: .*backup"):
        stored(workspace)
