"""The viewer's page, in a real browser."""

import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse

from simgap.store.connection import open_store
from tests.browsing import (
    AGENT,
    DESKTOP,
    PHONE,
    RIVAL,
    address,
    ids,
    in_group,
    listed,
    opened,
    overflows,
    walk_from_a_list,
)
from tests.support import served
from tests.waiting import wait_for


@pytest.fixture
def view(viewer, page):
    def view(place="", size=DESKTOP):
        page.set_viewport_size(size)
        page.goto(f"{viewer}#{place}")
        listed(page)
        return page

    yield view
    assert page.problems == []


def labels(study):
    with open_store(study) as db:
        return {row[0]: tuple(row[1:]) for row in db.execute("SELECT episode_id, labeller, source, note FROM labels")}


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_reader_filters_opens_searches_shares_reloads_and_goes_back(view, study, browser, size):
    page = view(size=size)
    assert "SYNTHETIC" in page.inner_text("#banner")
    if size is PHONE:
        page.click("summary:text('Filters')")
    page.select_option("#filter-agent", RIVAL)
    page.select_option("#filter-group", "dialect: Nimbus")
    theirs = ids(study, f"agent = '{RIVAL}' AND {in_group('Nimbus')}")
    assert set(listed(page)) < theirs and page.inner_text("#found").startswith(f"{len(theirs)} episodes of")
    assert not overflows(page)
    with browser.new_page(viewport=size) as colleague:
        walk_from_a_list(page, "cannot help", colleague)


def test_an_episode_shows_the_calls_the_change_of_state_and_the_turn_that_is_blamed(view, study):
    (blunt,) = ids(study, "simulator = 'blunt'")
    page = view(f"episode={blunt[:10]}")
    assert opened(page) == [blunt[:10]]
    for part in (".actions", ".state"):
        expected, actual = page.locator(f"{part} tbody .data").all_inner_texts()
        assert "ordered by mistake" in expected and "no longer needed" in actual
    assert "Source: agent" in page.inner_text(".blame") and "unconfirmed write" in page.inner_text(".verdict")
    page.click(".blame button")
    assert "the blame rests here" in page.inner_text(":focus") and "cancel_pending_order" in page.inner_text(":focus")
    assert page.locator(".turn").count() == 4


def test_a_person_goes_beside_a_simulator_and_an_agent_beside_another(view, study):
    on_task = "task_id = '1' AND in_marts"
    person = min(ids(study, f"{on_task} AND agent = '{AGENT}' AND simulator IS NULL"))
    page = view(f"episode={person}")
    assert opened(page) == [person[:10]]
    for label, condition in (
        (f"{AGENT} with mirror: failure", f"agent = '{AGENT}' AND simulator = 'mirror' AND NOT success"),
        (f"{RIVAL} with a person: success", f"agent = '{RIVAL}' AND simulator IS NULL AND success"),
    ):
        page.select_option("#beside", label=label)
        assert (other := address(page)["beside"]) in ids(study, f"{on_task} AND {condition}")
        assert opened(page, 2) == [person[:10], other[:10]]
    left, right = (one.bounding_box() for one in page.locator(".transcript").all())
    assert left["y"] == right["y"] and left["x"] + left["width"] < right["x"]

    page.select_option("#beside", "any")
    page.click(".results li a")
    assert opened(page, 2) == [listed(page)[0][:10], person[:10]]
    page.set_viewport_size(PHONE)
    page.click("text=The second is below")
    assert 0 < page.locator(".episode").last.bounding_box()["y"] < 200 and not overflows(page)


def test_failures_are_labelled_by_keyboard_into_the_store(view, study):
    page = view("outcome=failure")
    first, second, *_, before_last, _ = listed(page)
    page.keyboard.press("j")
    assert opened(page) == [first[:10]]
    page.keyboard.type("au")
    page.wait_for_selector(":text('Stored as tester'):has-text('user')")
    page.keyboard.press("j")
    assert opened(page) == [second[:10]]
    # While a note is typed, letters are no labels. Enter makes them so again.
    page.focus(".labelling input")
    page.keyboard.type("a joke\nb")
    page.wait_for_selector(":text('Stored as tester'):has-text('both')")
    assert labels(study) == {first: ("tester", "user", ""), second: ("tester", "both", "a joke")}
    page.keyboard.press("x")
    wait_for(lambda: second not in labels(study))
    page.go_back()
    page.reload()
    assert listed(page) and page.locator(".yours .tag").all_inner_texts() == ["your label: user"]

    # Quicker than the server answers, and over the end of a page.
    page.click(f"[data-episode='{before_last}'] a")
    page.keyboard.type("jj")
    page.wait_for_selector(".pager:has-text('Page 2')")
    page.keyboard.press("j")
    after = listed(page)[1]
    page.wait_for_selector(f".about code:text('{after[:10]}')")


def test_another_site_in_the_same_browser_can_link_to_it_and_do_no_more(viewer, study, page):
    site, failure = FastAPI(), min(ids(study, "NOT success"))
    site.get("/")(lambda: HTMLResponse(f'<a href="{viewer}">Episodes</a><iframe src="{viewer}"></iframe>'))
    tries = """async ([viewer, episode_id]) => {
        const body = JSON.stringify({episode_id, source: "user"}), json = {"Content-Type": "application/json"};
        return (await Promise.allSettled([
            fetch(`${viewer}api/episodes`),
            fetch(`${viewer}api/episodes`, {mode: "no-cors"}),
            fetch(`${viewer}api/label`, {method: "POST", body, headers: json}),
            fetch(`${viewer}api/label`, {method: "POST", body, mode: "no-cors"}),
        ])).map(({status}) => status);
    }"""
    with served(site) as elsewhere:
        page.goto(elsewhere)
        assert page.evaluate(tries, [viewer.partition("?")[0], failure]) == ["rejected"] * 4
        assert page.frames[1].locator("#episodes").count() == 0 and labels(study) == {}
        page.click("a")
    assert listed(page)
