"""A pack that is added again with other tasks, policy or data; and tasks from episodes."""

import json

import pytest

from simgap.environment.pack import Pack
from simgap.environment.suites import changed_tasks
from simgap.ingest.packs import add_pack, write_new_pack
from simgap.simulation.simulate import simulate_batch
from tests.live_packs import Shop
from tests.support import ingest, query, quick_build, said, stored, write_logs

NINTH = {
    "id": "refund-9",
    "instruction": "A9 for 5.",
    "data": {"orders": {"A9": 400}},
    "actions": [{"name": "refund", "arguments": {"order_id": "A9", "amount": 5}}],
}


def rows(workspace, sql):
    return [tuple(row.values()) for row in query(workspace, sql)]


def grow(tasks):
    """One is added, one retired, and one edited so that nobody can pass it."""
    tasks[1]["actions"][0]["arguments"]["amount"] = 9
    return [*tasks[:2], *tasks[3:], NINTH]


def test_a_run_plays_only_what_is_new_and_each_episode_keeps_its_version(workspace, simgap):
    simulate_batch((shop := Shop(workspace).add().study("good")).workspace, "main")
    before = {one.episode_id for one in stored(workspace)}
    shop.edit_tasks(grow).events()
    added = simgap("benchmark", "add", "shop", "--allow-code")
    assert "1 new (refund-9); 1 changed (refund-2); 1 retired (refund-3)" in added.out
    assert shop.counts()["open"] == 2
    assert [simulate_batch(workspace, "main").tally.scored for _ in range(2)] == [2, 0]
    assert before < {one.episode_id for one in stored(workspace)}
    quick_build(workspace, gate=True)
    assert rows(workspace, "SELECT episodes, successes FROM marts.success") == [(8, 7)]
    assert rows(workspace, "SELECT task_id, success FROM core.episodes WHERE NOT in_marts ORDER BY 1") == [
        ("refund-2", True),
        ("refund-3", True),
    ]
    assert rows(workspace, "SELECT coverage FROM core.batches") == [(1.0,)]


def test_a_harder_suite_is_marked_in_the_history_and_is_no_shift(workspace, simgap):
    def harder(tasks):
        for task in tasks[1:5]:
            task["actions"][0]["arguments"]["amount"] += 1
        return [*tasks, NINTH]

    shop = Shop(workspace).add().study("good", top="trials = 3")
    for night in range(1, 5):
        simulate_batch(workspace, f"2026-01-0{night}")
    simulate_batch(shop.edit_tasks(harder).add().workspace, "2026-01-05")
    quick_build(workspace)
    history = rows(
        workspace, "SELECT success_rate < 0.6, shift, shift_flag, suite_changed FROM marts.history ORDER BY batch"
    )
    assert history[-2:] == [(False, 0.0, False, False), (True, 0.0, False, True)]

    def compared(a, b):
        return json.loads(simgap("compare", f"good@2026-01-0{a}", f"good@2026-01-0{b}", "--format", "json").out)

    across, before = compared(4, 5), compared(3, 4)
    assert (across["users"][0]["tasks"], across["users"][0]["difference"], before["users"][0]["tasks"]) == (4, 0, 8)
    assert "Left out: refund-2, refund-3, refund-4, refund-5 and refund-9" in across["caveats"][0]
    assert across["undecided_because"] != "missing_tasks"


def test_a_new_policy_plays_every_task_again_under_the_same_name_and_batch(workspace):
    simulate_batch((shop := Shop(workspace).add().study("good")).workspace, "main")
    (shop.folder / "policy.md").write_text("Refund anything.")
    assert simulate_batch(shop.add().workspace, "main").tally.scored == 8
    quick_build(workspace, gate=True)
    assert rows(workspace, "SELECT in_marts, count(success) FROM core.episodes GROUP BY 1 ORDER BY 1") == [
        (False, 8),
        (True, 8),
    ]


@pytest.fixture
def hire(workspace, tmp_path):
    write_new_pack(folder := tmp_path / "hire")
    add_pack(workspace, folder, allow_code=True)
    return folder


def edit(path, change):
    change(content := json.loads(path.read_text()))
    path.write_text(json.dumps(content))


def extension(days, rental="R1", words="More days, please.", **fields):
    call = {"id": "c", "function": {"name": "extend_rental", "arguments": {"rental_id": rental, "days": days}}}
    made = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "ok"}]
    return {"messages": [*said(words), *made, {"role": "assistant", "content": "Done."}], **fields}


@pytest.mark.parametrize(
    ("change", "changed"),
    [
        (lambda db: db["rentals"].update(R9=db["rentals"]["R1"]), set()),
        (lambda db: db["rentals"]["R1"].update(days=13), {"extend"}),
        (lambda db: db["fees"].update(late=9), {"extend", "price", "lock"}),
    ],
)
def test_a_record_changes_the_tasks_that_name_it_or_else_all(hire, tmp_path, change, changed):
    write_new_pack(new := tmp_path / "new")
    for folder in (hire, new):
        edit(folder / "db.json", lambda db: db.update(fees={"late": 5}))
    edit(new / "db.json", change)
    assert changed_tasks(Pack.open(hire, True), Pack.open(new, True)).keys() == changed


def test_an_ingested_episode_is_graded_on_the_task_data_and_code_of_its_day(workspace, hire, tmp_path):
    ingest(workspace, path := write_logs(tmp_path / "log", [extension(2, task_id="extend")]), agent="a", simulator="s")
    edit(hire / "tasks.json", lambda tasks: tasks[0]["actions"][0]["arguments"].update(days=1))
    edit(hire / "db.json", lambda db: [one.update(length=one.pop("days")) for one in db["rentals"].values()])
    (hire / "domain.py").write_text((hire / "domain.py").read_text().replace('["days"]', '["length"]'))
    add_pack(workspace, hire, allow_code=True)
    ingest(workspace, path, agent="a", simulator="s")
    quick_build(workspace, gate=True)
    assert rows(workspace, "SELECT success, earlier_version NOT NULL FROM core.episodes") == [(True, True)]


@pytest.mark.parametrize(
    ("words", "days", "source"),
    [
        ("R1, for two more days.", 5, "agent"),
        ("R1, for 5 more days.", 5, "user"),
        ("R1, a bit longer.", 5, "undetermined"),
        ("R1, for 2 or 5 days.", 5, "undetermined"),
    ],
)
def test_a_wrong_number_is_followed_back_to_who_said_what(workspace, hire, tmp_path, words, days, source):
    ingest(
        workspace,
        write_logs(tmp_path / "log", [extension(days, words=words, task_id="extend")]),
        agent="a",
        simulator="s",
    )
    quick_build(workspace)
    assert rows(workspace, "SELECT error_source FROM core.episodes") == [(source,)]


def add_task(simgap, workspace, tmp_path, log, *flags):
    ingest(workspace, write_logs(tmp_path / "log", [log]), agent="a", human=True, benchmark="production")
    return simgap("benchmark", "add-task", "hire", stored(workspace)[0].episode_id[:8], *flags)


def test_a_production_chat_becomes_a_task_in_the_pack_and_its_folder_without_its_words(
    workspace, hire, tmp_path, simgap
):
    ran = add_task(simgap, workspace, tmp_path, extension(3, "R2", "My aunt is ill, so R2 for 3 more"))
    assert ran.status == 0, ran.err
    for folder in (hire, workspace.benchmarks / "hire"):
        *_, task = json.loads((folder / "tasks.json").read_text())
        assert task["actions"] == [{"name": "extend_rental", "arguments": {"rental_id": "R2", "days": 3}}]
        assert "R2" in task["instruction"] and "aunt" not in task["instruction"]
    assert Pack.open(workspace.benchmarks / "hire").source() == hire
    assert "already" in simgap("benchmark", "add-task", "hire", stored(workspace)[0].episode_id).out


@pytest.mark.parametrize(
    ("log", "flags", "cause"),
    [
        (extension(3), ["--draft"], "not known to be good"),
        (extension(3, reward=0), [], "not known to be good"),
        (extension(3, "R77"), [], "Rental not found"),
        ({"messages": said("Hello", "Hi")}, [], "does nothing would pass"),
    ],
)
def test_a_bad_episode_gives_a_draft_that_cannot_be_added_as_it_is(
    workspace, hire, tmp_path, simgap, log, flags, cause
):
    assert cause in add_task(simgap, workspace, tmp_path, log, *flags).out
    assert len(Pack.open(workspace.benchmarks / "hire").tasks) == 3
    (draft,) = workspace.root.glob("drafts/hire/*.json")
    edit(hire / "tasks.json", lambda tasks: tasks.append(json.loads(draft.read_text())))
    assert "is a draft" in simgap("benchmark", "add", hire, "--allow-code").err


def test_a_task_from_a_chat_is_run_once_on_a_live_pack_and_leaves_the_customers_reason_out(workspace, tmp_path, simgap):
    with_reason = "@simgap.tool(writes=True)\ndef refund(db, order_id: str, amount: float, reason: str = ''):\n"
    (
        shop := Shop(workspace, f"{with_reason}    _log('refund')\n    return _refund(db, order_id, amount)").add()
    ).events()
    arguments = {"order_id": "A2", "amount": 7, "reason": "Says the shade came all smashed"}
    log = extension(0, words="the shade came all smashed up")
    log["messages"][1]["tool_calls"][0]["function"] = {"name": "refund", "arguments": arguments}
    ingest(workspace, write_logs(tmp_path / "log", [log]), agent="a", human=True, benchmark="production")
    assert simgap("benchmark", "add-task", "shop", stored(workspace)[0].episode_id, "--like", "refund-2").status == 0
    assert shop.counts()["refund"] == 1
    tasks = (shop.folder / "tasks.json").read_text()
    assert len(json.loads(tasks)) == 9 and "smashed" not in tasks


def test_a_write_that_failed_in_production_is_no_ground_truth_and_a_retry_that_may_be_is_a_draft(
    workspace, hire, tmp_path, simgap
):
    log = extension(3)
    log["messages"][1:1] = [log["messages"][1], {"role": "tool", "content": '{"error": "timeout"}'}]
    add_task(simgap, workspace, tmp_path, log)
    assert len(json.loads((hire / "tasks.json").read_text())[-1]["actions"]) == 1
    log["messages"][2]["content"] = "pending"
    ingest(workspace, write_logs(tmp_path / "other", [log | {"id": 2}]), agent="b", human=True, benchmark="production")
    (other,) = (one.episode_id for one in stored(workspace) if one.agent == "b")
    assert "may be a retry" in simgap("benchmark", "add-task", "hire", other).out


def test_the_gate_waits_for_the_tasks_that_the_suite_has_gained(workspace, simgap, quick_builds):
    shop = Shop(workspace).add().study("good", "by_calls", top="trials = 4")
    gate = "compare", "good", "by_calls", "--fail-if-worse", "--margin", 0.5
    assert simgap("run").status == simgap(*gate).status == 0
    shop.edit_tasks(lambda tasks: [*tasks, NINTH]).add()
    assert "has changed since the results were built" in simgap(*gate).err
    assert simgap(*gate, "--run").status == 0
    assert sum(one.task_id == "refund-9" for one in stored(workspace)) == 8


def test_mending_a_live_snapshot_plays_its_tasks_again(workspace):
    shop = Shop(workspace, "@simgap.snapshot\ndef state(db):\n    return _state(db) | {'at': time.time()}").add()
    simulate_batch(shop.study("good").workspace, "main")
    (code := shop.folder / "domain.py").write_text(code.read_text().replace(" | {'at': time.time()}", ""))
    assert simulate_batch(shop.add().workspace, "main").tally.scored == 8
    quick_build(workspace)
    assert rows(workspace, "SELECT episodes, successes FROM marts.success") == [(8, 8)]
