"""`simgap status` says what the store holds."""

from unittest.mock import patch

from simgap.report import status
from simgap.report.status import read_status
from simgap.simulation.simulate import simulate_batch
from simgap.store.connection import open_store
from simgap.warehouse.withdraw import retract
from tests.provider import Http, in_turn
from tests.support import PRICES, ingest, log, quick_build, write_logs, write_study


def test_every_figure_is_of_one_moment_while_a_run_goes_on(workspace, provider):
    write_study(workspace, provider, agent=PRICES, simulator=PRICES)
    spending = status.spending

    def run_then_count(*arguments):
        simulate_batch(workspace, "main")
        return spending(*arguments)

    with open_store(workspace, create=True), patch.object(status, "spending", run_then_count):
        during = read_status(workspace)
    after = read_status(workspace)
    assert (during.progress[0].done, during.progress[0].cost, during.unpublished) == (0, 0, 0)
    assert (after.progress[0].done, round(after.progress[0].cost, 2), after.unpublished) == (1, 0.08, 1)


def test_the_batch_that_was_cut_short_is_shown_with_the_command_that_ends_it(simgap, workspace, provider):
    write_study(workspace, provider)
    for night in range(1, 6):
        simulate_batch(workspace, f"2030-01-0{night}")
    provider.agent = in_turn(*[Http(500)] * 3)
    simulate_batch(workspace, "2029 again")
    out = simgap("status").out
    assert next(line for line in out.splitlines() if line.startswith("2029")).split()[-5:-1] == ["1", "0", "1", "0"]
    assert out.splitlines()[-1].startswith("`simgap run --batch '2029 again'` runs the 1 missing or errored")
    retract(workspace, None, "2029 again", undo=False)
    out = simgap("status").out
    assert ("Retracted, and in no result: 2029 again" in out, "--batch" in out) == (True, False)


def test_stored_episodes_that_the_study_no_longer_asks_for_are_still_counted(simgap, workspace, provider):
    write_study(workspace, provider, "tasks = [0, 1]\ntrials = 2")
    simulate_batch(workspace, "main")
    write_study(workspace, provider, "tasks = [0]\ntrials = 1")
    (row,) = read_status(workspace).progress
    assert (row.planned, row.done, row.unplanned) == (1, 1, 3)
    assert "3 more episodes are stored" in simgap("status").out


def test_the_warehouse_is_behind_by_what_a_build_would_add_change_or_take_out(workspace, tmp_path):
    def behind():
        found = read_status(workspace)
        return found.unpublished, found.withdrawn

    first, second = (write_logs(tmp_path / str(task), [log(task, participant_id="p")]) for task in (0, 1))
    ingest(workspace, first, second, agent="bot")
    quick_build(workspace)
    ingest(workspace, write_logs(tmp_path / "copy", [log(0, trial=7)]), agent="bot", human=True)
    assert behind() == (0, 0)
    ingest(workspace, second, agent="renamed")
    assert behind()[0] == 1
    retract(workspace, second, None, undo=False)
    assert behind() == (0, 1)


def test_a_synthetic_pack_marks_the_status_only_once_it_is_used(workspace, tmp_path):
    assert not read_status(workspace).is_synthetic
    ingest(workspace, write_logs(tmp_path / "logs", [log(0, simulator="sim")]), agent="bot")
    assert read_status(workspace).is_synthetic
