"""The study app, over real HTTP on loopback."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from simgap.episode.survey import QUESTIONS
from simgap.errors import InputError
from simgap.store.connection import open_store
from simgap.store.people import stored_participants
from simgap.study.settings import CollectSettings
from simgap.warehouse.withdraw import forget
from tests.collecting import DIALECT, PID, Browser, serving, write_plan
from tests.own_code import OwnStudy
from tests.provider import Http, in_turn, perfect
from tests.support import (
    PRICES,
    contents,
    ingest,
    stored,
)
from tests.waiting import wait_for


def test_nobody_enters_without_the_link_or_sees_what_is_not_theirs(serve, provider, workspace):
    link = serve()
    for stranger in (Browser(link[:-1]), Browser(link.partition("?")[0]), Browser(link + "é")):
        assert {
            stranger.entry.status_code,
            stranger.post("consent").status_code,
            stranger.http.get("api/screen").status_code,
        } == {403}
    assert Browser(link, PROLIFIC_PID="{{%PROLIFIC_PID%}}").entry.status_code == 400
    assert Browser(link).post("say", text="Hello").status_code == 403

    provider.agent = in_turn({"content": "<think>hidden</think>Hello"})
    first, second = Browser(link, PROLIFIC_PID=PID, SESSION_ID="s1").begin(), Browser(link).begin()
    first.say("my own words")
    sent = json.dumps(first.say())
    assert "my own words" in sent and "All done" in sent and "my own words" not in json.dumps(second.screen())
    assert not any(hidden in sent for hidden in ("hidden", "order_id", "_order", "Support policy", provider.url))
    for parameters in ({}, {"SESSION_ID": "guess"}):
        assert Browser(link, PROLIFIC_PID=PID, **parameters).http.get("api/screen").status_code == 403
    assert "my own words" in json.dumps(Browser(link, PROLIFIC_PID=PID, SESSION_ID="s1").screen())

    ((name, session),) = first.http.cookies.items()
    forged = session.partition(".")[0] + "." + second.http.cookies[name].partition(".")[2]
    assert httpx.get(first.http.base_url.join("api/screen"), cookies={name: forged}, trust_env=False).status_code == 403
    assert first.http.post("api/end", data={"place": 0}).status_code == 400
    assert "httponly" in first.entry.history[0].headers["set-cookie"].lower()
    assert not any(session.encode() in (data or b"") for data in contents(workspace.root).values())
    assert {first.http.get(path).status_code for path in ("docs", "openapi.json", "study.toml")} == {404}


def test_a_shared_browser_keeps_its_people_apart_and_a_rush_cannot_outrun_the_budget(serve):
    browser = Browser(link := serve("budget = 4")).begin()
    old_tab = {"X-Visit": browser.say("my own words")["visit"]}
    browser.http.get(f"{link}&new")
    assert "my own words" not in json.dumps(browser.begin().screen())
    assert browser.http.post("api/say", json={"text": "Hello"}, headers=old_tab).status_code == 403
    # A typical conversation costs about 70 cents at these prices, and each person has two.
    assert [Browser(link).begin().screen()["screen"] for _ in range(3)][-1] == "notice"


def test_a_repeated_request_does_nothing_twice(serve, provider, workspace):
    person, provider.latency = Browser(serve()), 0.1
    with ThreadPoolExecutor(4) as pool:
        for action, body in (("consent", {}), ("say", {"text": "ticket 0"}), ("end", {}), ("next", {})):
            assert {
                reply.status_code for reply in pool.map(lambda _, a=action, b=body: person.post(a, **b), range(4))
            } == {200}
            person.screen()
    assert (person.screen()["place"], len(provider.requests), len(stored(workspace))) == (1, 2, 1)
    person.say()
    assert person.post("say", place=1, turn=0, text="from another tab").status_code == 409


def test_a_failure_can_be_retried_or_skipped_and_is_scored_against_nobody(serve, provider, workspace, capsys):
    person = Browser(serve("[conversation]\nmax_steps = 2")).begin()
    provider.agent = in_turn(*[Http(500, "sk-SECRET123")] * 3)
    assert (failed := person.say())["state"] == "failed" and "SECRET" not in json.dumps(failed)
    person.post("retry")
    assert "All done" in json.dumps(person.screen())
    for action in ("end", "next"):
        person.post(action)
    provider.agent = lambda _: Http(503)
    person.say()
    person.post("end", place=1)
    assert sorted(one.status for one in stored(workspace)) == ["error", "finished"]
    assert capsys.readouterr().err.count("The agent failed") == 1


def test_size_turns_and_rate_are_limited_with_a_message(serve, provider, workspace):
    provider.agent = lambda _: "Go on."
    person = Browser(serve("max_characters = 20\nmax_turns = 2\nrequests_per_minute = 9")).begin()
    assert "write to the agent first" in person.post("end").text
    assert "between 1 and 20 characters" in person.post("say", text="x" * 21).text
    assert "too long" in person.post("say", text="x" * 200_000).text
    assert "limit of turns" in [person.say(f"Hello {turn}") for turn in range(3)][-1]["ending"]
    assert (len(provider.requests), stored(workspace)[0].reason) == (2, "step_limit")
    assert [person.post("retry").status_code for _ in range(2)] == [200, 429]
    assert "Please wait" in person.post("retry").text


def test_spend_is_limited_over_restarts_and_whoever_is_cut_short_gets_their_code(serve, provider, workspace):
    provider.agent = lambda _: "Go on."
    person = Browser(link := serve("budget = 0.03")).begin()
    person.say("One")
    assert "reached its limit" in (last := person.say("Two"))["text"] and last["code"]
    person.post("say", turn=2, text="Three")
    assert (len(provider.requests), Browser(link).screen()["title"]) == (2, "The study is full")
    assert Browser(serve("budget = 0.03")).screen()["title"] == "The study is full"
    assert [one.status for one in stored(workspace)] == ["abandoned"]
    with pytest.raises(InputError, match="price is unknown"):
        serve(agent="")
    with pytest.raises(InputError, match="other settings"):
        serve(agent=f"{PRICES}\ntemperature = 1")


def test_quotas_close_even_in_a_rush_and_a_place_that_is_left_opens_again(serve, workspace):
    settings = f"{DIALECT}\nquotas.dialect.A = 2\nmax_participants = 3"
    link = serve(settings)
    assert Browser(link).begin(dialect="C").screen()["screen"] == "questions"
    with ThreadPoolExecutor(6) as pool:
        people = list(pool.map(lambda _: Browser(link).begin(dialect="A"), range(6)))
    assert Counter(person.screen()["screen"] for person in people) == {"task": 2, "notice": 4}
    assert [Browser(link).begin(dialect="B").screen()["screen"] for _ in range(2)] == ["task", "notice"]

    late = Browser(serve(f"{settings}\nabandon_after_minutes = 0.001")).begin(dialect="A")
    late.say()
    wait_for(lambda: [one.status for one in stored(workspace)] == ["abandoned"])
    late.post("end")
    assert [one.status for one in stored(workspace)] == ["finished"]


def test_a_declined_answer_stays_unknown_and_forget_takes_a_prolific_id(serve, workspace, tmp_path):
    person = Browser(link := serve(DIALECT), PROLIFIC_PID=PID).begin(dialect="Prefer not to say")
    person.say()
    person.post("end")
    (table := tmp_path / "prolific.csv").write_text(f"Participant id,Dialect,Country\n{PID},A,Kenya\n")
    ingest(workspace, participants=table)
    with open_store(workspace) as db:
        assert [one.attributes for one in stored_participants(db).values()] == [
            {"country": "Kenya", "synthetic": "true"}
        ]
    assert forget(workspace, PID)[:2] == (1, True)
    assert ingest(workspace, participants=table).participants == {"forgotten and kept out": 1}
    assert (stored(workspace), Browser(link, PROLIFIC_PID=PID).begin().screen()["screen"]) == ([], "notice")


def test_a_hung_reply_can_be_tried_again_or_skipped_and_what_it_cost_is_kept(serve, hang, provider, workspace, capsys):
    person, hanging = Browser(serve("slow_after_seconds = 0.3")).begin(), provider.agent
    # The agent makes its call, and then hangs.
    provider.agent = lambda request: (hanging if request["messages"][-1]["role"] == "tool" else perfect)(request)
    assert person.say()["slow"] and "gave no reply in 0.3 s" in capsys.readouterr().err
    wait_for(lambda: len(provider.requests) == 2)
    assert person.post("retry").is_success
    wait_for(lambda: len(provider.requests) == 3 and person.screen().get("slow"))
    assert provider.requests[2]["messages"] == provider.requests[1]["messages"]
    assert person.post("skip").json()["state"] == "over"
    (episode,) = stored(workspace)
    assert (episode.status, episode.reason, episode.known_cost) == (
        "error",
        "agent_provider_error",
        pytest.approx(0.02),
    )

    person.post("next")
    assert person.say()["slow"]
    hang.set()
    wait_for(lambda: person.screen()["state"] == "open")
    assert "answered after all" in person.post("skip", place=1).text and len(stored(workspace)) == 1


def test_by_default_a_slow_reply_can_be_left_within_a_minute():
    assert CollectSettings(consent="Agree?").slow_after_seconds < 60


def test_a_teams_own_agent_that_is_stuck_can_be_tried_again(workspace):
    agent = """
        import threading
        calls = []
        class Agent:
            def respond(self, messages, tools):
                calls.append(1)
                if len(calls) == 1:
                    threading.Event().wait(60)
                return {"content": "Here I am.", "cost": 0}
    """
    collect = '[collect]\nconsent = "Agree?"\ntasks_each = 1\nslow_after_seconds = 0.3'
    OwnStudy(workspace).write(agent, top=collect, agents=f'callable = "agent.py:Agent"\n{PRICES}')
    write_plan(workspace, "bikes", "lock")
    with serving(workspace) as link:
        person = Browser(link).begin()
        assert person.say("Hello?")["slow"]
        person.post("retry")
        wait_for(lambda: "Here I am." in json.dumps(person.screen()), 30)


def test_in_a_shared_browser_a_link_or_a_code_opens_only_its_own_persons_part(serve, workspace, provider):
    provider.agent = lambda _: "Go on."
    browser = Browser(link := serve()).begin()
    first = browser.say("the first's words")
    browser.http.get(f"{link}&PROLIFIC_PID={PID}")
    browser.begin().say("the second's words")
    browser.http.get(link)
    assert {browser.http.get("api/screen").status_code, browser.post("say", turn=1, text="Hi").status_code} == {403}

    elsewhere = Browser(link).begin()
    for code in ("12345-67890", elsewhere.screen()["participant_code"]):
        assert browser.post("switch", text=code).status_code == 422
    assert browser.post("switch", text=first["participant_code"].lower()).json() == first
    browser.http.get(f"{link}&PROLIFIC_PID={PID}")
    assert "the second's words" in json.dumps(browser.screen())
    assert browser.post("switch").json()["screen"] == "consent"

    secrets = json.loads(workspace.secrets_file.read_text())
    workspace.secrets_file.write_text(json.dumps(secrets | {"link_token": "another-link-token"}))
    serve()
    assert browser.post("switch").status_code == 403
    assert browser.post("switch", text=first["participant_code"]).json() == first


def test_the_plain_link_resumes_a_lone_person_but_never_one_from_prolific(serve):
    alone, paid = Browser(link := serve()).begin(), Browser(link, PROLIFIC_PID=PID).begin()
    for browser in (alone, paid):
        browser.http.get(link)
    assert (alone.screen()["screen"], paid.screen()["screen"]) == ("task", "consent")


def test_words_and_answers_from_a_stale_page_are_stored_or_refused(serve, provider, workspace):
    provider.agent = lambda _: "Go on."
    person = Browser(serve(f"{DIALECT}\nsurvey = true\nbudget = 0.03"))
    assert "text has changed" in person.post("consent", text="of an earlier text").text
    person.begin(dialect="A").say("One")
    assert [person.post("questions", answers={"dialect": one}).status_code for one in "AB"] == [200, 409]
    person.post("end")
    (first, one), (second, other) = list(QUESTIONS.items())[:2]
    sent = [
        {first: one.options[0]},
        {first: one.options[0]},
        {first: one.options[1], second: other.options[0]},
        {"x": ""},
    ]
    assert [person.post("next", answers=answers).status_code for answers in sent] == [200, 200, 409, 409]
    assert stored(workspace)[0].survey == {first: one.options[0], second: other.options[0]}
    person.say("Two")
    assert "study has closed" in person.post("say", place=1, turn=1, text="Three").text


def test_someone_turned_away_is_asked_again_once_a_place_opens_and_no_sooner(serve):
    person = Browser(link := serve(f"{DIALECT}\nquotas.dialect.A = 0")).begin(dialect="A")
    Browser(link).begin(dialect="B")
    assert person.begin(dialect="B").screen()["screen"] == "notice"
    serve(f"{DIALECT}\nquotas.dialect.A = 1\nmax_participants = 1")
    assert person.screen()["screen"] == "notice"
    serve(f"{DIALECT}\nquotas.dialect.A = 1")
    assert person.screen()["screen"] == "questions"
    assert person.begin(dialect="A").screen()["screen"] == "task"


def test_those_who_do_not_complete_get_a_way_back_but_never_the_completion_code(serve):
    settings = (
        f'{DIALECT}\nquotas.dialect.A = 0\ncompletion_code = "C0DE"\nreturn_url = "https://panel.test/done?cc=C0DE"'
    )
    link = serve(f'{settings}\ndeclined_url = "https://panel.test/no"')
    turned_away = Browser(link, PROLIFIC_PID=PID).begin(dialect="A").screen()
    assert (turned_away["code"], turned_away["url"]) == (None, "https://panel.test/")
    assert "return your submission" in turned_away["text"]
    assert Browser(link).post("decline").json()["url"] == "https://panel.test/no"
    unpaid = Browser(link).begin(dialect="A").screen()
    assert unpaid["url"] is None and "submission" not in unpaid["text"]


def test_nobody_new_is_admitted_during_an_outage_and_errors_hold_no_place_in_a_quota(serve, provider):
    link = serve(f"{DIALECT}\nquotas.dialect.A = 1")
    first = Browser(link).begin(dialect="A")
    provider.agent = lambda _: Http(503)
    for place in range(2):
        assert first.say()["state"] == "failed"
        for action in ("end", "next"):
            first.post(action, place=place)
    assert first.screen()["code"]
    assert Browser(link).begin(dialect="B").screen()["title"] == "The study is paused"
    provider.agent = lambda _: "Back again."
    assert Browser(link).begin(dialect="A").screen()["screen"] == "task"
    assert Browser(link).begin(dialect="A").screen()["screen"] == "notice"
