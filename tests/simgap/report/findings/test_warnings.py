"""What the findings say about input that could mislead."""

from simgap.report.findings.summary import summarise
from simgap.warehouse.withdraw import retract
from tests.support import build_and_show, ingest, log, write_logs


def test_a_small_new_batch_and_a_simulator_with_little_evidence_do_not_pass_for_the_answer(workspace, tmp_path):
    logs = [log(task, task % 2, participant_id=task) for task in range(8)]
    logs += [log(task, name == "a", simulator=name) for name in "ab" for task in range(8)]
    logs += [log(0, False, simulator="lucky"), log(1, simulator="a", batch="9999-01-01", trial=1)]
    logs += [log(task, task in (1, 3), simulator="c") for task in range(8)]
    ingest(workspace, write_logs(tmp_path / "logs", logs), agent="bot")
    out = build_and_show(workspace)
    assert any("Closest to people: c" in one.text for one in summarise(workspace.warehouse))
    assert "its newest batch, 9999-01-01, with 1 episodes; batch main has 8" in out


def test_logs_without_their_tool_calls_are_called_out_before_any_figure(workspace, tmp_path):
    def stripped(record, keep):
        return record | {"messages": list(filter(keep, record["messages"]))}

    whole = [log(task, task > 0, participant_id=f"p{n}", trial=n) for task in range(6) for n in range(3)]
    ingest(workspace, write_logs(tmp_path / "whole", whole), agent="bot")
    assert "Do not rely" not in build_and_show(workspace)
    for name, keep in (
        ("text", lambda message: message["role"] != "tool" and not message.get("tool_calls")),
        ("calls", lambda message: message["role"] != "tool"),
    ):
        # A third of people's episodes: only their file gives them away.
        thin = [stripped(log(task, participant_id=name), keep) for task in range(8)]
        ingest(workspace, path := write_logs(tmp_path / name, thin), agent="bot")
        out = build_and_show(workspace, report=True)
        assert out.index("Do not rely on the figures with people: 8 episodes") < out.index("95% interval")
        page = (workspace.report / "index.html").read_text()
        assert page.index("Do not rely") < page.index("Can a simulator stand in")
        assert '"episodes":26,' in page
        retract(workspace, path, None, undo=False)
        assert "Do not rely" not in build_and_show(workspace)


def test_one_odd_episode_in_a_file_of_its_own_does_not_discredit_the_rest(workspace, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    for task in range(6):
        write_logs(folder / f"{task}.jsonl", [log(task, task > 0)])
    ingest(workspace, folder, agent="bot", human=True)
    out = build_and_show(workspace)
    assert "no tool call" not in out
    assert "6 of 6 episodes have no `participant_id`" in out


def test_people_and_simulators_under_different_agent_names_are_pointed_out(workspace, tmp_path):
    mixed = [log(0, agent="GPT-4o", participant_id="p"), log(0, agent="gpt-4o", simulator="s")]
    ingest(workspace, write_logs(tmp_path / "logs", mixed))
    out = build_and_show(workspace)
    assert "People talked to GPT-4o on demo-retail; simulators to gpt-4o on demo-retail" in out
    assert "same --agent" in out


def test_a_warning_that_holds_for_several_simulators_is_worded_once(workspace, tmp_path):
    logs = [log(task, simulator=f"s{n}", reward=int(task > n)) for n in range(7) for task in range(8)]
    ingest(workspace, write_logs(tmp_path / "logs", logs), agent="bot")
    out = build_and_show(workspace)
    assert out.count("have a recorded reward that replay contradicts") == 1
    listed = out.partition("the marts use replay:\n")[2].splitlines()
    assert listed[0].startswith("  bot with s6 on demo-retail: 7 of 8 episodes (simgap show ")
    assert listed[5] == "  and 2 more, in marts.data_quality."
