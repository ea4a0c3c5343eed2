"""What the viewer's server answers."""

import pytest

from simgap.report.view import snapshot
from simgap.store.connection import open_store
from simgap.warehouse.withdraw import forget
from tests.browsing import AGENT, PRIVATE, ids
from tests.support import ingest, log, quick_build, write_logs


def found(http, word=None):
    data = http.get("api/data").raise_for_status().json()
    every = data["index"]["ids"]
    rows = http.get("api/search", params={"snapshot": data["snapshot"], "word": word}).json() if word else None
    return set(every) if rows is None else {every[row] for row in rows}


def label(http, episode_id, source="user", **headers):
    origin = {"Origin": str(http.base_url).rstrip("/")}
    return http.post("api/label", json={"episode_id": episode_id, "source": source}, headers=origin | headers)


def labels(study):
    with open_store(study) as db:
        return [tuple(row) for row in db.execute("SELECT episode_id, labeller, source FROM labels")]


@pytest.mark.parametrize("at_once", [3, 100_000])
def test_a_row_shows_the_opening_or_the_message_with_the_word_however_the_text_was_read(
    http, study, monkeypatch, at_once
):
    monkeypatch.setattr(snapshot, "MESSAGES_AT_ONCE", at_once)

    failed = ids(study, "simulator IS NULL AND NOT success")
    assert found(http, PRIVATE) > failed and found(http, f"{PRIVATE} I cannot") == found(http, "\0") == set()
    data = http.get("api/data").json()
    asked = {"snapshot": data["snapshot"], "row": [data["index"]["ids"].index(one) for one in sorted(failed)[:50]]}
    for word, excerpt in (("HELP", "I cannot help."), ("", f"yes {PRIVATE}")):
        assert list(http.get("api/excerpts", params=asked | {"word": word}).json().values()) == [excerpt] * 50


def test_bad_input_is_told_its_cause_and_stores_nothing(http, study):
    success, failure = min(ids(study, "success")), min(ids(study, "NOT success"))
    now = http.get("api/data").json()["snapshot"]
    for answer, cause in (
        (http.get("api/search", params={"snapshot": now, "word": "x" * 301}), "at most 300 characters"),
        (http.get("api/episodes", params={"id": "' OR true"}), "there is no episode"),
        (http.get("api/episodes", params={"id": [failure] * 201}), "from 1 to 200"),
        (label(http, success), "only a failure"),
        (label(http, failure, "weather"), "not one of agent, user, both, other"),
        (label(http, failure, 7), "cannot be read"),
        (label(http, failure, "x" * 40_000), "too long"),
    ):
        assert answer.status_code == 400 and cause in answer.text
    assert labels(study) == []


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
    answers = [http.get(f"api/{path}", headers=headers) for path in ("data", f"episodes?id={failure}")]
    assert {answer.status_code for answer in (*answers, label(http, failure, **headers))} == {403}
    assert labels(study) == []


def test_a_build_goes_on_beside_it_and_shows_without_a_restart_and_so_does_an_erasure(http, study):
    before, failure = found(http), min(ids(study, "simulator = 'mirror' AND NOT success"))
    earlier = {"snapshot": http.get("api/data").json()["snapshot"], "word": PRIVATE}
    with study.lock("build"), study.lock("run"):
        assert found(http, PRIVATE) and label(http, failure).is_success
    ingest(study, write_logs(study.root / "more.jsonl", [log(3, simulator="late")]), agent=AGENT)
    quick_build(study)
    assert found(http) - before == ids(study, "simulator = 'late'") != set()
    assert http.get("api/episodes", params={"id": failure}).json()[0]["source_origin"] == "labels"
    # The rows that it would name are those of another list.
    assert http.get("api/search", params=earlier).status_code == 409

    theirs = {"id": min(ids(study, "participant_id = 'person-0'"))}
    assert PRIVATE in http.get("api/episodes", params=theirs).text
    forget(study, "person-0")
    for answer in (http.get("api/episodes", params=theirs), http.get("api/data")):
        assert answer.status_code == 503 and "simgap build" in answer.text
