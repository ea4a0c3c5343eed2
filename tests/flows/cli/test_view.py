import signal
import socket

import httpx

from tests.collecting import NO_TLS
from tests.commands import Command
from tests.support import ingest_both_sides, query, quick_build


def test_it_serves_two_episodes_on_loopback_until_ctrl_c_and_refuses_bad_input(simgap, workspace):
    assert "Run `simgap ingest`" in (ran := simgap("view", "--no-open")).err and ran.status == 2
    ingest_both_sides(workspace)
    quick_build(workspace)
    first, second = (row["episode_id"] for row in query(workspace, "FROM core.episodes WHERE task_id = '0'"))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for words, cause in (
            (["--port", taken.getsockname()[1]], "Give another --port"),
            (["ffffff"], "no episode's id starts so"),
            ([first, second, first], "or two to put side by side"),
        ):
            assert cause in (ran := simgap("view", "--no-open", *words)).err and ran.status == 2

    with Command(workspace.root, "view", first[:10], second[:10], "--no-open", "--port", 0) as command:
        command.wait_for(lambda: "Ctrl-C" in command.output)
        address = httpx.URL(command.output.partition("Open ")[2].split()[0])
        assert (address.host, address.fragment) == ("127.0.0.1", f"episode={first}&beside={second}")
        assert "12 episodes" in command.output and "People's transcripts" in command.output
        with httpx.Client(trust_env=False, verify=NO_TLS) as http:
            episodes, label = address.join("api/data"), address.join("api/label")
            assert len(http.get(episodes.copy_merge_params(address.params)).json()["index"]["ids"]) == 12
            # Another account knows the port, and can send any header.
            theirs = {
                "json": {"episode_id": first, "source": "user"},
                "headers": {"Origin": f"http://{address.netloc.decode()}"},
            }
            tries = [http.get(one) for one in (episodes, episodes.copy_add_param("token", "é"), address.join("/"))]
            assert [one.status_code for one in (*tries, http.post(label, **theirs))] == [403] * 4
        command.send(signal.SIGINT)
        assert command.wait() == 0 and "ahead" not in command.output and "Traceback" not in command.output
