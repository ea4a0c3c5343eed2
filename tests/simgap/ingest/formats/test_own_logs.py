"""A team's own logs: `--field`, `--role`, and a row a message."""

import json
from datetime import datetime

import polars as pl
import pytest
from openpyxl import Workbook

from simgap.episode.origins import Names
from simgap.errors import InputError
from simgap.ingest import reading
from simgap.ingest.formats.layout import layout_of
from simgap.ingest.inbox import ingest_inbox
from simgap.ingest.options import Options
from simgap.ingest.storing import ingest_files
from simgap.warehouse.withdraw import forget
from tests.support import ROOT, said, stored, write_logs

THREAD = {
    "status": "closed",
    "thread": {"turns": [{"from": "Customer", "text": "Hi"}, {"from": "bot", "text": "Hello"}]},
    "meta": {"user.id": 7, "csat": [0, 1], "intent": "a refund"},
}
SAID = [("user", "Hi"), ("assistant", "Hello")]


@pytest.fixture
def ingest(workspace, tmp_path):
    def ingest(content, *fields, roles=()):
        path = tmp_path / "chats"
        if isinstance(content, pl.DataFrame):
            content.write_parquet(path)
        else:
            path.write_bytes(content.encode()) if isinstance(content, str) else write_logs(path, content)
        return ingest_files(workspace, [path], Names("shop", "bot", human=True), None, Options(fields, roles))

    return ingest


def chats(workspace):
    return sorted([(message.role, message.content) for message in one.messages] for one in stored(workspace))


@pytest.mark.parametrize(
    "content",
    [[THREAD], [{"version": 2, "chats": [THREAD]}], pl.DataFrame([THREAD])],
    ids=["lines", "wrapped", "parquet"],
)
def test_dotted_paths_say_where_each_field_is(workspace, ingest, content):
    ingest(content, "messages=thread.turns", "participant_id=meta.user.id", "reward=meta.csat.1", "goal=meta.intent")
    (one,) = stored(workspace)
    assert (chats(workspace), one.participant_id, one.recorded_reward, one.goal) == ([SAID], "7", 1, "a refund")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (["messages=thread.turn"], "messages=thread.turn: no record has that. Under thread the keys are: turns."),
        (["messages=turns"], "At the top the keys are: status, thread, meta."),
        (["messages=thread.turns", "goal=meta.goal"], "Under meta the keys are: user.id, csat, intent."),
        (["messages=thread.turns", "content=body"], "no message has that. At the top the keys are: from, text."),
        (["messages=meta.intent"], "messages should be a list of messages, but meta.intent holds text."),
        (["messages=thread"], "but thread holds an object with the keys: turns."),
        (["messages=thread.turns", "participant_id=meta"], "but meta holds an object with the keys: user.id, csat"),
        (["messages=thread.turns", "reward=meta.csat"], "reward should be a number, but meta.csat holds a list"),
        (["messages=thread.turns", "reward=status"], "its reward is 'closed', which simgap does not know"),
        ([], "keys are: status, thread, meta. For chats, add --field messages=PATH, where PATH may be thread.turns"),
        (["turns=x"], "NAME is one of messages, id, task_id"),
    ],
)
def test_a_wrong_path_shows_the_keys_that_are_there(workspace, ingest, fields, message):
    with pytest.raises(InputError) as refused:
        ingest([THREAD, THREAD], *fields)
    assert message in str(refused.value)
    assert stored(workspace) == []


def test_a_field_that_few_records_have_is_no_error_and_workers_read_it_too(workspace, ingest, monkeypatch):
    monkeypatch.setattr(reading, "WORTH_WORKERS", 0)
    monkeypatch.setattr(reading, "SMALL_FILE", 0)
    records = [*(THREAD | {"id": number} for number in range(150)), THREAD | {"why": "late"}]
    assert ingest(records, "messages=thread.turns", "goal=why").episodes == {"new": 151}
    assert {one.goal for one in stored(workspace)} == {None, "late"}


def test_fields_are_not_ignored_on_a_format_that_has_no_use_for_them(workspace):
    with pytest.raises(InputError, match="to which --field and --role do not apply"):
        ingest_files(workspace, [ROOT / "data" / "tau-results.json"], Names(), None, Options(("goal=info",)))


def test_usual_names_for_the_sides_need_no_flag(workspace, ingest):
    ingest([{"messages": [{"role": "customer", "content": "Hi"}, {"role": "agent", "content": "Hello"}]}])
    assert chats(workspace) == [SAID]


ROWS = {
    "as they come": "conversation_id,role,content\na,user,Hi\na,assistant,Hello\n",
    "by number, not as text": "Chat ID;Speaker;Text;Turn\na;Agent;Hello;10\na;Customer;Hi;9\n",
    "by time, across zones": "session_id,sender,message,timestamp\n"
    "a,bot,Hello,2024-05-01T09:01:00Z\na,human,Hi,2024-05-01T10:00:00+01:00\n",
    "the latest first, in one minute": "\ufeffExport\r\n\r\nthread_id\trole\ttext\ttime\r\n"
    "a\tnote\tx\t\r\na\tbot\tHello\t5/13/2024 1:05 PM\r\na\tuser\tHi\t5/13/2024 11:05 AM\r\n",
    "JSON": '{"chat_id": 1, "role": "user", "text": "Hi"}\n{"chat_id": 1, "role": "ai", "text": "Hello"}\n',
    "a row a conversation": 'id,messages\n1,"{}"\n'.format(json.dumps(THREAD["thread"]["turns"]).replace('"', '""')),
}


@pytest.mark.parametrize("shape", ROWS)
def test_usual_columns_are_found_and_put_in_order(workspace, ingest, shape):
    assert ingest(ROWS[shape], roles=("note=skip",) * ("note" in ROWS[shape])).set_aside() == []
    assert chats(workspace) == [SAID]


def test_text_stays_as_it_was_typed_and_rows_of_chats_may_be_mixed(workspace, ingest):
    rows = 'id,role,text,user_id,reward\n1,user,"a  b\r\nc, ""d""",p,\n'
    rows += '2,user,NA,NULL,"0,5"\n1,agent,007,staff,1\n2,bot,½,,n/a\n'
    ingested = ingest(rows)
    assert chats(workspace) == [
        [("user", "NA"), ("assistant", "½")],
        [("user", 'a  b\nc, "d"'), ("assistant", "007")],
    ]
    assert {(one.participant_id, one.recorded_reward) for one in stored(workspace)} == {("p", 1), (None, 0.5)}
    assert "participant_id from user_id" in ingested.notes()[0] and "the order of the file" in ingested.notes()[0]


def test_parquet_with_its_own_names_types_and_tool_calls(workspace, ingest):
    call = json.dumps([{"id": "c", "function": {"name": "find", "arguments": "{}"}}])
    rows = {
        "case": [12.0] * 4,
        "inbound": [None, False, True, False],
        "who": [{"kind": kind} for kind in ("tool", "Sam", "visitor", "Sam")],
        "words": ["found", "Hello", "Hi", None],
        "tool_calls": [None, None, None, call],
        "when": [datetime(2024, 1, 1, 9, minute) for minute in (2, 3, 0, 1)],
    }
    fields = "id=case", "role=who.kind", "content=words", "order=when"
    ingest(pl.DataFrame(rows), *fields, roles=("sam=assistant",))
    assert chats(workspace) == [[SAID[0], ("assistant", ""), ("tool", "found"), SAID[1]]]
    assert stored(workspace)[0].messages[1].calls[0].name == "find"


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("b,user,x,1,\nb,Sam,y,2,", "line 4: the role 'Sam' is not known. Add --role 'Sam=user'"),
        ("b,customer,x,1,\nb,human,y,2,", "has both 'customer' and 'human'"),
        ("b,user,x,1,\nb,bot,well, no,2,p", "line 5: has 6 cells under 5 titles"),
        ("b,user,x,soon,\nb,bot,y,2,", "'soon' is neither a number nor a time"),
        ("b,user,x,NaN,\nb,bot,y,2,", "one of its messages has no number or time"),
        ("b,user,x,01/02/2024,\nb,bot,y,02/01/2024,", "whether '01/02/2024' has the day first"),
        ("b,user,x,1,p\nb,user,y,2,q", "its rows disagree about participant_id"),
        (",user,x,1,", "line 4: its chat_id is empty"),
    ],
)
def test_a_conversation_with_a_bad_row_is_set_aside_whole(workspace, ingest, rows, cause):
    (aside,) = ingest(f"chat_id,role,text,time,user_id\na,user,Hi,1,\na,bot,Hello,2,\n{rows}\n").set_aside()
    assert cause in aside
    assert chats(workspace) == [SAID]


@pytest.mark.parametrize(
    ("rows", "fields", "message"),
    [
        ("id,role,text\n1,user,Hi\n2,bot,Hello\n", [], "no two rows have the same id"),
        ("case,role,words\n1,user,Hi\n", [], "keys are: case, role, words.*--field id=KEY --field content=KEY"),
        ("id,role,text\n1,user,Hi\n", ["goal=why"], "no row has that. At the top the keys are: id, role, text."),
        ("id,role,text\n1,user,Hi\n", ["content=txt"], "content=txt: no row has that.*keys are: id, role, text."),
        ('id,role,text\n1,user,"Hi\n1,bot,Hello\n', [], "line 2: not CSV"),
        ("PAR1 and no more", [], "not a Parquet file that can be read"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(ingest, rows, fields, message):
    with pytest.raises(InputError, match=message):
        ingest(rows, *fields)


def test_a_spreadsheet_of_chats_is_to_be_saved_as_csv(workspace, tmp_path):
    Workbook().save(path := tmp_path / "chats.xlsx")
    with pytest.raises(InputError, match=r"is a spreadsheet\. Save chats as CSV"):
        ingest_files(workspace, [path], Names("shop", "bot", human=True))


def test_a_star_gives_a_role_to_all_who_go_by_their_own_names(workspace, ingest):
    ingest("id,sender,text\n1,Ana,Hi\n1,bot,Hello\n2,Bo,Hi\n2,Sam,Hello\n", roles=("*=user", "Sam=assistant"))
    assert chats(workspace) == [SAID, SAID]


def test_a_chat_that_the_customer_never_answered_is_not_said_to_have_a_trusted_reward(ingest):
    (file,) = ingest("id,role,text\n1,user,Hi\n1,bot,Hello\n2,bot,Welcome\n").files
    assert [(kind.trusted, kind.ungraded, count) for kind, count in file.kinds.items()] == [(False, "no task", 2)]


def test_a_customer_whose_id_pandas_made_a_decimal_is_forgotten_and_kept_out(workspace, ingest):
    rows = "id,role,text,user_id\n1,user,Xylophone,7.0\n1,bot,Hello,\n2,user,Hi,7.05\n2,bot,Hello,\n"
    ingest(rows)
    assert forget(workspace, "7").episodes == 1
    assert ingest(rows).episodes["of forgotten people kept out"] == 1
    assert (chats(workspace), stored(workspace)[0].participant_id) == ([SAID], "7.05")


@pytest.mark.parametrize(
    "content",
    ["id,role,text,reward\n1,user,Hi,good\n1,bot,Hello,\n", [{"messages": said("Hi", "Hello"), "reward": "good"}] * 2],
    ids=["rows", "records"],
)
def test_an_empty_path_passes_over_a_field_that_means_something_else(workspace, ingest, content):
    with pytest.raises(InputError, match="reward"):
        ingest(content)
    ingest(content, "reward=")
    assert (chats(workspace), stored(workspace)[0].recorded_reward) == ([SAID], None)


def test_a_status_of_the_teams_own_is_refused_with_the_way_out(workspace, ingest):
    logs = [{"status": "closed", "messages": said("Hi", "Hello")}]
    with pytest.raises(InputError, match="If `status` has a meaning of your own, add --field messages=messages"):
        ingest(logs)
    ingest(logs, "messages=messages")
    assert chats(workspace) == [SAID]


def test_a_bad_role_flag_is_refused():
    with pytest.raises(InputError, match="ROLE is user, assistant, system, tool or skip"):
        layout_of(roles=["Sam=customer"])


def test_the_inbox_tells_chats_from_a_table_of_people(workspace):
    (inbox := workspace.root / "inbox").mkdir()
    (inbox / "chats.csv").write_text("id,role,text,benchmark,agent,user_id\n1,user,Hi,shop,bot,p\n1,bot,Hello,,,\n")
    (inbox / "people.csv").write_text("participant_id,role,messages\np,buyer,3\n")
    assert ingest_inbox(workspace) == []
    assert chats(workspace) == [SAID]
