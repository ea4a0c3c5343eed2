"""`simgap collect`, in a real browser."""

import json
import re
import socket
import threading

from simgap.grading.verdict import Grader
from tests.collecting import DIALECT, PID, write_collect
from tests.own_code import OwnStudy
from tests.provider import perfect
from tests.support import PRICES, SIMGAP, contents, log, process, query, stored, task_of, wait_for, write_logs

OTHER = "60aaaaaaaaaaaaaaaaaaaaaa"


def test_a_participant_goes_from_consent_to_code_through_a_reload_and_a_killed_server(
    simgap, workspace, provider, page, tmp_path
):
    write_collect(workspace, provider, f'{DIALECT}\nsurvey = true\ncompletion_code = "C0DE"')
    with socket.create_server(("127.0.0.1", 0)) as probe:
        command = SIMGAP, "collect", "-w", workspace.root, "--port", probe.getsockname()[1]
    held = threading.Event()

    def agent(request):
        if request["messages"][-1]["content"] == "And the price?":
            held.wait(60)
            return "It was **$5** and is $7. <img src=x onerror=alert(1)> ![x](http://example.com/x)"
        return perfect(request)

    def ask_for_the_task():
        page.fill("#text", f"Please do ticket {task_of(page.inner_text('#instruction')).id}.")
        page.dblclick("#send")
        page.wait_for_selector("text=All done")

    def end():
        page.click("#end")
        page.click("#leave")

    provider.agent = agent
    with process(*command) as server:
        link = next(line for line in server.stdout if line.startswith("Link: ")).split()[1]
        page.goto(f"{link}&PROLIFIC_PID={PID}&SESSION_ID=s1")
        page.wait_for_selector("#agree")
        assert PID not in page.url
        for key in ("Tab", "Enter"):
            page.keyboard.press(key)
        page.wait_for_selector("text=Prefer not to say")
        for key in ("Tab", "ArrowDown", "Enter"):
            page.keyboard.press(key)
        ask_for_the_task()
        page.fill("#text", "And the price?")
        page.reload()
        page.press("#text", "Enter")
        wait_for(lambda: provider.requests[-1]["messages"][-1]["content"] == "And the price?")
    held.set()
    with process(*command):
        page.wait_for_selector(".message strong:text('$5')", timeout=60_000)
        assert "is $7. <img" in page.inner_text(".message >> nth=-1")
        assert (page.locator(".mine").count(), page.locator("main img").count()) == (2, 0)
        end()
        page.check("text=Yes - Task completed")
        page.click("text=Continue")
        page.wait_for_selector("text=Task 2 of 2")
        ask_for_the_task()
        end()
        page.click("text=Continue")
        assert page.inner_text("#code") == "C0DE"
        assert [problem for problem in page.problems if "ERR_" not in problem] == []

        # A group needs five people for figures, so the row is there without them. The server is still up.
        (table := tmp_path / "prolific.csv").write_text(f"Participant id,Age\n{PID.upper()},60\n{OTHER},30\n")
        logs = write_logs(tmp_path / "logs.jsonl", [log(task, simulator="sim", agent="bot") for task in (0, 2)])
        assert simgap("ingest", logs, "--participants", table).status == 0
        assert re.search(r"dialect: B +1 +0 +0", simgap("status").out)
    rows = query(workspace, "SELECT group_name, human_episodes, human_rate FROM marts.calibration ORDER BY attribute")
    assert [tuple(row.values()) for row in rows] == [
        ("55+", 2, None),
        ("all", 2, 1),
        ("B", 2, None),
        ("B × 55+", 2, None),
    ]
    assert query(workspace, "SELECT answer FROM core.surveys") == [{"answer": "Yes - Task completed"}]
    assert query(workspace, "SELECT calls FROM marts.cost") == [{"calls": 5}]
    assert not any(
        id_.encode() in (data or b"").lower() for data in contents(workspace.root).values() for id_ in (PID, OTHER)
    )


def test_a_person_uses_their_own_tool_by_keyboard_with_an_agent_that_keeps_state(simgap, workspace, page):
    agent = """
        class Agent:
            turns = 0
            def respond(self, messages, tools):
                self.turns += 1
                return {"content": f"Turn {self.turns}, {len(messages)} messages.", "cost": 0}
    """
    collect = '[collect]\nconsent = "Agree?"\ntasks_each = 1'
    OwnStudy(workspace).write(agent, top=collect, agents=f'callable = "agent.py:Agent"\n{PRICES}')
    plan = {"benchmark": "bikes", "agent": "bot", "tasks": ["lock"], "levels": {"lock": 1.0}}
    workspace.plan_file.write_text(json.dumps(plan))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with process(SIMGAP, "collect", "-w", workspace.root, "--port", port) as server:
        page.goto(next(line for line in server.stdout if line.startswith("Link: ")).split()[1])
        page.click("#agree")
        page.fill("#text", "My lock is stuck.")
        page.press("#text", "Enter")
        page.wait_for_selector("text=Turn 1")
        for key in ("Tab", "Tab", "Enter", "Tab", "R", "3", "Enter"):
            page.keyboard.press(key)
        page.wait_for_selector(".action:has-text('The lock beeps')")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.fill("#text", "It opens.")
        page.click("#send")
        page.wait_for_selector("text=Turn 2, 5 messages.")
        page.click("#end")
        page.click("#leave")
        page.wait_for_selector("text=You ended this conversation.")
    assert page.problems == []
    (episode,) = stored(workspace)
    assert Grader(workspace.packs()["bikes"]).grade(episode).success
