"""Logs that Inspect AI wrote: see tests/traces."""

import gzip
import json
import zipfile

import pytest

from simgap.episode.origins import Names
from simgap.errors import InputError
from simgap.ingest.options import Options
from simgap.ingest.storing import ingest_files
from tests.simgap.ingest.formats.test_traces import TRACES, script
from tests.support import stored
from tests.traces.conversations import HOURS, LAMP, SHADE


def ingest(workspace, path, *fields):
    return ingest_files(workspace, [path], Names(simulator="script", trust_reward=True), None, Options(fields))


@pytest.fixture
def log():
    return json.loads(gzip.decompress((TRACES / "inspect.json.gz").read_bytes()))


@pytest.mark.parametrize("name", ["inspect.json.gz", "inspect.eval"])
def test_a_sample_is_an_episode_with_its_score(workspace, name):
    ingest(workspace, TRACES / name)
    found = {one.task_id: (script(one), one.recorded_reward) for one in stored(workspace)}
    assert found == {"lamp": (LAMP, 1), "hours": (HOURS, 0), "shade": (SHADE, 1)}
    assert {(one.benchmark, one.agent, one.trial) for one in stored(workspace)} == {("lamps", "openai-api/shop/bot", 0)}


def test_one_of_several_scores_must_be_chosen_and_an_error_is_no_failure(workspace, tmp_path, log):
    for sample in log["samples"]:
        sample["scores"]["tone"] = {"value": "P"}
    log["samples"][0]["error"] = {"message": "overloaded"}
    (path := tmp_path / "log.json").write_text(json.dumps(dict(reversed(log.items()))))
    with pytest.raises(InputError, match=r"sample 1: has the scores includes, tone\. Choose one"):
        ingest(workspace, path)
    with pytest.raises(InputError, match="--success-at"):
        ingest(workspace, path, "reward=scores.tone.value")
    ingest_files(
        workspace,
        [path],
        Names(simulator="s", trust_reward=True, success_at=1),
        None,
        Options(("reward=scores.tone.value",)),
    )
    assert sorted((one.status, one.recorded_reward) for one in stored(workspace)) == [
        ("error", 0.5),
        *[("finished", 0.5)] * 2,
    ]


def test_an_older_archive_of_a_run_that_never_ended_is_read(workspace, tmp_path, log):
    with zipfile.ZipFile(path := tmp_path / "old.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("_journal/start.json", json.dumps({"eval": log["eval"]}))
        archive.writestr("samples/hours_epoch_1.json", json.dumps(log["samples"][0]))
    ingest(workspace, path)
    assert list(map(script, stored(workspace))) == [HOURS]


def test_damage_costs_one_sample_and_a_cut_archive_is_refused(workspace, tmp_path):
    content = bytearray((TRACES / "inspect.eval").read_bytes())
    (path := tmp_path / "log.eval").write_bytes(content[:-200])
    with pytest.raises(InputError, match="damaged or cut short"):
        ingest(workspace, path)
    content[content.index(b"samples/lamp_epoch_1.json") + 900] ^= 0xFF
    path.write_bytes(content)
    (aside,) = ingest(workspace, path).set_aside()
    assert "samples/lamp_epoch_1.json: is damaged" in aside
    assert len(stored(workspace)) == 2
