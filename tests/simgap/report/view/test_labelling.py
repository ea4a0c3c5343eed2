"""Labelling in the viewer, in a real browser."""

import threading

from fastapi import FastAPI
from fastapi.responses import HTMLResponse

from simgap.errors import SimgapError
from simgap.report.view import viewer as viewer_module
from simgap.store.connection import open_store
from tests.browsing import found, ids, listed, opened
from tests.support import quick_build, served
from tests.waiting import wait_for

FAILURES = "section=episodes&outcome=failure"


def labels(study):
    with open_store(study) as db:
        return {row[0]: tuple(row[1:]) for row in db.execute("SELECT episode_id, labeller, source, note FROM labels")}


def test_failures_are_labelled_by_keyboard_into_the_store(show, viewer, study):
    page = show(viewer, FAILURES)
    first, second, *_, before_last, _ = listed(page)
    page.keyboard.press("j")
    assert opened(page) == [first[:10]]
    page.keyboard.type("au")
    page.wait_for_selector("[aria-pressed=true]:has-text('user')")
    page.keyboard.press("j")
    assert opened(page) == [second[:10]]
    # While a note is typed, letters are no labels. Enter makes them so again.
    page.focus(".labelling input")
    page.keyboard.type("a joke\nb")
    page.wait_for_selector("[aria-pressed=true]:has-text('both')")
    assert labels(study) == {first: ("tester", "user", ""), second: ("tester", "both", "a joke")}
    page.keyboard.press("x")
    wait_for(lambda: labels(study)[second] == ("tester", "", "a joke"))
    page.go_back()
    page.reload()
    assert listed(page) and page.locator(".yours .tag").all_inner_texts() == ["your label: user", "your note"]

    # Quicker than the server answers, and over the end of a page.
    page.click(f"[data-episode='{before_last}'] a")
    page.keyboard.type("jj")
    page.wait_for_selector(".pager:has-text('Page 2')")
    page.keyboard.press("j")
    after = listed(page)[1]
    page.wait_for_selector(f".about code:text('{after[:10]}')")


def test_a_queue_keeps_keys_pressed_while_it_loads_and_a_label_does_not_hide_the_rules_reason(
    show, viewer, study, monkeypatch
):
    page, loaded, read = (
        show(viewer, f"{FAILURES}&user=simulator:mirror"),
        threading.Event(),
        viewer_module.read_episodes,
    )
    queue = listed(page)
    monkeypatch.setattr(viewer_module, "read_episodes", lambda *given: loaded.wait(60) and read(*given))
    page.click("#queue")
    page.keyboard.type("uba")
    loaded.set()
    page.wait_for_selector(f".progress:has-text('3 of {len(queue)} labelled')")
    assert [labels(study)[one][1] for one in queue[:3]] == ["user", "both", "agent"] and len(labels(study)) == 3
    assert opened(page) == [queue[3][:10]]

    quick_build(study)
    page = show(viewer, f"{FAILURES}&labelled=yes&episode={queue[0]}")
    page.reload()
    assert "by labels: user" in page.inner_text(".blame") and "by the rules" in page.inner_text(".overruled")
    assert found(page) == 3


def test_a_label_that_was_not_stored_says_so_until_it_is(viewer, study, page, monkeypatch):
    def refuse(*_):
        raise SimgapError("the disk is full.")

    page.goto(f"{viewer}#{FAILURES}")
    first = listed(page)[0]
    with monkeypatch.context() as broken:
        broken.setattr(viewer_module, "store_label", refuse)
        page.keyboard.type("juj")
        assert f"Not stored for {first[:10]}. Not done: the disk is full." in page.inner_text(".refusals p")
    page.click("text=Try again")
    page.wait_for_selector(".refusals p", state="detached")
    assert labels(study) == {first: ("tester", "user", "")}


def test_another_site_in_the_same_browser_can_link_to_it_and_do_no_more(viewer, study, page):
    site, failure = FastAPI(), min(ids(study, "NOT success"))
    site.get("/")(lambda: HTMLResponse(f'<a href="{viewer}">Episodes</a><iframe src="{viewer}"></iframe>'))
    tries = """async ([viewer, episode_id]) => {
        const body = JSON.stringify({episode_id, source: "user"}), json = {"Content-Type": "application/json"};
        return (await Promise.allSettled([
            fetch(`${viewer}api/data`),
            fetch(`${viewer}api/data`, {mode: "no-cors"}),
            fetch(`${viewer}api/label`, {method: "POST", body, headers: json}),
            fetch(`${viewer}api/label`, {method: "POST", body, mode: "no-cors"}),
        ])).map(({status}) => status);
    }"""
    with served(site) as elsewhere:
        page.goto(elsewhere)
        assert page.evaluate(tries, [viewer.partition("?")[0], failure]) == ["rejected"] * 4
        assert page.frames[1].locator("#pages").count() == 0 and labels(study) == {}
        page.click("a")
    page.wait_for_selector("#lead")
