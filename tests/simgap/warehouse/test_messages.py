import duckdb
import pytest

from schemas.core import Messages
from simgap.warehouse import messages
from simgap.warehouse.public_copy import write_public_copy
from simgap.warehouse.writing import Writer
from tests.support import ingest, query, quick_build, said, write_logs


def rows(episode_id, *turns):
    return [(episode_id, at, role, content, None, False) for at, (role, content) in enumerate(turns)]


@pytest.mark.parametrize(("room", "shared"), [(1000, ["policy", "order"]), (8, ["policy"]), (0, [])])
def test_the_view_gives_back_every_message_and_a_repeated_text_is_held_once(monkeypatch, room, shared):
    monkeypatch.setattr(messages, "MOST_SHARED_BYTES", room)
    turns = ("system", "policy"), ("user", "policy"), ("tool", "order"), ("tool", ""), ("assistant", "é" * 3000)
    parts = [rows("a", *turns) + rows("b", *turns, ("tool", "once")), rows("c", *turns)]
    with duckdb.connect() as db:
        for part in parts:
            Writer(db).append(Messages, Messages.from_rows(part))
        assert db.execute("FROM core.messages ORDER BY ALL").fetchall() == [*parts[0], *parts[1]]
        assert [text for _, text in db.execute("FROM storage.texts ORDER BY text_id").fetchall()] == shared


def test_a_result_that_only_people_share_is_not_in_a_public_copy(workspace, tmp_path):
    def logs(result, **user):
        return [{"task_id": 0, "messages": said(word, ("think", {}, result)), **user} for word in ("Hi", "Hello")]

    both = [*logs("their address", participant_id="p"), *logs("made up", simulator="sim")]
    ingest(workspace, write_logs(tmp_path / "logs", both), agent="bot")
    quick_build(workspace)
    assert len(query(workspace, "FROM storage.texts")) == 2
    write_public_copy(workspace.warehouse, tmp_path / "public.duckdb")
    with duckdb.connect(tmp_path / "public.duckdb", read_only=True) as db:
        assert db.execute("SELECT shared_text FROM storage.texts").fetchall() == [("made up",)]
        assert db.execute("SELECT content FROM core.messages WHERE role = 'tool'").fetchall() == [("made up",)] * 2
