import json
from unittest.mock import patch

import pandas as pd
import pytest

import simgap
from simgap.environment.pack import Pack
from tests.support import log


def test_a_pandas_frame_with_float_ids_and_gaps_is_analysed():
    people = pd.DataFrame({"task_id": [0, 1] * 10, "success": [1, 0] * 9 + [None, 0], "participant_id": range(20)})
    simulated = pd.DataFrame({"task_id": [0, 1], "success": [1, 1], "simulator": "s"})
    found = simgap.analyse(pd.concat([people, simulated]), pd.DataFrame({"Participant id": range(20), "Age": 20.0}))
    assert found["calibration"].select("group_name", "human_episodes").rows() == [("all", 19), ("18–34", 19)]
    assert found["calibration"]["signed_gap"][0] == pytest.approx(10 / 19)
    assert found["rankings"].is_empty() and "verdict" in found["rankings"].columns


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"task_id": [1], "simulator": ["s"]}, {}, "no column success"),
        ({"task_id": [1], "success": [1]}, {}, "who the user was"),
        ({"task_id": [1], "success": [0.5], "simulator": ["s"]}, {}, "true or false"),
        ({"task_id": [1], "success": [1], "simulator": ["s"], "participant_id": ["p"]}, {}, "both"),
        ({"task_id": [1], "success": [1], "simulator": ["s"]}, {"margn": 0.1}, "margn"),
    ],
)
def test_a_bad_frame_is_refused_with_its_cause(columns, settings, message):
    with pytest.raises(simgap.InputError, match=message):
        simgap.analyse(columns, **settings)


def test_one_episode_is_graded_and_a_bad_one_refused(pack):
    assert simgap.grade(log(8), pack.folder) == simgap.Grade(True, "finished", True, True)
    with pytest.raises(simgap.InputError, match="task_id"):
        simgap.grade({"messages": []}, pack.folder)


def test_a_loop_reads_its_pack_once_and_again_when_a_file_changes(pack):
    with patch.object(Pack, "open", wraps=Pack.open) as opened:
        assert [simgap.grade(log(task), pack.folder).success for task in range(3)] == [True] * 3
        assert opened.call_count == 1
    tasks = json.loads((pack.folder / "tasks.json").read_text())
    tasks[0]["outputs"] = ["never said"]
    (pack.folder / "tasks.json").write_text(json.dumps(tasks))
    assert simgap.grade(log(0), pack.folder).success is False
