"""What `simgap ingest` prints, and its exit status. tests/simgap/ingest has what it stores."""

import json

import pytest

from tests.samples import write_chat_app_log
from tests.support import ROOT, contents, log, query, stored, write_logs


@pytest.fixture
def logs(tmp_path):
    return write_logs(tmp_path / "logs.jsonl", [log(0), log(1)])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--human", "--simulator", "s"], "not both"),
        (["--agent", "bot", "--human", "benchmarks/demo-retail/pack.json"], "not a format"),
        (["--agent", "bot", "--human", "--benchmark", "nope"], "no benchmark 'nope'"),
    ],
)
def test_bad_input_exits_with_2_and_changes_nothing(simgap, workspace, logs, flags, message):
    before = contents(workspace.root)
    ran = simgap("ingest", logs, *flags)
    assert (ran.status, ran.out, message in ran.err) == (2, "", True)
    assert contents(workspace.root) == before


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
    assert "Episodes: 1 new, 2 unchanged." in ran.out
    assert "cut.json: whole file" in ran.err
    assert sorted(episode.task_id for episode in stored(workspace)) == ["0", "1", "2"]


def test_what_was_inferred_is_printed_and_flags_reach_the_store(simgap, workspace, tmp_path):
    for task, person in enumerate("xy"):
        write_chat_app_log(tmp_path / "app" / person / "log.json", task)
    (table := tmp_path / "people.csv").write_text("participant_id,age\nx,30\n")
    flags = "--agent", "bot", "--batch", "wave2", "--trust-reward", "--participants", table, "--no-build"
    out = simgap("ingest", tmp_path / "app", *flags).out
    for part in ("are of 2 people: x, y", "Replay agrees with the recorded reward on 2 of 2", "Participants: 1 new."):
        assert part in out
    assert {(e.agent, e.batch, e.trust_reward) for e in stored(workspace)} == {("bot", "wave2", True)}


def test_a_bad_study_stops_an_ingest_before_it_stores_anything(simgap, workspace, logs):
    workspace.study_file.write_text("trails = 3")
    ran = simgap("ingest", logs, "--agent", "bot", "--human")
    assert ran.status == 2
    assert "study.toml: line 1, trails" in ran.err
    assert not workspace.store_file.exists()


def test_the_example_inputs_ingest(simgap, workspace):
    data = ROOT / "data"
    assert (
        simgap("ingest", data / "chat-logs.jsonl", "--participants", data / "participants.csv", "--no-build").status
        == 0
    )
    assert simgap("ingest", data / "tau-results.json", "--agent", "demo-agent", "--simulator", "example").status == 0
    found = query(workspace, "SELECT user_kind, episodes, successes, errors, is_synthetic FROM marts.success")
    assert [tuple(row.values()) for row in found] == [("human", 2, 1, 0, True), ("simulated", 1, 1, 1, True)]


def test_fields_roles_and_redaction_reach_the_store_and_what_was_guessed_is_printed(simgap, workspace, tmp_path):
    (path := tmp_path / "chats.csv").write_text("case,role,text\n1,guest,I am a@b.org in M-12\n1,Sam,Hello\n")
    flags = "--benchmark", "shop", "--agent", "bot", "--human", "--no-build", "--role", "Sam=assistant"
    assert "keys are: case, role, text" in simgap("ingest", path, *flags).err
    out = simgap("ingest", path, *flags, "--field", "id=case", "--redact-pattern", r"M-\d+").out
    assert "content from text" in out and "Names, street addresses and other ids are still there" in " ".join(
        out.split()
    )
    assert [one.content for one in stored(workspace)[0].messages] == ["I am [email] in [redacted]", "Hello"]


def test_files_that_are_not_unicode_are_refused_by_name_until_their_encoding_is_given(simgap, workspace, tmp_path):
    people, chats = tmp_path / "people.csv", tmp_path / "chats.csv"
    people.write_bytes("participant_id,city\np1,Łódź\n".encode("cp1250"))
    rows = "conversation_id,participant_id,role,content\n{0},p1,user,Zażółć {0}\n{0},p1,assistant,Tak\n"
    chats.write_bytes(rows.format(1).encode("cp1250"))
    (unicode := tmp_path / "more.csv").write_bytes(rows.format(2).encode())
    words = ("ingest", unicode, "--agent", "bot", "--benchmark", "shop")
    for more in ([chats], ["--participants", people]):
        ran = simgap(*words, *more)
        assert ran.status == 2 and more[-1].name in ran.err and "--encoding" in ran.err
    assert "no such encoding" in simgap(*words, "--encoding", "klingon").err
    assert simgap(*words, chats, "--participants", people, "--encoding", "cp1250").status == 0
    assert sorted(one.messages[0].content for one in stored(workspace)) == ["Zażółć 1", "Zażółć 2"]
    assert [row["value"] for row in query(workspace, "FROM core.participant_attributes")] == ["Łódź"]
