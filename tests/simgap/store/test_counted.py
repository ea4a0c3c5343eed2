from tests.support import build_and_show, ingest, log, query, write_logs


def test_a_conversation_in_two_files_counts_once_but_twins_in_one_file_both_count(workspace, tmp_path):
    first = write_logs(tmp_path / "first", [log(0, trial=0), log(0, trial=1), log(1)])
    second = write_logs(tmp_path / "second", [log(0, trial=7), log(1), log(2)])
    ingest(workspace, second, first, agent="bot", simulator="s")
    assert "3 conversations are in more than one file" in build_and_show(workspace)
    found = query(workspace, "SELECT task_id, trial FROM core.episodes ORDER BY ALL")
    assert [tuple(row.values()) for row in found] == [("0", 0), ("0", 1), ("1", 0), ("2", 0)]


def test_copies_of_a_persons_conversation_count_once_and_a_corrected_id_replaces_the_old(workspace, tmp_path):
    def store(name, logs, **flags):
        return ingest(workspace, write_logs(tmp_path / name, logs), agent="bot", **flags).episodes

    store("a", [log(0, participant_id="typo"), log(1, participant_id="p")], human=True)
    changes = store("a", [log(0, participant_id="p"), log(1, participant_id="p")], human=True)
    assert changes["old ones replaced by their corrected record"] == 1
    copies = [log(0, trial=5, participant_id="P"), log(1, trial=5), log(1, participant_id="another")]
    store("b", copies, human=True, batch="wave2")
    store("c", [log(0, trial=9)], simulator="s")
    assert "1 conversations are in two files under different agents or users" in build_and_show(workspace)
    found = query(
        workspace, "SELECT task_id, lower(participant_id) FROM core.episodes WHERE simulator IS NULL ORDER BY ALL"
    )
    assert [tuple(row.values()) for row in found] == [("0", "p"), ("1", "another"), ("1", "p")]
