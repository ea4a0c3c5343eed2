import gzip
import json

import pytest

from tests.support import ROOT, contents, log, query, stored, write_logs


@pytest.fixture
def logs(tmp_path):
    return write_logs(tmp_path / "logs.jsonl", [log(task, task % 2) for task in range(4)])


def test_repeating_an_ingest_changes_nothing_even_from_a_renamed_and_gzipped_copy(simgap, workspace, logs):
    flags = ("--agent", "bot", "--simulator", "sim", "--no-build")
    assert "Episodes: 4 new." in simgap("ingest", logs, *flags).out
    before = contents(workspace.root)
    (copy := logs.with_name("copy")).write_bytes(gzip.compress(logs.read_bytes()))
    assert "Episodes: 4 unchanged, 4 repeated and counted once." in simgap("ingest", copy, logs, *flags).out
    assert contents(workspace.root) == before


def test_corrected_flags_relabel(simgap, workspace, logs):
    simgap("ingest", logs, "--agent", "typo", "--simulator", "sim")
    ids = [episode.episode_id for episode in stored(workspace)]
    assert "4 relabelled" in simgap("ingest", logs, "--agent", "bot", "--human").out
    assert [episode.episode_id for episode in stored(workspace)] == ids
    found = query(workspace, "SELECT agent, user_kind, simulator, episodes, success_rate FROM marts.success")
    assert [tuple(row.values()) for row in found] == [("bot", "human", None, 4, 0.5)]


def test_a_copy_without_the_reward_does_not_erase_it(simgap, workspace, tmp_path):
    for name, fields in (("a", {"reward": 1}), ("b", {})):
        simgap("ingest", write_logs(tmp_path / name, [log(0, **fields)]), "--agent", "bot", "--human", "--no-build")
    assert [episode.recorded_reward for episode in stored(workspace)] == [1]


@pytest.mark.parametrize(
    ("last", "flags", "message"),
    [
        (log(1), ["--agent", "bot", "--human", "absent.json"], "absent.json: cannot be read"),
        (log(1), ["--agent", "bot", "--human", "benchmarks/demo-retail/pack.json"], "not a format"),
        (log(1), [], "Add --agent NAME, and --simulator NAME or --human"),
        (log(1), ["--agent", "bot", "--human", "--benchmark", "nope"], "no benchmark 'nope'. It has demo-retail"),
        (log(1), ["--human", "--simulator", "s"], "not both"),
        (log(1), ["--agent", "bot", "--human", "--participants", "absent.csv"], "absent.csv: cannot be read"),
    ],
)
def test_bad_input_leaves_the_workspace_as_it_was(simgap, workspace, logs, last, flags, message):
    before = contents(workspace.root)
    ran = simgap("ingest", logs, write_logs(logs.with_name("bad.jsonl"), [log(5), last]), *flags)
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err
    assert contents(workspace.root) == before


def test_a_bad_record_is_set_aside_with_its_place_and_the_rest_is_stored(simgap, workspace, logs):
    write_logs(logs, [log(0), {"task_id": 1}, log(1) | {"task_id": 99}, log(2)])
    ran = simgap("ingest", logs, "--agent", "bot", "--human")
    assert ran.status == 1
    assert "logs.jsonl: line 2: Object missing required field `messages`" in ran.err
    assert "logs.jsonl: line 3: demo-retail has no task '99'" in ran.err
    assert [row["place"] for row in query(workspace, "FROM core.set_aside")] == ["line 2", "line 3"]
    assert query(workspace, "FROM marts.data_quality WHERE check_name = 'set_aside'")[0]["affected"] == 2
    assert len(stored(workspace)) == 2

    write_logs(logs, [log(0), log(1), log(2)])
    assert simgap("ingest", logs, "--agent", "bot", "--human").status == 0
    assert query(workspace, "FROM core.set_aside") == []
    assert len(query(workspace, "FROM core.episodes")) == 3


def test_folders_and_globs_are_searched_and_one_bad_file_costs_only_itself(simgap, workspace, tmp_path):
    (folder := tmp_path / "runs" / "deep").mkdir(parents=True)
    for task in range(3):
        write_logs(folder / f"{task}.jsonl", [log(task, agent="bot", simulator="s")])
    assert "2 files: 2 episodes" in simgap("ingest", tmp_path / "runs/**/[01].jsonl", "--no-build").out
    (folder / "LICENSE").write_text("MIT")
    (folder / "cut.json").write_text(f"[{json.dumps(log(7, agent='bot', simulator='s'))}, {{")
    ran = simgap("ingest", folder.parent, "--no-build")
    assert ran.status == 1
    assert "Passed over 1 files" in ran.out
    assert "cut.json: whole file" in ran.err
    assert sorted(episode.task_id for episode in stored(workspace)) == ["0", "1", "2"]


def test_a_conversation_in_two_files_counts_once_but_twins_in_one_file_both_count(simgap, workspace, tmp_path):
    first = write_logs(tmp_path / "first", [log(0, trial=0), log(0, trial=1), log(1)])
    second = write_logs(tmp_path / "second", [log(0, trial=7), log(1), log(2)])
    ran = simgap("ingest", second, first, "--agent", "bot", "--simulator", "s")
    assert "3 conversations are in more than one file" in ran.out
    found = query(workspace, "SELECT task_id, trial FROM core.episodes ORDER BY ALL")
    assert [tuple(row.values()) for row in found] == [("0", 0), ("0", 1), ("1", 0), ("2", 0)]


def test_copies_of_a_persons_conversation_count_once_and_a_corrected_id_replaces_the_old(simgap, workspace, tmp_path):
    flags = ("--agent", "bot", "--human", "--no-build")
    simgap("ingest", write_logs(tmp_path / "a", [log(0, participant_id="typo"), log(1, participant_id="p")]), *flags)
    fixed = write_logs(tmp_path / "a", [log(0, participant_id="p"), log(1, participant_id="p")])
    assert "1 old ones replaced by their corrected record" in simgap("ingest", fixed, *flags).out
    copies = [log(0, trial=5, participant_id="P"), log(1, trial=5), log(1, participant_id="another")]
    simgap("ingest", write_logs(tmp_path / "b", copies), *flags, "--batch", "wave2")
    ran = simgap("ingest", write_logs(tmp_path / "c", [log(0, trial=9)]), "--agent", "bot", "--simulator", "s")
    assert "1 conversations are in two files under different agents or users" in ran.out
    found = query(
        workspace, "SELECT task_id, lower(participant_id) FROM core.episodes WHERE simulator IS NULL ORDER BY ALL"
    )
    assert [tuple(row.values()) for row in found] == [("0", "p"), ("1", "another"), ("1", "p")]


def test_a_small_new_batch_and_a_simulator_with_little_evidence_do_not_pass_for_the_answer(simgap, tmp_path):
    logs = [log(task, task % 2, participant_id=task) for task in range(8)]
    logs += [log(task, name == "a", simulator=name) for name in "ab" for task in range(8)]
    logs += [log(0, False, simulator="lucky"), log(1, simulator="a", batch="9999-01-01", trial=1)]
    logs += [log(task, task in (1, 3), simulator="c") for task in range(8)]
    out = simgap("ingest", write_logs(tmp_path / "logs", logs), "--agent", "bot").out
    assert "Closest to people: c" in out
    assert "its newest batch, 9999-01-01, with 1 episodes; batch main has 8" in out


def test_logs_without_their_tool_calls_are_called_out_before_any_figure(simgap, workspace, tmp_path):
    def stripped(record, keep):
        return record | {"messages": list(filter(keep, record["messages"]))}

    whole = [log(task, task > 0, participant_id=f"p{n}", trial=n) for task in range(6) for n in range(3)]
    flags = ("--agent", "bot")
    assert "Do not rely" not in simgap("ingest", write_logs(tmp_path / "whole", whole), *flags).out
    for name, keep in (
        ("text", lambda message: message["role"] != "tool" and not message.get("tool_calls")),
        ("calls", lambda message: message["role"] != "tool"),
    ):
        # A third of people's episodes: only their file gives them away.
        thin = [stripped(log(task, participant_id=name), keep) for task in range(8)]
        out = simgap("ingest", path := write_logs(tmp_path / name, thin), *flags).out
        assert out.index("Do not rely on the figures with people: 8 episodes") < out.index("95% interval")
        page = (workspace.report / "index.html").read_text()
        assert page.index("Do not rely") < page.index("Can a simulator stand in")
        assert "UTC from 26 episodes" in page
        assert "Do not rely" not in simgap("retract", path).out


def test_one_odd_episode_in_a_file_of_its_own_does_not_discredit_the_rest(simgap, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    for task in range(6):
        write_logs(folder / f"{task}.jsonl", [log(task, task > 0)])
    out = simgap("ingest", folder, "--agent", "bot", "--human").out
    assert "no tool call" not in out
    assert "6 of 6 episodes have no `participant_id`" in out


def test_a_recorded_reward_is_trusted_only_when_asked_and_only_where_replay_cannot_go(simgap, workspace, tmp_path):
    own = [
        log(0, benchmark="ours", trial=n, reward=n % 2, **({"simulator": "s"} if n < 2 else {"participant_id": n}))
        for n in range(5)
    ]
    path = write_logs(tmp_path / "logs", [*own, log(0, False, benchmark="demo-retail", simulator="s", reward=1)])
    assert "--trust-reward" in simgap("ingest", path, "--agent", "bot", "--no-build").err
    assert "rests on recorded rewards" in simgap("ingest", path, "--agent", "bot", "--trust-reward").out
    found = query(workspace, "SELECT benchmark, successes, reward_trusted FROM marts.success")
    assert [tuple(row.values()) for row in found] == [("demo-retail", 0, False), ("ours", 1, True), ("ours", 1, True)]
    (row,) = query(workspace, "FROM marts.calibration")
    assert (row["signed_gap"], row["reward_trusted"]) == (pytest.approx(1 / 2 - 1 / 3), True)
    assert not query(workspace, "FROM marts.error_types WHERE benchmark = 'ours'")


def test_ids_join_whatever_their_case_and_both_kinds_of_orphan_are_counted(simgap, workspace, tmp_path):
    logs = [log(task, agent="bot", participant_id=who) for task, who in enumerate(("p01", " P01", "stranger"))]
    (table := tmp_path / "people.csv").write_text("Participant ID,age\nP01 ,30\nabsent,CONSENT_REVOKED\n")
    simgap("ingest", write_logs(tmp_path / "logs", logs), "--participants", table)
    assert [row["participant_id"] for row in query(workspace, "FROM core.episodes")] == ["P01", "P01", "stranger"]
    doubts = {
        row["check_name"]: row["affected"] for row in query(workspace, "FROM marts.data_quality WHERE NOT passed")
    }
    names = ("transcript_without_participant", "participant_without_transcript", "consent_revoked")
    assert [doubts[name] for name in names] == [1, 1, 1]


def test_a_bad_study_stops_an_ingest_before_it_stores_anything(simgap, workspace, logs):
    workspace.study_file.write_text("trails = 3")
    ran = simgap("ingest", logs, "--agent", "bot", "--human")
    assert ran.status == 2
    assert "study.toml: line 1, trails" in ran.err
    assert not workspace.store_file.exists()


def test_people_and_simulators_under_different_agent_names_are_pointed_out(simgap, tmp_path):
    mixed = [log(0, agent="GPT-4o", participant_id="p"), log(0, agent="gpt-4o", simulator="s")]
    out = simgap("ingest", write_logs(tmp_path / "logs", mixed)).out
    assert "People talked to GPT-4o on demo-retail; simulators to gpt-4o on demo-retail" in out
    assert "same --agent" in out


def test_a_participant_table_may_come_later_and_be_corrected(simgap, workspace, tmp_path):
    people = [log(task, n < 5 or task == 0, agent="bot", participant_id=f"p{n}") for n in range(12) for task in (0, 1)]
    assert "have no row in a participant table" in simgap("ingest", write_logs(tmp_path / "logs", people)).out
    table = tmp_path / "people.csv"
    for groups, change in (("A" * 12, "12 new"), ("AAAAABBBBBBC", "5 unchanged, 7 corrected")):
        table.write_text("participant_id,team\n" + "".join(f"p{n},{group}\n" for n, group in enumerate(groups)))
        assert f"Participants: {change}" in simgap("ingest", "--participants", table).out
    found = query(workspace, "SELECT group_name, participants, success_rate, gap, reason FROM marts.disparities")
    assert [tuple(row.values()) for row in found] == [
        ("A", 5, 1.0, 0.5, None),
        ("B", 6, 0.5, 0.0, None),
        ("C", 1, None, None, "fewer than 5 people"),
    ]
    assert not query(
        workspace, "FROM marts.error_sources WHERE group_name = 'C' AND coalesce(failures, attributed) >= 0"
    )


def test_marts_do_not_depend_on_the_order_of_ingest(simgap, workspace, tmp_path):
    everyone = [
        log(t, (t + n) % 3, agent="bot", trial=n, **({"simulator": "s"} if n < 3 else {"participant_id": n}))
        for t in range(9)
        for n in range(7)
    ]
    marts = []
    for order in (everyone, everyone[::-1]):
        workspace.store_file.unlink(missing_ok=True)
        simgap("ingest", write_logs(tmp_path / "logs", order))
        marts.append(
            [query(workspace, f"FROM marts.{name}") for name in ("success", "calibration", "calibration_levels")]
        )
    assert all(marts[0])
    assert marts[0] == marts[1]


def test_the_example_inputs_ingest(simgap, workspace):
    data = ROOT / "data"
    assert (
        simgap("ingest", data / "chat-logs.jsonl", "--participants", data / "participants.csv", "--no-build").status
        == 0
    )
    assert simgap("ingest", data / "tau-results.json", "--agent", "demo-agent", "--simulator", "example").status == 0
    found = query(workspace, "SELECT user_kind, episodes, successes, errors, is_synthetic FROM marts.success")
    assert [tuple(row.values()) for row in found] == [("human", 2, 1, 0, True), ("simulated", 1, 1, 1, True)]
