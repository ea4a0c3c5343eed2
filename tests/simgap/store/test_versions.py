"""A store of version 1 comes to share its texts, and is whole wherever that is stopped."""

import itertools
import os
import resource
import shutil
import signal
import sqlite3
from contextlib import closing

import msgspec
import pytest
import zstandard

from simgap.errors import SimgapError
from simgap.store import texts
from simgap.store.connection import open_store
from simgap.store.rows import COLUMNS, to_row
from simgap.store.versions import first_tables
from simgap.study.workspace import Workspace
from tests.killing import killed_at
from tests.support import episode, stored

POLICY = " ".join(f"{number * 7919 % 10007}" for number in range(3000))


@pytest.fixture
def episodes(workspace):
    """In a store of version 1, as whole transcripts. The last is also a failed try."""
    made = [episode(0, f"Hello {number}", ("look", {}, POLICY)) for number in range(40)]
    names = [name for name in COLUMNS if name not in ("texts", "suite")]
    workspace.store_file.parent.mkdir()
    workspace.scratch.mkdir()
    with closing(sqlite3.connect(workspace.store_file, isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA user_version = 1")
        first_tables(db)
        for table, one in [*(("episodes", one) for one in made), ("attempts", made[-1])]:
            row = to_row(one, "simulated") | {"body": zstandard.compress(msgspec.json.encode(one))}
            db.execute(f"INSERT INTO {table} ({', '.join(names)}) VALUES (:{', :'.join(names)})", row)
    return sorted(made, key=lambda one: one.episode_id), made[-1:]


def compact(workspace):
    with open_store(workspace):
        pass


def read_from_disk(workspace):
    texts.zstd.unpacked.clear()
    return stored(workspace), stored(workspace, "attempts")


def is_compact(workspace):
    whole = [f"SELECT count(*) FROM {table} WHERE texts IS NULL" for table in ("episodes", "attempts")]
    queries = (*whole, "SELECT count(*) FROM texts", "PRAGMA freelist_count")
    with open_store(workspace) as db:
        return [db.execute(query).fetchone()[0] for query in queries] == [0, 0, 1, 0]


def test_a_migration_that_is_killed_at_any_step_loses_nothing_and_is_finished(workspace, episodes, tmp_path):
    for step in itertools.count():
        copy = Workspace(shutil.copytree(workspace.root, tmp_path / str(step)))
        was_killed = killed_at(step, lambda copy=copy: compact(copy))
        assert read_from_disk(copy) == episodes
        assert is_compact(copy) or was_killed
        if not was_killed:
            break
    assert step > 2


def test_a_disk_that_fills_at_any_point_loses_nothing_and_the_next_try_finishes(workspace, episodes, tmp_path):
    finished = []
    for room in range(40_000, 1_000_000, 100_000):
        copy = Workspace(shutil.copytree(workspace.root, tmp_path / str(room)))
        if not (pid := os.fork()):
            try:
                signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
                resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
                compact(copy)
                os._exit(0)
            except SimgapError:
                os._exit(2)
            finally:
                os._exit(1)
        finished.append(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        assert read_from_disk(copy) == episodes
    assert finished[0] == 2 and set(finished) == {0, 2}
