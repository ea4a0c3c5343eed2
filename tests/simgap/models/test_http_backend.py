import socket

import httpx
import pytest

from simgap.environment.verdict import Grader
from tests.own_code import OwnStudy
from tests.provider import Http, calls


@pytest.fixture
def run(workspace, provider):
    def run(endpoint, url=provider.url, more=""):
        provider.native, study = endpoint, OwnStudy(workspace)
        (episode,) = study.run(agents=f'url = "{url}"\n{more}', simulators=f'url = "{url}"')
        return episode, study

    return run


def test_both_sides_can_be_endpoints_that_return_calls_or_make_them_over_mcp(run, provider, monkeypatch):
    def endpoint(request):
        context, last = request["context"], request["messages"][-1]
        if "instruction" in context:
            return "###STOP###" if len(request["messages"]) > 2 else context["instruction"]
        if last["role"] == "user":
            return calls(("get_rental", {"rental_id": "R1"}))
        call = {"name": "extend_rental", "arguments": {"rental_id": "R1", "days": 2}}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        answer = httpx.post(context["mcp_url"], json=body, headers={"Accept": "application/json"}, trust_env=False)
        return {"content": answer.json()["result"]["content"][0]["text"], "cost": 0.5}

    monkeypatch.setenv("OUR_KEY", "a-long-secret")
    episode, study = run(endpoint, more='api_key_env = "OUR_KEY"')
    assert Grader(study.pack).grade(episode).success and '"days": 5' in episode.messages[-2].content
    to_agent = [request for request in provider.requests if "policy" in request["context"]]
    assert {(r["conversation_id"], r["key"]) for r in to_agent} == {
        (to_agent[0]["conversation_id"], "Bearer a-long-secret")
    }
    assert episode.players["agent"].usage.cost == 0.5


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (Http(404), "nothing takes a POST at its url"),
        (Http(200, "<html>", raw=True), "Its reply is not JSON"),
        (Http(200, "x" * (9 << 20), raw=True), "over the limit of 8 MiB"),
        (Http(401), "its key was refused"),
        ({"reply": "Hi"}, "neither `content` nor `tool_calls`"),
    ],
    ids=range(5),
)
def test_an_endpoint_that_cannot_work_stops_the_run(run, answer, message):
    episode, study = run(lambda _: answer)
    assert episode.status == "error" and message in study.tally.failure


def test_a_server_that_is_not_up_is_named_at_once(run):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        episode, study = run(None, f"http://127.0.0.1:{ours.getsockname()[1]}/")
    assert "Start its server" in study.tally.failure and episode.players["user"].usage.retries == 0
