import hashlib
import json
import shutil
import sqlite3
from contextlib import closing

import phonenumbers
import pytest
import zstandard

from simgap.episode.origins import Names
from simgap.errors import InputError
from simgap.ingest.inbox import ingest_inbox
from simgap.ingest.options import Options
from simgap.ingest.redaction import redactor_of
from simgap.ingest.storing import ingest_files
from simgap.simulation.simulate import simulate_batch
from simgap.study.settings import RedactionSettings
from simgap.study.workspace import Workspace
from simgap.tuning.chat_tasks import make_tasks
from simgap.warehouse.withdraw import forget
from tests.support import ROOT, contents, log, query, quick_build, said, stored, truth, write_logs, write_study

REDACTOR = redactor_of(RedactionSettings(), True)
MAIL, PHONE, CARD = "ana.o'neil+shop@mail.example.org", "(415) 555-2671", "4111 1111 1111 1111"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"I'm '{MAIL}'.", "I'm '[email]'."),
        ("josé@correo.es,BO@X.CO.UK ?to=a%40b.com", "[email],[email] ?to=[email]"),
        ("我的邮箱是li@example.cn谢谢", "我的邮箱是[email]谢谢"),
        (f"Call {PHONE}, 555-123-4567 or 4155552671.", "Call [phone], [phone] or [phone]."),
        ("415.555.2671 x12, +1 415 555 2671, 07911 123456", "[phone] x12, [phone], [phone]"),
        ("on 2024-05-15 415-555-2671", "on 2024-05-15 [phone]"),
        ("+44 (0)20 7946 0958 / 020 7946 0959", "[phone] / [phone]"),
        # The networks' published test numbers.
        (f"{CARD} 12/27, 5555-5555-5555-4444", "[card] 12/27, [card]"),
        ("378282246310005 or 3782 822463 10005, card6011111111111117", "[card] or [card], card[card]"),
        ("4111 1111 1111 1112 4111111111111111", "[card] [card]"),
        (r"Tel:\n4155552671", r"Tel:\n[phone]"),
    ],
)
def test_each_kind_is_found_however_it_is_written(text, expected):
    assert REDACTOR.text(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Order #W2378156, item 1008292230, credit_card_9513926, zip 94105-1234",
        "2024-05-15 10:30, 15/05/2024, 1715769000, 1715769000123, $12,345,678.90, 2345678901.25, 192.168.100.200",
        "pi is 3.141592653589793; 1 2 3 4 5 6 7 8; 2019-2024; @ana; 2@3.50",
        '{"a":   "b\\nc"}',
    ],
)
def test_other_numbers_are_left(text):
    assert REDACTOR.text(text) == text


def test_every_countrys_mobile_number_is_found_with_its_code_and_at_home_without():
    missed = []
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        number = phonenumbers.example_number_for_type(region, phonenumbers.PhoneNumberType.MOBILE)
        redactor = redactor_of(RedactionSettings(phone_regions=[region]), True)
        for style, by in (("E164", REDACTOR), ("INTERNATIONAL", REDACTOR), ("NATIONAL", redactor)) if number else ():
            written = phonenumbers.format_number(number, getattr(phonenumbers.PhoneNumberFormat, style))
            if sum(map(str.isdigit, written)) >= 7 and by.text(f"on {written}, ok") != "on [phone], ok":
                missed.append((region, written))
    assert missed == []


def test_json_stays_json_and_escapes_hide_nothing():
    given = {"phone": 4155552671, "note": "hi\njosé@x.com", "a@x.com": 1, "b@x.com": json.dumps({"card": CARD}), "n": 5}
    assert json.loads(REDACTOR.text(json.dumps(given))) == {
        "phone": "[phone]",
        "note": "hi\n[email]",
        "[email]": 1,
        "[email] 3": '{"card": "[card]"}',
        "n": 5,
    }


def test_a_teams_pattern_that_overlaps_a_card_leaves_none_of_it():
    redactor = redactor_of(RedactionSettings(patterns={"member": r"M-\d{4}"}), None, [r"(?i)ana \w+"])
    assert redactor.text(f"M-{CARD}, M-1234, ANA Silva") == "[member], [member], [redacted]"


@pytest.mark.parametrize(
    ("settings", "pattern", "message"),
    [
        ({}, "(", "not a regular expression"),
        ({}, "x*", "matches empty text"),
        ({"phone_regions": ["UK"]}, "x", "UK is"),
    ],
)
def test_a_bad_setting_is_refused(settings, pattern, message):
    with pytest.raises(InputError, match=message):
        redactor_of(RedactionSettings(**settings), True, [pattern])


@pytest.fixture
def ingest(workspace, tmp_path_factory):
    """A chat with personal data in every text, and a record that is set aside for a reason that quotes some."""
    folder = tmp_path_factory.mktemp("outside")
    messages = said(f"<think>{PHONE}</think>I am {MAIL}", ("find", {"card": CARD}, f"has {PHONE}"), f"Is it {CARD}?")
    chat = {"messages": messages, "participant_id": MAIL, "goal": f"Change {PHONE}", "survey": {"more": MAIL}}
    chat |= {"detail": PHONE, "cohort": MAIL, "persona": {"phone": PHONE}, "task_id": MAIL}
    other = {"messages": said("Hi", "Hello"), "participant_id": "bo@example.org"}
    path = write_logs(folder / "chats.jsonl", [chat, other, {"messages": [{"role": MAIL}]}])
    (table := folder / "people.csv").write_text(f"participant_id,country,phone\n{MAIL.upper()},Kenya,{PHONE}\n")
    flags = Names("shop", "bot", human=True)
    return lambda **options: ingest_files(workspace, [path], flags, table, Options(**options))


def leaks(workspace):
    found = [content for content in contents(workspace.root).values() if content]
    kept = "SELECT body FROM episodes UNION ALL SELECT text FROM texts"
    with closing(sqlite3.connect(workspace.store_file)) as db:
        found += [zstandard.decompress(body) for (body,) in db.execute(kept)]
    return [
        text for text in ("neil+shop", "555-2671", "1111 1111") if any(text.encode() in one.lower() for one in found)
    ]


def test_nothing_unredacted_reaches_the_workspace_and_a_person_is_still_forgotten_by_their_address(workspace, ingest):
    assert 'role "[email]"' in ingest(redact=True).set_aside()[0]
    quick_build(workspace)
    assert leaks(workspace) == []
    joined = "SELECT country FROM core.episodes JOIN core.participants USING (participant_id)"
    assert query(workspace, joined.replace("country", "count(*) AS n")) == [{"n": 1}]
    assert ingest(redact=True).episodes == {"unchanged": 2}
    assert forget(workspace, MAIL)[:2] == (1, True)
    for options in ({}, {"redact": True}):
        assert ingest(**options).episodes["of forgotten people kept out"] == 1
        assert len(stored(workspace)) == 1


def test_redacting_what_is_stored_erases_the_old_words_and_only_no_redact_brings_them_back(workspace, ingest):
    ingest()
    quick_build(workspace)
    assert len(leaks(workspace)) == 3
    assert ingest(redact=True).episodes["redacted where they were stored"] == 1
    assert leaks(workspace) == []
    ingest()
    assert MAIL not in str(stored(workspace))
    ingest(redact=False)
    assert MAIL in str(stored(workspace))


def test_someone_who_was_forgotten_before_stays_out(workspace, ingest):
    forget(workspace, MAIL)
    assert ingest(redact=True).episodes["of forgotten people kept out"] == 1


def test_an_error_that_stops_the_ingest_quotes_nothing_unredacted(workspace, tmp_path):
    path = write_logs(tmp_path / "chats.jsonl", [{"messages": [{"role": MAIL}]}])
    with pytest.raises(InputError, match=r'role "\[email\]"') as refused:
        ingest_files(workspace, [path], Names("shop", "bot", human=True), None, Options(redact=True))
    assert refused.value.__context__ is None


def test_the_study_can_have_the_inbox_redacted(workspace):
    workspace.study_file.write_text("[redaction]\nalways = true\npatterns = { order = 'W\\d{7}' }")
    (inbox := workspace.root / "inbox").mkdir()
    chat = {
        "messages": said(f"W2378156 {MAIL}", "Found it."),
        "benchmark": "shop",
        "agent": "bot",
        "user_kind": "human",
    }
    write_logs(inbox / "chats.jsonl", [chat])
    assert ingest_inbox(workspace) == []
    assert stored(workspace)[0].messages[0].content == "[order] [email]"


def test_redacting_never_changes_a_verdict_unseen(workspace, tmp_path):
    order = truth(0)[-1][1]["order_id"]
    path = write_logs(tmp_path / "logs.jsonl", [log(0), log(0, succeeds=False)])
    ingested = ingest_files(workspace, [path], Names("demo-retail", "bot", "sim"), None, Options(patterns=(order,)))
    assert "line 1: redacting it would change its verdict" in ingested.set_aside()[0]
    assert len(stored(workspace)) == 1


def chats(workspace, path, logs, **options):
    return ingest_files(workspace, [write_logs(path, logs)], Names("shop", "bot", human=True), None, Options(**options))


def chat(number, words=MAIL, **fields):
    return {"messages": said(f"Chat {number}: {words}", "Done."), "participant_id": f"p{number}", **fields}


def test_redacting_a_file_that_has_changed_reaches_every_version_of_it_and_its_copies(workspace, tmp_path):
    path, longer = tmp_path / "chats.jsonl", chat(1) | {"messages": chat(1)["messages"] + said("More.", "Yes.")}
    chats(workspace, path, [chat(0, participant_id=MAIL), chat(1), chat(2), chat(3)])
    chats(workspace, tmp_path / "copy.jsonl", [chat(2, trial=1)])
    chats(workspace, path, [longer, chat(2), chat(3), chat(4)])
    quick_build(workspace, report=True)
    chats(workspace, path, [longer, chat(2), chat(3), chat(4), chat(5)], redact=True)
    quick_build(workspace)
    assert leaks(workspace) == [] and len(stored(workspace)) == 8
    assert len(query(workspace, "FROM core.episodes")) == 6


def test_redacting_reaches_goals_and_what_was_simulated_on_them_and_keeps_the_teams_edits(
    workspace, provider, tmp_path
):
    logs = [chat(0, goal=f"Change {MAIL}")]
    chats(workspace, path := tmp_path / "chats.jsonl", logs)
    make_tasks(workspace, "shop")
    (goals := workspace.benchmarks / "shop" / "tasks.json").write_text(goals.read_text().replace("Change", "Edited"))
    provider.user = lambda request: "###STOP###" if len(request["messages"]) > 2 else request["messages"][0]["content"]
    write_study(workspace, provider, "trials = 1")
    workspace.study_file.write_text(workspace.study_file.read_text().replace("demo-retail", "shop"))
    assert simulate_batch(workspace, "main").tally.scored == 1
    quick_build(workspace)
    chats(workspace, path, logs, redact=True)
    quick_build(workspace)
    assert leaks(workspace) == [] and "Edited [email]" in goals.read_text()
    assert simulate_batch(workspace, "main").done_before == 1
    assert forget(workspace, "p0").episodes == 1 and stored(workspace) == []


def test_a_later_ingest_with_fewer_patterns_brings_no_words_back(workspace, tmp_path):
    logs = [chat(0, "order W2378156")]
    for options in ({"patterns": (r"W\d{7}",)}, {"redact": True}, {}):
        chats(workspace, tmp_path / "chats.jsonl", logs, **options)
        assert "W2378156" not in str(stored(workspace))


def test_a_stored_episode_whose_verdict_redaction_would_change_loses_its_words_and_stops_counting(workspace, tmp_path):
    order, flags = truth(0)[-1][1]["order_id"], Names("demo-retail", "bot", "sim")
    path = write_logs(tmp_path / "logs.jsonl", [log(0), log(0, succeeds=False)])
    for options in (Options(), Options(patterns=(order,))):
        ingest_files(workspace, [path], flags, None, options)
    quick_build(workspace)
    assert order not in str(stored(workspace)) and len(query(workspace, "FROM core.episodes")) == 1
    ingest_files(workspace, [path], flags, None, Options(redact=False))
    quick_build(workspace)
    assert query(workspace, "SELECT episodes, successes FROM marts.success") == [{"episodes": 2, "successes": 1}]


def test_the_hash_of_an_address_differs_from_one_workspace_to_the_next(workspace, tmp_path):
    (other := Workspace(tmp_path / "other")).root.mkdir()
    for place in (workspace, other):
        chats(place, tmp_path / "chats.jsonl", [chat(0, participant_id=MAIL, task_id=MAIL)], redact=True)
    (first,), (second,) = stored(workspace), stored(other)
    assert first.participant_id != second.participant_id and first.task_id != second.task_id


def test_ids_that_an_earlier_format_hashed_get_a_key_and_stay_the_same_people(workspace, tmp_path):
    shutil.unpack_archive(ROOT / "tests" / "frozen" / "store-3.zip", workspace.root)
    unkeyed = {
        who: f"redacted-{hashlib.sha256(f'forgotten {who}'.encode()).hexdigest()[:20]}"
        for who in ("a@b.org", "c@d.org")
    }
    with closing(sqlite3.connect(workspace.store_file)) as db, db:
        theirs = db.execute(
            "UPDATE episodes SET participant_id = ? WHERE user_kind = 'human'", [unkeyed["a@b.org"]]
        ).rowcount
        for id_ in (unkeyed["c@d.org"], "7.0"):
            db.execute("INSERT INTO forgotten VALUES (?)", [hashlib.sha256(f"forgotten {id_}".encode()).hexdigest()])
    assert unkeyed["a@b.org"] not in str(stored(workspace))
    logs = [chat(n, "hi", participant_id=who) for n, who in enumerate(("a@b.org", "c@d.org", "7"))]
    assert chats(workspace, tmp_path / "new.jsonl", logs).episodes == {"new": 1, "of forgotten people kept out": 2}
    assert forget(workspace, "a@b.org").episodes == theirs + 1


def test_what_a_live_backend_held_is_redacted_with_its_episode(workspace, tmp_path):
    ended = {"differing": [{"table": "users", "record_id": MAIL, "actual": {"mail": MAIL}}]}
    path = write_logs(tmp_path / "log", [{"messages": said("a", "b"), "end_state": ended}])
    ingest_files(workspace, [path], Names("shop", "bot", human=True), None, Options(redact=True))
    ((one,),) = (episode.end_state.differing for episode in stored(workspace))
    assert (one.record_id, one.actual) == ("[email]", {"mail": "[email]"})


@pytest.mark.parametrize("change", ["another field", "another chat"])
def test_a_redacted_file_is_not_stored_as_it_is_unless_that_is_asked_for(workspace, tmp_path, change):
    chats = [{"customer": "c1", "messages": said(f"I am {MAIL}", "Hello")}]
    path, flags = write_logs(tmp_path / "chats.jsonl", chats), Names(benchmark="help", agent="bot", human=True)
    ingest_files(workspace, [path], flags, None, Options(redact=True))
    ingest_files(workspace, [path], flags)
    fields = ("participant_id=customer",) if change == "another field" else ()
    if change == "another chat":
        write_logs(path, [*chats, {"messages": said(f"Write to {MAIL}", "Yes")}])
    with pytest.raises(InputError, match=r"chats.jsonl: was redacted .* Add --redact, or --no-redact"):
        ingest_files(workspace, [path], flags, None, Options(fields=fields))
    assert MAIL not in str(stored(workspace))
    ingest_files(workspace, [path], flags, None, Options(fields=fields, redact=False))
    assert MAIL in str(stored(workspace))
