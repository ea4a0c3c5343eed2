import pytest

from simgap.simulation.simulate import simulate_batch
from simgap.tuning.chat_tasks import make_tasks
from tests.chats import ingest_chats, write_chat_study
from tests.live_packs import Shop
from tests.provider import perfect
from tests.support import (
    contents,
    ingest,
    query,
    quick_build,
    said,
    stored,
    truth,
    write_logs,
    write_study,
)

pytestmark = pytest.mark.usefixtures("quick_builds")
ALLOWED = "allow_human_text = true"


def flat(ran):
    return " ".join(ran.out.split())


def ingested(workspace, *turns, **fields):
    record = {"task_id": 0, "messages": said("Yes, please do ticket 0. zebra42", *turns), **fields}
    ingest(workspace, write_logs(workspace.root / "old.jsonl", [record]), agent="old", benchmark="demo-retail")
    return stored(workspace)[0].episode_id


def test_forks_show_by_which_turn_an_episode_was_lost_and_are_in_no_rate(simgap, workspace, provider):
    (wrong,) = truth(2)[-1:]
    parent = ingested(workspace, wrong, "Oops.", "Yes, ticket 0.", "No.", "###STOP###", simulator="was")
    write_study(workspace, provider)
    provider.agent = lambda r: perfect(
        r | {"messages": [m for m in r["messages"] if m.get("name") != wrong[0] or m["content"] != "{}"]}
    )
    quick_build(workspace)
    before = {name: query(workspace, f"FROM marts.{name}") for name in ("success", "history", "fault_rates")}
    assert "2 of 2 episodes are missing" in simgap("fork", parent[:8], "--at", 1, "--trials", 2, "--dry-run").out

    early, late = (simgap("fork", parent[:8], "--at", at, "--trials", 2) for at in (1, 4))
    assert "with bot and sim: 2 of 2 forks pass" in flat(early) and "The episode itself: failure" in flat(early), early
    assert "0 of 2 forks pass" in flat(late) and "all one conversation" in flat(late)
    assert before == {name: query(workspace, f"FROM marts.{name}") for name in before}
    forks = query(workspace, f"SELECT forked_at, in_marts FROM core.episodes WHERE forked_from = '{parent}' ORDER BY 1")
    assert [tuple(row.values()) for row in forks] == [(1, False)] * 2 + [(4, False)] * 2
    assert simgap("export", "out.jsonl").status == 0 and (workspace.root / "out.jsonl").read_text().count("\n") == 1

    provider.requests.clear()
    assert "2 of 2 forks pass" in flat(simgap("fork", parent, "--at", 1, "--trials", 2)) and provider.requests == []
    write_study(workspace, provider, agent='prompt_addition = "Decline."')
    provider.agent = lambda _: "All done."
    assert "0 of 2 forks pass" in flat(simgap("fork", parent, "--at", 1, "--trials", 2))
    (policy := workspace.benchmarks / "demo-retail" / "policy.md").write_text(f"{policy.read_text()}\nDo help.")
    provider.agent = perfect
    assert "2 of 2 forks pass" in flat(simgap("fork", parent, "--at", 1, "--trials", 2))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--at", 9], "has positions 0 to 2"),
        (["--at", 3], "is over by then"),
        (["--at", 1, "--agent", "other"], "has no agent 'other'"),
    ],
)
def test_a_fork_that_cannot_be_played_is_refused_before_any_call(simgap, workspace, provider, words, cause):
    parent = ingested(workspace, "No.", "###STOP###", simulator="was")
    write_study(workspace, provider)
    ran = simgap("fork", parent, *words)
    assert (ran.status, provider.requests) == (2, []) and cause in ran.err


def test_a_persons_episode_needs_permission_and_its_forks_are_erased_with_them(simgap, workspace, provider):
    parent = ingested(workspace, "No.", participant_id="ana")
    for allowed, table in (({}, "agents.bot"), ({"agent": ALLOWED}, "simulators.sim")):
        write_study(workspace, provider, **allowed)
        assert table in simgap("fork", parent, "--at", 1).err and provider.requests == []
    write_study(workspace, provider, agent=ALLOWED, simulator=ALLOWED)
    assert "1 of 1 forks pass" in flat(simgap("fork", parent, "--at", 1, "--trials", 1))
    (fork,) = query(workspace, "FROM core.episodes WHERE forked_from NOT NULL")
    assert fork["is_personal"] and simgap("fork", fork["episode_id"], "--at", 2, "--trials", 1).status == 0
    assert simgap("forget", "ana").status == 0 and stored(workspace) == []
    (workspace.root / "old.jsonl").unlink()
    assert [path for path, text in contents(workspace.root).items() if text and b"zebra42" in text] == []


def test_a_chat_is_played_on_with_the_task_from_its_goal(simgap, workspace):
    ingest_chats(workspace)
    write_chat_study(workspace)
    chat = stored(workspace)[0]
    assert "from-chats shop" in simgap("fork", chat.episode_id, "--at", 1).err
    make_tasks(workspace, "shop")
    assert "no fork has a verdict" in flat(simgap("fork", chat.episode_id, "--at", 1, "--trials", 1))
    (fork,) = (one for one in stored(workspace) if one.forked_from)
    assert [one.content for one in fork.messages[1:]] == [chat.messages[0].content, "Anything else?", "###STOP###"]


def test_on_a_live_pack_the_earlier_calls_are_run_again_on_a_fresh_backend(simgap, workspace):
    shop = Shop(workspace).edit_tasks(lambda tasks: tasks[:1]).add().study("good")
    simulate_batch(workspace, "main")
    (parent,), _ = stored(workspace), shop.events()
    after_the_refund = next(at for at, one in enumerate(parent.messages) if one.content == "Done.") + 1
    assert "1 of 1 forks pass" in flat(simgap("fork", parent.episode_id, "--at", after_the_refund, "--trials", 1))
    assert shop.events()[-4:] == ["open", "refund", "snapshot", "close"]
