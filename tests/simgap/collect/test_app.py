"""The study app, over real HTTP on loopback."""

import json
import socket
import ssl
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx
import pytest
import uvicorn

from simgap.collect.app import create_app
from simgap.collect.service import CollectService
from simgap.collect.setup import prepare
from simgap.errors import InputError
from simgap.store.connection import open_store
from simgap.store.people import stored_participants
from simgap.withdraw import forget
from tests.collecting import DIALECT, PID, write_collect
from tests.provider import Http, in_turn
from tests.support import (
    PRICES,
    contents,
    ingest,
    stored,
    task_of,
    wait_for,
)

# Loading the system's certificates for each client takes longer than its test.
NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Browser:
    def __init__(self, link, **parameters):
        self.http = httpx.Client(
            base_url=link.partition("?")[0], follow_redirects=True, trust_env=False, timeout=60, verify=NO_TLS
        )
        self.entry = self.http.get(httpx.URL(link).copy_merge_params(parameters))

    def screen(self):
        return self.http.get("api/screen?wait=true").json()

    def post(self, action, **body):
        return self.http.post(f"api/{action}", json=body)

    def begin(self, **answers):
        self.post("consent")
        self.post("questions", answers=answers)
        return self

    def say(self, text=None):
        now = self.screen()
        text = text or f"Please do ticket {task_of(now['instruction']).id}."
        assert self.post("say", place=now["place"], turn=now["turn"], text=text).is_success
        return self.screen()


@pytest.fixture
def serve(workspace, provider):
    @contextmanager
    def serving():
        with open_store(workspace, create=True) as db, socket.create_server(("127.0.0.1", 0)) as listener:
            setup = prepare(workspace, db)
            server = uvicorn.Server(uvicorn.Config(create_app(CollectService(setup, db)), log_level="error"))
            (thread := threading.Thread(target=server.run, args=[[listener]])).start()
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}/?token={setup.secrets.link_token}"
            finally:
                server.should_exit = True
                thread.join()

    with ExitStack() as stack:

        def serve(settings="", **more):
            stack.close()
            write_collect(workspace, provider, settings, **more)
            return stack.enter_context(serving())

        yield serve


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
