"""An ingest by worker processes equals one by a single process."""

import gzip
import json
import shutil

import pytest

from simgap._util.files import json_blocks
from simgap.episode.origins import Names
from simgap.errors import InputError
from simgap.ingest import reading
from simgap.ingest.storing import ingest_files
from simgap.study.workspace import Workspace
from tests.samples import chat_app, tau2_run
from tests.support import log, stored, write_logs


@pytest.fixture
def files(tmp_path):
    (folder := tmp_path / "files").mkdir()
    logs = [log(trial % 20, trial=trial, participant_id=f"p{trial % 7}") for trial in range(900)]
    write_logs(folder / "sound.jsonl", [*logs[:200], {"task_id": 1, "messages": "none"}])
    lines = [json.dumps(one) for one in logs[200:400]]
    (folder / "damaged-line.jsonl").write_text("\n".join([*lines[:150], '{"task_id": oops', *lines[150:]]))
    (folder / "list.json.gz").write_bytes(gzip.compress(json.dumps(logs[400:600], indent=2).encode()))
    (folder / "nan.json").write_text(json.dumps([*logs[600:750], log(0, note=float("nan")), *logs[750:]]))
    (folder / "cut-short.json").write_text(json.dumps(logs[:300])[:-40])
    (folder / "first-record-damaged.json").write_text('[{"task_id": oops}]')
    (folder / "app.json").write_text(json.dumps(chat_app(1, "noon")))
    (folder / "tau2.json").write_text(json.dumps(tau2_run("user_stop")))
    (folder / "other.json").write_text('{"not": "episodes"}')
    return folder


@pytest.mark.parametrize("small_file", [0, 1 << 30], ids=["by block", "by file"])
def test_workers_store_and_report_what_one_process_does(workspace, files, tmp_path, monkeypatch, small_file):
    other = Workspace(shutil.copytree(workspace.root, tmp_path / "other"))
    flags = Names(agent="bot", human=True, trust_reward=True)
    alone = ingest_files(other, [files], flags, None)
    assert alone.episodes["new"] > 900
    assert len(alone.set_aside()) == 4

    monkeypatch.setattr(reading, "WORTH_WORKERS", 0)
    monkeypatch.setattr(reading, "SMALL_FILE", small_file)
    monkeypatch.setattr(json_blocks, "BLOCK", 9000)
    with pytest.raises(InputError, match=r"first-record-damaged.json: line 1, column 14: not JSON"):
        ingest_files(workspace, [files / "sound.jsonl", files / "first-record-damaged.json"], flags, None)
    assert stored(workspace) == []
    assert ingest_files(workspace, [files], flags, None) == alone
    assert stored(workspace) == stored(other)
