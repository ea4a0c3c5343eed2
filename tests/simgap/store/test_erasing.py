"""An erasure that is killed at any step is finished by whatever comes next."""

import gzip
import itertools
import re
import shutil
import sqlite3
import zlib
from contextlib import closing, suppress
from unittest.mock import patch

import duckdb
import polars as pl
import pytest
import zstandard

import simgap as api
from flows.cli import app
from simgap._util.files.atomic import UNFINISHED
from simgap.report.writing import write_report
from simgap.store import erasing
from simgap.store.connection import open_store
from simgap.store.erasing import CopiesRemain, resume_erasing
from simgap.store.intents import record_intent
from simgap.store.people import forgotten_hash
from simgap.store.staging import Staging
from simgap.study.workspace import Workspace
from simgap.warehouse.connection import connect
from simgap.warehouse.withdraw import begin_forgetting, forget
from tests.killing import killed_at
from tests.samples import write_chat_app_log
from tests.support import ingest, log, query, quick_build, said, stored, write_logs

PERSON = "zebraperson"
WORDS = {PERSON, "quokka", "wombatland"}


def unpacked(path):
    """A file's bytes, and all that is compressed within it, in use or not."""
    yield (content := path.read_bytes())
    for found in re.finditer(re.escape(zstandard.FRAME_HEADER), content):
        with suppress(zstandard.ZstdError):
            yield zstandard.ZstdDecompressor().decompressobj().decompress(content[found.start() :])
    if content.startswith(b"\x1f\x8b"):
        with suppress(EOFError, zlib.error):
            yield gzip.decompress(content)
    if content.startswith(b"PAR1"):
        yield repr(pl.read_parquet(content).rows()).encode()
    if path.suffix == ".duckdb":
        with connect(path) as db:
            for (name,) in db.execute("SELECT schema_name || '.' || table_name FROM duckdb_tables()").fetchall():
                yield repr(db.table(name).fetchall()).encode()


def traces(workspace):
    """The person's words that are in any file of the workspace, or in its name."""
    paths = list(workspace.root.rglob("*"))
    parts = [part for path in paths if path.is_file() for part in unpacked(path)]
    everything = b" ".join([*parts, *map(bytes, paths)]).lower()
    return {word for word in WORDS if word.encode() in everything}


@pytest.fixture
def people(workspace, tmp_path):
    """Two people in the store. One has the words that are searched for."""
    # As a tool's result, they are long enough to be stored apart from the episode.
    words = "My quokka ate the parcel. " * 5
    theirs = {
        "task_id": 0,
        "participant_id": PERSON,
        "messages": said(words, ("think", {}, words)),
        "survey": {"pet": "quokka"},
    }
    logs = write_logs(tmp_path / "logs", [theirs, log(1, participant_id="other"), log(2, participant_id="other")])
    table = tmp_path / "table.csv"
    table.write_text(f"participant_id,country,log\n{PERSON},Wombatland,{PERSON}.json\nother,Elsewhere,other.json\n")
    ingest(workspace, logs, participants=table, agent="bot")
    return logs


def leave_copies_everywhere(workspace):
    quick_build(workspace, report=True)
    write_report(workspace, include_people=True)
    (derived,) = workspace.scratch.glob("derived-*")
    # What killed builds, reports and exports leave, what a failed check keeps, and an analyst's unsaved writes.
    leftovers = {
        workspace.draft / "warehouse.duckdb": workspace.warehouse.read_bytes(),
        workspace.draft / "3.parquet": derived.read_bytes(),
        workspace.scratch / f"{UNFINISHED}a" / derived.name: derived.read_bytes(),
        workspace.root / "out" / f"{UNFINISHED}b" / "all.jsonl.gz": gzip.compress(b"quokka " * 9),
        workspace.report / "with-people.part": b"quokka",
        workspace.failed_checks / "2030-01-01T00-00-00.000000.json": PERSON.encode(),
        workspace.root / "warehouse.duckdb.wal": b"quokka",
    }
    for path, content in leftovers.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    for library in workspace.scratch.glob("vega-*"):
        library.unlink()
    with open_store(workspace) as db:
        # Free pages, as SQLite leaves them unless it was compiled to overwrite them.
        db.executescript("PRAGMA secure_delete = OFF; CREATE TABLE old AS SELECT body FROM episodes; DROP TABLE old")


def test_a_forget_that_is_killed_at_any_step_is_finished_and_nobody_else_is_lost(workspace, people, tmp_path):
    others = [episode for episode in stored(workspace) if episode.participant_id == "other"]
    leave_copies_everywhere(workspace)
    for step in itertools.count():
        copy = Workspace(shutil.copytree(workspace.root, tmp_path / "copy"))
        # Opening it notes where it is now, which is no step of the erasure.
        stored(copy)
        was_killed = killed_at(step, lambda place=copy: forget(place, PERSON))
        assert [path for path in copy.erasing.glob("*") if PERSON in path.name or path.stat().st_size] == []
        resume_erasing(copy)
        # The first step is to record the intent. Killed before it, the command has done nothing.
        assert traces(copy) == (set() if step else WORDS), step
        assert stored(copy) == (others if step else stored(workspace))
        assert (copy.is_erasing, copy.awaits_rebuild) == (False, step > 0)
        shutil.rmtree(copy.root)
        if not was_killed:
            break
    assert step > 20


def test_an_ingest_that_finds_a_forgotten_persons_log_and_is_killed_is_finished_too(workspace, tmp_path):
    write_chat_app_log(tmp_path / "unnamed.json", 0)
    ingest(workspace, tmp_path / "unnamed.json", agent="bot")
    quick_build(workspace)
    forget(workspace, PERSON)
    assert workspace.warehouse.exists()
    (table := tmp_path / "table.csv").write_text(f"participant_id,log\n{PERSON},unnamed.json\n")
    with patch("simgap.ingest.storing.finish_erasing", side_effect=SystemExit), pytest.raises(SystemExit):
        ingest(workspace, participants=table)
    resume_erasing(workspace)
    assert (stored(workspace), workspace.warehouse.exists()) == ([], False)


def test_someone_forgotten_while_an_ingest_reads_their_file_is_not_stored(workspace, people):
    shutil.rmtree(workspace.store_file.parent)
    add = Staging.add

    def forget_then_add(*arguments):
        forget(workspace, PERSON)
        return add(*arguments)

    with patch.object(Staging, "add", forget_then_add):
        ingest(workspace, people, agent="bot")
    assert (len(stored(workspace)), traces(workspace)) == (2, set())


def test_a_forgotten_persons_file_stays_out_though_its_name_is_not_kept(workspace, people, tmp_path):
    forget(workspace, PERSON)
    ingest(workspace, participants=tmp_path / "table.csv")
    write_chat_app_log(tmp_path / f"{PERSON}.json", 3)
    assert ingest(workspace, tmp_path / f"{PERSON}.json", agent="bot").episodes == {"of forgotten people kept out": 1}
    assert traces(workspace) == set()


NEEDS = {
    "ingest": ["missing.json"], "download": ["gpt-4o-airline"], "backfill": ["sim"], "show": ["0"],
    "retract": ["missing"], "forget": ["someone"], "compare": ["a", "b"], "tune": ["a", "--name", "b"],
    "fork": ["0", "--at", "0"],
}  # fmt: skip


@pytest.mark.parametrize("command", [one.callback.__name__ for one in app.registered_commands])
def test_every_command_finishes_an_erasure_first(simgap, workspace, people, command, monkeypatch):
    def finish_then_stop(*arguments, **named):
        finish(*arguments, **named)
        raise SystemExit(99)

    finish = erasing.finish_erasing
    monkeypatch.setattr(erasing, "finish_erasing", finish_then_stop)
    record_intent(workspace, "person", forgotten_hash(PERSON))
    ran = simgap("-w", workspace.root, command, *NEEDS.get(command, ()))
    assert (ran.status, ran.out, traces(workspace)) == (99, "", set())


def test_a_query_after_a_killed_forget_gets_a_new_warehouse_and_python_is_told_to_build(simgap, workspace, people):
    quick_build(workspace)
    record_intent(workspace, "person", forgotten_hash(PERSON))
    with pytest.raises(api.InputError, match=r"deleted to erase a person.*simgap build"):
        api.mart("core.episodes", workspace.warehouse)
    ran = simgap("sql", "SELECT DISTINCT participant_id FROM core.episodes", "--format", "csv")
    assert (ran.status, ran.out, traces(workspace)) == (0, "participant_id\nother\n", set())
    assert not workspace.rebuild_due.exists()


def test_a_build_that_was_waiting_does_not_start_from_the_warehouse_that_has_them(workspace, people):
    quick_build(workspace)
    begin_forgetting(workspace, PERSON)
    quick_build(workspace)
    assert (traces(workspace), len(query(workspace, "FROM core.episodes"))) == (set(), 2)


@pytest.mark.parametrize("killed_after", [begin_forgetting, forget])
def test_forgetting_again_after_a_kill_succeeds(simgap, workspace, people, killed_after):
    quick_build(workspace)
    killed_after(workspace, PERSON)
    with patch("flows.cli.withdraw.rebuild") as rebuild:
        ran = simgap("forget", PERSON)
    assert (ran.status, "Erased what was left" in ran.out, rebuild.called, traces(workspace)) == (0, True, True, set())


def test_someone_who_is_only_in_the_warehouse_is_erased_from_it_and_a_wrong_id_leaves_it(workspace, people):
    quick_build(workspace)
    forget(workspace, "typo")
    assert workspace.warehouse.exists()
    shutil.rmtree(workspace.store_file.parent)
    forget(workspace, PERSON)
    assert traces(workspace) == set()


def test_a_reader_that_keeps_the_log_is_reported_and_the_erasure_ends_once_it_has_gone(
    simgap, workspace, people, monkeypatch
):
    monkeypatch.setattr(erasing, "READER_SECONDS", 0)
    with closing(sqlite3.connect(workspace.store_file)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM episodes")
        with pytest.raises(CopiesRemain, match="another program is reading it"):
            forget(workspace, PERSON)
        ran = simgap("status")
        assert (ran.status, "can still be recovered" in ran.err, workspace.is_erasing) == (0, True, True)
        reader.rollback()
        assert "Finished erasing" in simgap("status").err
        assert traces(workspace) == set()


def test_a_report_folder_that_is_a_link_loses_the_report_and_nothing_else(workspace, people, tmp_path):
    (site := tmp_path / "site").mkdir()
    workspace.report.symlink_to(site)
    for name in ("index.html", "with-people.html", "theirs.html"):
        (site / name).write_text("quokka")
    forget(workspace, PERSON)
    assert [path.name for path in site.iterdir()] == ["theirs.html"]


def test_nothing_is_shown_while_the_warehouse_cannot_be_deleted(simgap, workspace, people):
    duckdb.connect(workspace.warehouse).close()
    record_intent(workspace, "person", forgotten_hash(PERSON))
    with patch("pathlib.Path.unlink", side_effect=PermissionError(13, "Permission denied", "warehouse.duckdb")):
        ran = simgap("sql", "SELECT 1")
    assert (ran.status, ran.out, "an erasure is unfinished" in ran.err) == (1, "", True)
