"""What the viewer's server answers."""

import pytest

from simgap.report.view import snapshot
from simgap.store.connection import open_store
from simgap.warehouse.withdraw import forget
from tests.browsing import AGENT, PRIVATE, RARE, RIVAL, ids, in_group
from tests.support import ingest, log, quick_build, write_logs


def found(http, **asked):
    """Through all the pages."""
    rows, total = [], 1
    while len(rows) < total:
        answer = http.get("api/episodes", params=asked | {"page": len(rows) // 50 + 1}).raise_for_status().json()
        rows, total = rows + [row["episode_id"] for row in answer["rows"]], answer["total"]
    assert len(set(rows)) == len(rows)
    return set(rows)


def label(http, episode_id, source="user", **headers):
    origin = {"Origin": str(http.base_url).rstrip("/")}
    return http.post("api/label", json={"episode_id": episode_id, "source": source}, headers=origin | headers)


def labels(study):
    with open_store(study) as db:
        return [tuple(row) for row in db.execute("SELECT episode_id, labeller, source FROM labels")]


def test_each_filter_and_search_finds_what_sql_does(http, study):
    for asked, condition in (
        ({}, "true"),
        ({"agent": RIVAL}, f"agent = '{RIVAL}'"),
        ({"user": "people"}, "simulator IS NULL"),
        ({"user": "simulators"}, "simulator NOT NULL"),
        ({"user": "simulator:mirror"}, "simulator = 'mirror'"),
        ({"group": "dialect: Nimbus"}, in_group("Nimbus")),
        ({"batch": "2030-01-01"}, "batch = '2030-01-01'"),
        ({"task": "1"}, "task_id = '1'"),
        ({"outcome": "failure"}, "NOT success"),
        ({"error": "argument_error"}, "argument_error"),
        ({"source": "undetermined"}, "error_source = 'undetermined'"),
        ({"rule": "unconfirmed_write"}, "simulator = 'blunt'"),
        ({"agent": AGENT, "user": "people", "task": "0"}, f"agent = '{AGENT}' AND simulator IS NULL AND task_id = '0'"),
        ({"q": RARE.lower()}, "simulator = 'blunt'"),
        ({"q": f"help {PRIVATE.upper()}"}, "simulator IS NULL AND NOT success"),
        ({"q": '"very much!"', "agent": RIVAL}, f"simulator = 'careful' AND agent = '{RIVAL}'"),
        ({"q": "Task 11"}, "task_id = '11'"),
    ):
        assert found(http, **asked) == ids(study, condition) != set(), asked
    one = min(ids(study, "success"))
    assert found(http, q=one[:8], outcome="failure") == {one}
    for words in ('"much very"', ".*", "%", "' OR 1=1 --", "(", "\0"):
        assert found(http, q=words) == set(), words
    # A group of one is a person.
    assert found(http, group="dialect: Reedland") == set() and "Reedland" not in http.get("api/episodes").text


@pytest.mark.parametrize("at_once", [3, 100_000])
def test_a_row_shows_the_opening_or_the_message_with_the_word_however_the_text_was_read(http, monkeypatch, at_once):
    monkeypatch.setattr(snapshot, "MESSAGES_AT_ONCE", at_once)

    def excerpts(**asked):
        rows = http.get("api/episodes", params=asked | {"user": "people", "outcome": "failure"}).json()["rows"]
        return [row["excerpt"] for row in rows]

    assert excerpts(q=f"HELP {PRIVATE}") == ["I cannot help."] * 50 and excerpts() == [f"yes {PRIVATE}"] * 50
    assert excerpts(q=f'"{PRIVATE} I cannot"') == []


def test_bad_input_is_told_its_cause_and_stores_nothing(http, study):
    success, failure = min(ids(study, "success")), min(ids(study, "NOT success"))
    for answer, cause in (
        (http.get("api/episodes", params={"q": "x" * 301}), "at most 300 characters"),
        (http.get("api/episodes", params={"q": "a b c d e f g h i"}), "at most 8 words"),
        (http.get("api/episode", params={"id": "' OR true"}), "no episode's id starts so"),
        (label(http, success), "only a failure"),
        (label(http, failure, "weather"), "not one of agent, user, both, other"),
        (label(http, failure, 7), "cannot be read"),
        (label(http, failure, "x" * 40_000), "too long"),
    ):
        assert answer.status_code == 400 and cause in answer.text
    assert labels(study) == []
    assert [http.get("api/episodes", params={"page": page}).json()["page"] for page in ("-1", "x", "999")] == [1, 1, 11]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "elsewhere.example", "Origin": "http://elsewhere.example"},
        {"Host": "localhost.elsewhere.example"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
    ],
    ids=str,
)
def test_a_request_that_says_it_is_from_another_site_neither_reads_nor_writes(http, study, headers):
    failure = min(ids(study, "NOT success"))
    answers = [http.get(f"api/{path}", headers=headers) for path in ("episodes", f"episode?id={failure}")]
    assert {answer.status_code for answer in (*answers, label(http, failure, **headers))} == {403}
    assert labels(study) == []


def test_a_build_goes_on_beside_it_and_shows_without_a_restart_and_so_does_an_erasure(http, study):
    before, failure = found(http), min(ids(study, "simulator = 'mirror' AND NOT success"))
    with study.lock("build"), study.lock("run"):
        assert found(http, q=PRIVATE) and label(http, failure).is_success
    ingest(study, write_logs(study.root / "more.jsonl", [log(3, simulator="late")]), agent=AGENT)
    quick_build(study)
    assert found(http) - before == ids(study, "simulator = 'late'") != set()
    shown = http.get("api/episode", params={"id": failure}).json()
    assert (shown["source"], shown["source_origin"]) == ("user", "labels")

    theirs = min(ids(study, "participant_id = 'person-0'"))
    assert PRIVATE in http.get("api/episode", params={"id": theirs}).text
    forget(study, "person-0")
    for answer in (http.get("api/episode", params={"id": theirs}), http.get("api/episodes", params={"q": PRIVATE})):
        assert answer.status_code == 503 and "simgap build" in answer.text
