"""Ingest and grading on a real scheduler and worker processes on loopback, which cannot see the workspace."""

import os
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest
from distributed import Client

from simgap._util import workers as spreading
from simgap._util.files import json_blocks
from simgap._util.progress import warn_once
from simgap.ingest import reading
from simgap.study.workspace import Workspace
from simgap.warehouse.connection import PUBLISHED, connect
from simgap.warehouse.core import shards
from tests.dask_cluster import dask_cluster
from tests.support import ingest, log, quick_build, write_logs


def tables(workspace):
    with connect(workspace.warehouse) as db:
        names = [name for name, _ in db.execute(PUBLISHED).fetchall() if name != "core.build"]
        timeless = "COLUMNS(lambda name: name NOT IN ('stored_at', 'started_at'))"
        return {name: sorted(map(repr, db.execute(f"SELECT {timeless} FROM {name}").fetchall())) for name in names}


def small_pieces(monkeypatch):
    monkeypatch.setattr(reading, "WORTH_DASK", 0)
    monkeypatch.setattr(json_blocks, "BLOCK", 2000)
    monkeypatch.setattr(shards, "SHARD", 4)


@pytest.mark.parametrize("allowed", [False, True])
def test_peoples_words_reach_a_cluster_only_where_the_study_allows_it(workspace, tmp_path, monkeypatch, allowed):
    small_pieces(monkeypatch)
    theirs = [log(task, participant_id=task) for task in range(12)]
    for one in theirs:
        one["messages"][0]["content"] += " My quokka is ill."
    logs = write_logs(tmp_path / "logs", [*theirs, *(log(task, simulator="sim") for task in range(12))])
    sent, submit = [], Client.submit

    def listen(client, *given, **named):
        sent.extend(given[1:])
        return submit(client, *given, **named)

    with dask_cluster(tmp_path, 1) as (setting, _), patch.object(Client, "submit", listen):
        workspace.study_file.write_text(setting + ("\nallow_human_text = true" if allowed else ""))
        ingest(workspace, logs, agent="bot")
        quick_build(workspace)
    assert len(tables(workspace)["core.episodes"]) == 24 and sent
    # A file travels as text, and a stored episode compressed, beside its kind.
    payloads = [one for one in sent if isinstance(one, bytes)]
    assert [any(word in one for one in payloads) for word in (b"quokka", b"\x05human")] == [allowed] * 2


def test_a_cluster_gives_the_tables_of_one_machine_though_a_worker_is_killed_in_each_stage(
    workspace, tmp_path, monkeypatch
):
    logs = [log(task, task % 3, simulator=name) for task in range(24) for name in ("one", "other")]
    # A relative path, which leads nowhere from the workers' folder.
    monkeypatch.chdir(tmp_path)
    path, spread = write_logs(tmp_path / "logs", logs), Workspace(shutil.copytree(workspace.root, Path("spread")))
    ingest(workspace, path, agent="bot")
    quick_build(workspace)

    small_pieces(monkeypatch)
    result, fetched = spreading.Workers._result, []
    with dask_cluster(tmp_path, 3) as (setting, workers):

        def kill_one_with_work_in_hand(pool, future):
            fetched.append(pool)
            if fetched.count(pool) == 2:
                # One that holds what all the pieces need, and has more of them to do.
                (holder, *_), pids = pool._cluster.who_has([pool._sent])[pool._sent.key], pool._cluster.run(os.getpid)
                (worker,) = (one for one in workers if one.pid == pids[holder])
                worker.kill()
                worker.wait()
            return result(pool, future)

        spread.study_file.write_text(f"{setting}\nallow_human_text = true")
        with patch.object(spreading.Workers, "_result", kill_one_with_work_in_hand):
            assert ingest(spread, path, agent="bot").episodes["new"] == 48
            quick_build(spread)
        assert sum(worker.poll() is not None for worker in workers) == 2
    assert tables(spread) == tables(workspace)


def test_without_its_cluster_a_build_warns_and_works_here(workspace, tmp_path, monkeypatch, capsys):
    small_pieces(monkeypatch)
    warn_once.cache_clear()
    monkeypatch.setattr(spreading, "CONNECT_SECONDS", 0.1)
    workspace.study_file.write_text('[dask]\nscheduler = "tcp://127.0.0.1:1"')
    ingest(workspace, write_logs(tmp_path / "logs", [log(task, simulator="s") for task in range(6)]), agent="bot")
    quick_build(workspace)
    assert len(tables(workspace)["core.episodes"]) == 6
    assert "no Dask scheduler answers at tcp://127.0.0.1:1. Working on this machine." in capsys.readouterr().err
