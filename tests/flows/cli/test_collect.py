"""`simgap collect`, in a real browser."""

import re
import ssl
import threading

import httpx
import pytest

from simgap.environment.packs import packs_in
from simgap.environment.verdict import Grader
from tests.collecting import DIALECT, PID, serving, write_collect, write_plan
from tests.own_code import OwnStudy
from tests.prolific import Prolific
from tests.provider import perfect
from tests.support import PRICES, SIMGAP, contents, log, process, query, stored, task_of, write_logs
from tests.tls_proxy import free_port, tls_proxy
from tests.waiting import wait_for

OTHER = "60aaaaaaaaaaaaaaaaaaaaaa"


def test_a_participant_goes_from_consent_to_code_through_a_reload_and_a_killed_server(
    simgap, workspace, provider, page, tmp_path
):
    write_collect(workspace, provider, f'{DIALECT}\nsurvey = true\ncompletion_code = "C0DE"')
    command = SIMGAP, "collect", "-w", workspace.root, "--port", free_port()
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
    write_plan(workspace, "bikes", "lock")
    with serving(workspace) as link:
        page.goto(link)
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
    assert Grader(packs_in(workspace)["bikes"]).grade(episode).success


def test_behind_a_tls_proxy_each_person_from_prolific_goes_back_with_their_own_outcome(
    workspace, provider, browser, tmp_path
):
    port, screened = free_port(), "60bbbbbbbbbbbbbbbbbbbbbb"
    actions = {"C0DE": "completed", "N0PE": "no consent", "FU11": "screened out"}
    with (
        tls_proxy(tmp_path / "proxy", port) as (url, certificate),
        Prolific(actions) as prolific,
        # The certificate is checked below, by a client that can be told to trust it.
        browser.new_context(ignore_https_errors=True) as context,
    ):
        codes = 'completion_code = "C0DE"\ndeclined_code = "N0PE"\nscreened_out_code = "FU11"'
        back = f'return_url = "{prolific.url}/submissions/complete?cc=C0DE"'
        write_collect(workspace, provider, f"{DIALECT}\nquotas.dialect.A = 0\n{codes}\n{back}")
        page = context.new_page()

        def come(person):
            page.goto(f"{prolific.url}/?as={person}")
            page.click("text=Open the study")

        def answer(dialect):
            page.click("#agree")
            page.check(f"[value={dialect}]")
            page.click("text=Continue")

        def go_back(code):
            assert (page.inner_text("#code"), page.url) == (code, f"{url}/")
            page.click("#return")
            page.wait_for_selector("text=Submitted")

        with process(SIMGAP, "collect", "-w", workspace.root, "--port", port, "--url", url) as server:
            prolific.study_url = next(line for line in server.stdout if line.startswith("For Prolific")).split()[-1]
            come(PID)
            answer("B")
            page.wait_for_selector("text=Task 1 of 2")
            # Two others use the same browser meanwhile.
            come(OTHER)
            page.click("#decline")
            go_back("N0PE")
            come(screened)
            answer("A")
            go_back("FU11")
            come(PID)
            for task in (1, 2):
                page.wait_for_selector(f"text=Task {task} of 2")
                page.fill("#text", f"Please do ticket {task_of(page.inner_text('#instruction')).id}.")
                page.press("#text", "Enter")
                for button in ("#end:enabled", "#leave", "text=Continue"):
                    page.click(button)
            go_back("C0DE")
            cookies = [cookie for cookie in context.cookies() if cookie["name"].startswith("simgap")]
            assert {(cookie["secure"], cookie["httpOnly"]) for cookie in cookies} == {(True, True)}

            # Whatever the proxy says of the scheme, and however many have shared the browser.
            trust, link = ssl.create_default_context(cafile=certificate), prolific.study_url.partition("&")[0]
            with httpx.Client(verify=trust, trust_env=False, headers={"X-Forwarded-Proto": "http"}) as client:
                entries = [client.get(f"{link}&new") for _ in range(30)]
            assert {entry.status_code for entry in entries} == {303}
            assert all("Secure" in cookie for entry in entries for cookie in entry.headers.get_list("set-cookie"))
    assert prolific.submissions == {PID: "completed", OTHER: "no consent", screened: "screened out"}
    assert prolific.referrers == [None] * 3
    assert [Grader(packs_in(workspace)["demo-retail"]).grade(one).success for one in stored(workspace)] == [True, True]


@pytest.mark.parametrize("url", ["study.example.org", "https://", "https://study.example.org/?a=1"])
def test_an_address_that_would_give_a_broken_link_is_refused(simgap, url):
    ran = simgap("collect", "--url", url)
    assert ran.status == 2 and "--url must be an address" in ran.err
