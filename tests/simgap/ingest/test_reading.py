"""An ingest by worker processes equals one by a single process."""

import gzip
import json
import pickle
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


@pytest.mark.parametrize("kind", ["rows", "traces"])
def test_workers_make_the_same_episodes_of_a_file_that_is_read_whole(workspace, tmp_path, monkeypatch, kind):
    def records(number):
        said = [{"role": "user", "content": f"Order {number}?"}, {"role": "assistant", "content": "It has left."}]
        if kind == "rows":
            return [{"conversation_id": number, **one} for one in said]
        call = {"id": "a", "traceId": f"t{number}", "type": "GENERATION", "startTime": number}
        return [call | {"input": said[:1], "output": said[1]}]

    lines = [json.dumps(one) for number in range(900) for one in records(number)]
    (path := tmp_path / "chats.jsonl").write_text("\n".join([*lines[:700], '{"id": "cut', *lines[700:]]))
    other = Workspace(shutil.copytree(workspace.root, tmp_path / "other"))
    flags = Names(benchmark="help", agent="bot", human=True)
    alone = ingest_files(other, [path], flags, None)
    assert (alone.episodes["new"], len(alone.set_aside())) == (900, 1)

    monkeypatch.setattr(reading, "RECORDS_ALONE", 10)
    assert ingest_files(workspace, [path], flags, None) == alone
    assert stored(workspace) == stored(other)


def test_a_record_too_deep_to_send_to_a_worker_is_set_aside_alone():
    deep = json.loads("[" * 700 + "]" * 700)
    sent = pickle.loads(reading._packed([("line 1", {"id": 1}), ("line 2", {"id": deep})]))
    assert sent == [("line 1", {"id": 1}), ("line 2", reading.TOO_DEEP)]


def test_a_stray_byte_far_into_a_table_is_named_by_its_line(workspace, tmp_path):
    rows = b"id,role,text\n" + b"1,user,caf\xc3\xa9\n1,bot,Yes\n" * 40_000
    (path := tmp_path / "chats.csv").write_bytes(rows + b"2,user,caf\xe9\n")
    with pytest.raises(InputError, match=r"chats.csv: line 80002: is not UTF-8"):
        ingest_files(workspace, [path], Names(benchmark="help", agent="bot", human=True))
