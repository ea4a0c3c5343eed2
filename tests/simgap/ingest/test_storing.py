import gzip
import json
from pathlib import Path

import pytest
from msgspec import to_builtins

from simgap.errors import InputError
from tests.samples import tau2_run, write_chat_app_log
from tests.support import build_and_show, contents, ingest, log, query, quick_build, said, stored, write_logs

PEOPLE, SIMULATED = {"agent": "bot", "human": True}, {"agent": "bot", "simulator": "s"}


@pytest.fixture
def logs(tmp_path):
    return write_logs(tmp_path / "logs.jsonl", [log(task, task % 2) for task in range(4)])


def test_repeating_an_ingest_changes_nothing_even_from_a_renamed_and_gzipped_copy(workspace, logs):
    assert ingest(workspace, logs, **SIMULATED).episodes == {"new": 4}
    before = contents(workspace.root)
    (copy := logs.with_name("copy")).write_bytes(gzip.compress(logs.read_bytes()))
    assert ingest(workspace, copy, logs, **SIMULATED).episodes == {"unchanged": 4, "repeated and counted once": 4}
    assert contents(workspace.root) == before


def test_corrected_flags_relabel(workspace, logs):
    ingest(workspace, logs, agent="typo", simulator="sim")
    quick_build(workspace)
    ids = [episode.episode_id for episode in stored(workspace)]
    assert ingest(workspace, logs, **PEOPLE).episodes == {"relabelled": 4}
    quick_build(workspace)
    assert [episode.episode_id for episode in stored(workspace)] == ids
    found = query(workspace, "SELECT agent, user_kind, simulator, episodes, success_rate FROM marts.success")
    assert [tuple(row.values()) for row in found] == [("bot", "human", None, 4, 0.5)]


def test_a_copy_without_the_reward_does_not_erase_it(workspace, tmp_path):
    for name, fields in (("a", {"reward": 1}), ("b", {})):
        ingest(workspace, write_logs(tmp_path / name, [log(0, **fields)]), **PEOPLE)
    assert [episode.recorded_reward for episode in stored(workspace)] == [1]


@pytest.mark.parametrize(
    ("more", "flags", "message"),
    [
        (["absent.json"], PEOPLE, "absent.json: cannot be read"),
        (["benchmarks/demo-retail/pack.json"], PEOPLE, "not a format"),
        ([], {}, "Add --agent NAME, and --simulator NAME or --human"),
        ([], PEOPLE | {"benchmark": "nope"}, "no benchmark 'nope'. It has demo-retail"),
        ([], PEOPLE | {"participants": Path("absent.csv")}, "absent.csv: cannot be read"),
    ],
)
def test_bad_input_leaves_the_workspace_as_it_was(workspace, logs, more, flags, message):
    before = contents(workspace.root)
    with pytest.raises(InputError, match=message):
        ingest(workspace, logs, *(workspace.root / name for name in more), **flags)
    assert contents(workspace.root) == before


def test_a_bad_record_is_set_aside_with_its_place_and_the_rest_is_stored(workspace, logs):
    write_logs(logs, [log(0), {"task_id": 1}, log(1) | {"task_id": 99}, log(2)])
    first, second = ingest(workspace, logs, **PEOPLE).set_aside()
    assert "logs.jsonl: line 2: has nothing at `messages`" in first
    assert "logs.jsonl: line 3: demo-retail has no task '99'" in second
    quick_build(workspace)
    assert [row["place"] for row in query(workspace, "FROM core.set_aside")] == ["line 2", "line 3"]
    assert query(workspace, "FROM marts.data_quality WHERE check_name = 'set_aside'")[0]["affected"] == 2
    assert len(stored(workspace)) == 2

    assert ingest(workspace, write_logs(logs, [log(0), log(1), log(2)]), **PEOPLE).set_aside() == []
    quick_build(workspace)
    assert query(workspace, "FROM core.set_aside") == []
    assert len(query(workspace, "FROM core.episodes")) == 3


def test_a_chat_app_log_is_its_folders_or_the_tables_and_the_table_may_come_later(workspace, tmp_path):
    def owners():
        return sorted((e.task_id, e.participant_id) for e in stored(workspace))

    for task, folder in enumerate(("people/ann", "people/bo", "flat", "flat")):
        write_chat_app_log(tmp_path / folder / f"{task}.json", task)
    with pytest.raises(InputError, match="Add --agent NAME"):
        ingest(workspace, tmp_path / "people")
    for folder in ("people", "flat"):
        assert [file.agreement for file in ingest(workspace, tmp_path / folder, agent="bot").files] == [{True: 1}] * 2
    assert owners() == [("0", "ann"), ("1", "bo"), ("2", None), ("3", None)]
    (table := tmp_path / "table.csv").write_text("participant_id,logs\ncy,flat/2.json; 3.json\n")
    ingest(workspace, participants=table)
    assert ingest(workspace, tmp_path / "flat", agent="bot").episodes == {"unchanged": 2}
    assert owners() == [("0", "ann"), ("1", "bo"), ("2", "cy"), ("3", "cy")]


def test_ids_join_whatever_their_case_and_both_kinds_of_orphan_are_counted(workspace, tmp_path):
    logs = [log(task, agent="bot", participant_id=who) for task, who in enumerate(("p01", " P01", "stranger"))]
    (table := tmp_path / "people.csv").write_text("Participant ID,age\nP01 ,30\nabsent,CONSENT_REVOKED\n")
    ingest(workspace, write_logs(tmp_path / "logs", logs), participants=table)
    quick_build(workspace)
    assert [row["participant_id"] for row in query(workspace, "FROM core.episodes")] == ["P01", "P01", "stranger"]
    doubts = {
        row["check_name"]: row["affected"] for row in query(workspace, "FROM marts.data_quality WHERE NOT passed")
    }
    names = ("transcript_without_participant", "participant_without_transcript", "consent_revoked")
    assert [doubts[name] for name in names] == [1, 1, 1]


def test_a_recorded_reward_is_trusted_only_when_asked_and_only_where_replay_cannot_go(workspace, tmp_path):
    own = [
        log(0, benchmark="ours", trial=n, reward=n % 2, **({"simulator": "s"} if n < 2 else {"participant_id": n}))
        for n in range(5)
    ]
    path = write_logs(tmp_path / "logs", [*own, log(0, False, benchmark="demo-retail", simulator="s", reward=1)])
    assert "--trust-reward" in ingest(workspace, path, agent="bot").set_aside()[0]
    ingest(workspace, path, agent="bot", trust_reward=True)
    assert "rests on recorded rewards" in build_and_show(workspace)
    found = query(workspace, "SELECT benchmark, successes, reward_trusted FROM marts.success")
    assert [tuple(row.values()) for row in found] == [("demo-retail", 0, False), ("ours", 1, True), ("ours", 1, True)]
    (row,) = query(workspace, "FROM marts.calibration")
    assert (row["signed_gap"], row["reward_trusted"]) == (pytest.approx(1 / 2 - 1 / 3), True)
    assert not query(workspace, "FROM marts.error_types WHERE benchmark = 'ours'")


def test_a_participant_table_may_come_later_and_be_corrected(workspace, tmp_path):
    people = [log(task, n < 5 or task == 0, agent="bot", participant_id=f"p{n}") for n in range(12) for task in (0, 1)]
    ingest(workspace, write_logs(tmp_path / "logs", people))
    assert "have no row in a participant table" in build_and_show(workspace)
    table = tmp_path / "people.csv"
    for groups, changes in (("A" * 12, {"new": 12}), ("AAAAABBBBBBC", {"unchanged": 5, "corrected": 7})):
        table.write_text("participant_id,team\n" + "".join(f"p{n},{group}\n" for n, group in enumerate(groups)))
        assert ingest(workspace, participants=table).participants == changes
        quick_build(workspace)
    found = query(workspace, "SELECT group_name, participants, success_rate, gap, reason FROM marts.disparities")
    assert [tuple(row.values()) for row in found] == [
        ("A", 5, 1.0, 0.5, None),
        ("B", 6, 0.5, 0.0, None),
        ("C", 1, None, None, "fewer than 5 people"),
    ]
    assert not query(
        workspace, "FROM marts.error_sources WHERE group_name = 'C' AND coalesce(failures, attributed) >= 0"
    )


def test_marts_do_not_depend_on_the_order_of_ingest(workspace, tmp_path):
    everyone = [
        log(t, (t + n) % 3, agent="bot", trial=n, **({"simulator": "s"} if n < 3 else {"participant_id": n}))
        for t in range(9)
        for n in range(7)
    ]
    marts = []
    for order in (everyone, everyone[::-1]):
        workspace.store_file.unlink(missing_ok=True)
        ingest(workspace, write_logs(tmp_path / "logs", order))
        quick_build(workspace)
        marts.append(
            [query(workspace, f"FROM marts.{name}") for name in ("success", "calibration", "calibration_levels")]
        )
    assert all(marts[0])
    assert marts[0] == marts[1]


def test_everything_in_a_folder_that_is_not_read_is_named_with_why(workspace, tmp_path):
    (folder := tmp_path / "runs" / ".git").mkdir(parents=True)
    names = [".git", "a.json.part", "gone", "loop", *(f"notes-{number:02}.txt" for number in range(12))]
    for name in (".git/config", "a.json.part", *names[4:]):
        (folder.parent / name).write_text("text")
    (folder.parent / "gone").symlink_to("nowhere")
    (folder.parent / "loop").symlink_to(tmp_path)
    with pytest.raises(InputError, match=r"notes-11.txt: passed over: no episodes"):
        ingest(workspace, folder.parent, **PEOPLE)
    write_logs(folder.parent / "logs.jsonl", [log(0)])
    assert sorted(path.name for path in ingest(workspace, folder.parent, **PEOPLE).passed_over) == names


def test_a_conversation_that_breaks_off_at_an_empty_message_is_a_simulators_error_but_not_a_persons(workspace, logs):
    write_logs(logs, [{"task_id": 0, "messages": said("Hi", "Yes?", *more)} for more in ([" "], ["", "Hello?"])])
    for flags, reasons in ((SIMULATED, ["log_end", "user_no_reply"]), (PEOPLE, ["log_end", "log_end"])):
        ingest(workspace, logs, **flags)
        assert sorted(episode.reason for episode in stored(workspace)) == reasons


def test_doubts_about_task_versions_and_recorded_judges_reach_the_warehouse(workspace, tau2, tmp_path):
    def on_version(task_id, words, **fields):
        task = to_builtins(tau2.tasks[str(task_id)])
        return log(task_id, task=task | {"instruction": task["instruction"] + words}, **fields)

    logs = [log(task, participant_id="p") for task in (2, 3)]
    logs += [on_version(2, " Say no.", simulator="old"), on_version(3, "\n", simulator="old"), log(2, simulator="new")]
    logs.append(log(1, simulator="new", reason="user_stop", recorded_parts={"NL_ASSERTION": True}))
    ingest(workspace, write_logs(tmp_path / "logs", logs), agent="bot")
    short = tau2_run("user_stop")
    short["simulations"][0]["reward_info"]["nl_assertions"] = []
    (path := tmp_path / "short.json").write_text(json.dumps(short))
    ingest(workspace, path, benchmark="no-pack", trust_reward=True)

    shown = " ".join(build_and_show(workspace).split())
    assert "bot with old on demo-retail: people and this simulator were given different versions of task 2," in shown
    assert shown.count("different versions") == 1
    assert "1 of 2 episodes rest on a recorded judge's pass" in shown
    (trusted,) = query(workspace, "FROM core.episodes WHERE reward_trusted")
    assert (trusted["success"], trusted["unjudged"]) == (None, True)
