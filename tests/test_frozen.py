"""Synthetic workspaces as each released store version left them. Every later one must open them: never edit one."""

import shutil

from simgap.store.connection import open_store
from simgap.store.visits import load_visit
from tests.support import ROOT, query, stored


def test_all_that_version_1_stored_is_still_there_and_nothing_is_paid_for_or_counted_again(simgap, workspace):
    shutil.unpack_archive(ROOT / "tests" / "frozen" / "store-1.zip", workspace.root)
    ingested = simgap("ingest", "people.jsonl", "--participants", "people.csv", "--no-build")
    assert "2 unchanged" in ingested.out and "2 of forgotten people kept out" in ingested.out
    ran = simgap("run")
    assert "Nothing was missing" in ran.out and "no ruling was missing" in ran.out
    origins = query(workspace, "SELECT origin, count(success) FROM core.episodes GROUP BY ALL ORDER BY ALL")
    assert [tuple(row.values()) for row in origins] == [("collected", 1), ("ingested", 2), ("simulated", 4)]
    assert len(stored(workspace)) == 7
    assert {row["source_origin"] for row in query(workspace, "FROM core.episodes WHERE NOT success")} == {
        "judge",
        "labels",
    }
    whole = ("core.surveys", "core.rulings WHERE verdict IS NOT NULL", "core.participants")
    assert [len(query(workspace, f"FROM {table}")) for table in whole] == [4 * 8, 7 * 4, 2]
    assert len(query(workspace, "FROM marts.cost WHERE cost > 0")) == 5
    with open_store(workspace) as db:
        visit, chat, is_theirs = load_visit(db, "a-0123456789abcdef0123", "x")
    assert (visit.place, chat.state, len(chat.said), is_theirs) == (1, "open", 1, True)


def test_all_that_version_3_stored_is_still_there_and_its_nights_are_a_baseline(simgap, workspace):
    shutil.unpack_archive(ROOT / "tests" / "frozen" / "store-3.zip", workspace.root)
    assert "may have misread 1 files" in simgap("status").out
    assert "4 unchanged" in simgap("ingest", "people.jsonl", "--participants", "people.csv", "--no-build").out
    assert "misread" not in simgap("status").out
    assert "Nothing was missing" in simgap("run", "--batch", "2026-01-02").out
    batches = query(workspace, "SELECT batch, count(*), count_if(success) FROM core.episodes GROUP BY 1 ORDER BY 1")
    assert [tuple(row.values()) for row in batches] == [("2026-01-01", 8, 2), ("2026-01-02", 8, 1), ("main", 4, 2)]
    assert simgap("run", "--scratch").status == 0
    assert "2 batches" in simgap("compare", "demo-agent", "demo-agent@scratch").out


def test_all_that_version_9_stored_is_still_there_and_what_was_taken_out_stays_out(simgap, workspace):
    shutil.unpack_archive(ROOT / "tests" / "frozen" / "store-9.zip", workspace.root)
    ingested = simgap("ingest", "people.jsonl", "--participants", "people.csv", "--redact", "--no-build")
    assert "2 unchanged" in ingested.out and "1 of forgotten people kept out" in ingested.out
    assert "Nothing was missing" in simgap("run", "--batch", "2026-01-02").out
    batches = query(workspace, "SELECT batch, count(*), count_if(success) FROM core.episodes GROUP BY 1 ORDER BY 1")
    assert [tuple(row.values()) for row in batches] == [
        ("2026-01-02", 8, 1),
        ("live", 4, 2),
        ("main", 2, 2),
        ("rated", 2, 1),
        ("scratch", 8, 3),
    ]
    assert [row["batch"] for row in query(workspace, "FROM marts.history WHERE benchmark <> 'live'")] == ["2026-01-02"]
    people = query(workspace, "SELECT participant_id, dialect FROM core.participants ORDER BY dialect")
    assert [(row["participant_id"][:9], row["dialect"]) for row in people] == [("redacted-", "a"), ("7", "b")]
    assert query(workspace, "FROM core.messages WHERE content LIKE '%[email]%'")
    assert [row["task_id"] for row in query(workspace, "FROM core.episodes WHERE earlier_version NOT NULL")] == [
        "refund-2"
    ] * 2
