"""The report, in a real browser."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import pytest

from simgap.report.writing import write_report
from simgap.simulation.simulate import simulate_batch
from simgap.tuning.chat_tasks import make_tasks
from tests.browsing import (
    AGENT,
    DESKTOP,
    LONG,
    PHONE,
    PRIVATE,
    RIVAL,
    address,
    ids,
    in_group,
    listed,
    opened,
    overflows,
    search,
    walk_from_a_list,
)
from tests.chats import CUSTOMERS, ingest_chats, write_chat_study
from tests.support import ingest, query, quick_build, shared

OURS = f"agent = '{AGENT}' AND in_marts"
# The words, of those that an element holds, that are drawn over two lines. A phone shows no table's head.
BROKEN_WORDS = r"""(element) => {
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), range = new Range(), broken = [];
    while (walker.nextNode()) for (const word of walker.currentNode.data.matchAll(/\w{4,30}/g)) {
        range.setStart(walker.currentNode, word.index);
        range.setEnd(walker.currentNode, word.index + word[0].length);
        const isShown = !walker.currentNode.parentElement.closest("thead");
        if (isShown && range.getClientRects().length > 1) broken.push(word[0]);
    }
    return broken;
}"""


def drawn(page):
    page.wait_for_selector("body[data-drawn]")
    return page


@pytest.fixture
def show(page):
    def show(path, view="", size=DESKTOP):
        page.set_viewport_size(size)
        page.goto(f"{path.as_uri()}#{view}")
        return drawn(page)

    yield show
    assert page.problems == []


@pytest.fixture
def report(built, show):
    """The one that holds people's transcripts."""
    return lambda *view, **size: show(built.report / "with-people.html", *view, **size)


def figure(page, title):
    return page.locator(f'figure:has(h3:text("{title}"))')


def click_point(page, title, name):
    figure(page, title).locator(f".mark-symbol path[aria-label^='{name}']").click()


def finding(page, text):
    return page.locator(f".finding:has-text('{text}')")


def test_it_opens_on_the_decision_in_plain_words_and_the_simulator_that_it_names(report):
    page = report()
    assert (
        page.inner_text("#lead h2")
        == "Do not rely on mirror yet: it is neither proven nor ruled out. Do not use careful."
    )
    assert "simgap plan" in page.inner_text("#lead .next") and page.input_value("#simulator") == "mirror"
    assert page.locator("#lead .next").bounding_box()["y"] < DESKTOP["height"] - 100
    assert not re.search("ECE|Holm|variance", page.inner_text("#lead"))
    page.click("#contents a:text('Errors')")
    assert 0 < page.locator("#errors").bounding_box()["y"] < 120 and address(page)["section"] == "errors"
    assert f"Made by simgap {version('simgap')}." in page.inner_text("footer")
    assert not re.search(r"[-−]0\.0+\b|\bece\b|NaN|undefined|\bnull\b", page.text_content("main"))


def test_everything_follows_the_agent_and_the_reader_keeps_their_place(report):
    page = report("simulator=mirror&outcome=failure")
    page.focus("#theta")
    page.keyboard.press("End")
    figure(page, "What goes wrong").locator("summary").click()
    page.focus("#agent")
    before = page.locator("#errors").bounding_box()["y"]
    page.select_option("#agent", RIVAL)
    drawn(page)
    assert RIVAL in page.inner_text("#lead") and "Do not rely on mirror" not in page.inner_text("main")
    assert "With people: 87.5%" in page.inner_text("#answer") and "87.5%" in page.inner_text("#scorecard tbody tr")
    assert page.inner_text("#notice") == f"The report has no episodes of mirror with {RIVAL}, so this shows careful."
    assert page.inner_text("output").startswith("In the made-up model at θ = 1.00")
    assert page.input_value("#filter-outcome") == "failure" and page.locator(".results .success").count() == 0
    assert figure(page, "What goes wrong").locator("table").is_visible()
    assert page.evaluate("document.activeElement.id") == "agent"
    assert page.locator("#errors").bounding_box()["y"] == pytest.approx(before, abs=2)
    page.reload()
    assert drawn(page).input_value("#agent") == RIVAL
    page.go_back()
    page.wait_for_selector("#lead h2:has-text('Do not rely on mirror')")
    assert page.is_hidden("#notice")


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_reader_goes_from_a_finding_to_an_episode_searches_shares_reloads_and_goes_back(report, built, browser, size):
    page = report(size=size)
    (worst := finding(page, "Fares worst: dialect Nimbus")).scroll_into_view_if_needed()
    place = worst.bounding_box()["y"]
    worst.locator("a").click()
    theirs = ids(built, f"{OURS} AND {in_group('Nimbus')}")
    assert set() < set(listed(page)) < theirs and f"{len(theirs)} episodes in this file" in page.inner_text("#found")
    assert "dialect: Nimbus" in page.inner_text(".results li") and page.locator("#search").bounding_box()["y"] < 250
    with browser.new_page(viewport=size) as colleague:
        walk_from_a_list(page, "cannot help", colleague)
    page.go_back()
    page.wait_for_selector(".active a", state="detached")
    assert drawn(page) and worst.bounding_box()["y"] == pytest.approx(place, abs=2)


def test_a_point_leads_to_its_own_users_episodes_and_every_point_and_finding_leads_somewhere(report, built):
    page = report()
    for title, point, condition in (
        ("What goes wrong", "missing action, people", "simulator IS NULL AND missing_action"),
        ("What goes wrong", "missing action, mirror", "simulator = 'mirror' AND missing_action"),
        ("People's success by group", "dialect: Cirrus", in_group("Cirrus")),
        ("each level", "tasks where mirror passed 2 of 4", "simulator IS NULL AND task_id IN ('1', '5', '9')"),
    ):
        click_point(page, title, point)
        expected = ids(built, f"{OURS} AND {condition}")
        assert set(listed(page)) <= expected and page.inner_text("#found").startswith(f"{len(expected)} episodes in")
    click_point(page, "What goes wrong", "extra action, mirror")
    assert listed(page) == [] and page.inner_text("#found") == "There is no such episode."
    assert page.locator(".finding").count() > 10 and page.locator(".finding:not(:has(a))").count() == 0
    points = page.locator("section:not(#sweep) figure:has(.chart) tbody tr")
    assert points.count() == points.locator("a").count() > 40


def test_a_search_takes_a_task_or_an_id_and_says_whose_episodes_it_looks_at(report, built):
    page = report()
    assert set(search(page, "task 11")) == ids(
        built, f"{OURS} AND task_id = '11' AND simulator IS DISTINCT FROM 'careful'"
    )
    (blunt,) = ids(built, "simulator = 'blunt'")
    assert search(page, blunt[:8].upper()) == [blunt]
    assert search(page, '"very much"') == [] and "every simulator but mirror" in page.inner_text("#found")
    page.click("text=List every user's")
    assert set(listed(page)) == ids(built, f"{OURS} AND simulator = 'careful'")


def test_the_report_to_share_counts_peoples_episodes_and_holds_nothing_of_them(built, show):
    text = (path := built.report / "index.html").read_text()
    theirs = ids(built, "simulator IS NULL")
    assert [one for one in (PRIVATE, "person-", "Reedland", *(one[:10] for one in theirs)) if one in text] == []
    page = show(path)
    assert "Left out" in page.inner_text(".quotes blockquote:has-text('customer')")
    click_point(page, "What goes wrong", "missing action, people")
    failed = len(ids(built, f"{OURS} AND simulator IS NULL AND missing_action"))
    assert listed(page) == [] and f"{failed} with people left out" in page.inner_text("#found")
    assert "--include-people" in page.inner_text("#found")
    page.goto(f"{path.as_uri()}#episode={min(theirs)}")
    page.wait_for_selector("#reader :text('does not hold episode')")


def test_no_figure_passes_for_what_it_is_not(report, built):
    page = report("simulator=careful")
    sources = figure(page, "Whose fault it is")
    assert sources.locator(".role-legend-label").all_text_contents() == ["people"]
    assert "There were no failures with careful." in sources.inner_text()
    sweep = page.inner_text("#sweep")
    assert "rests on none of your episodes" in sweep and "the made-up simulator is off" in sweep
    assert "careful" not in sweep
    assert {AGENT, RIVAL} <= set(figure(page, "one point an agent").locator(".mark-text text").all_text_contents())

    page.goto(f"{page.url}&episode={min(ids(built, 'task_id = 0'))}")
    page.click(".actions summary")
    _, whole, cut = page.locator(".pair ol").first.locator("li").all_inner_texts()
    assert LONG in whole and re.search(r"… \[1,5\d\d more characters\]$", cut)


def test_on_a_phone_no_name_column_or_id_is_cut(report, built):
    page = report(size=PHONE)
    name = page.locator(".picker:has(#agent) .value")
    assert name.inner_text() == AGENT and name.evaluate("(node) => node.offsetWidth <= node.parentNode.clientWidth")
    cells = page.locator("#scorecard tr.chosen td").all()
    assert len(cells) == page.locator("#scorecard > .scroll th").count() >= 6
    assert all(0 < (box := cell.bounding_box())["width"] <= PHONE["width"] - box["x"] for cell in cells)
    assert not overflows(page) and page.locator("main").evaluate(BROKEN_WORDS) == []
    (blunt,) = ids(built, "simulator = 'blunt'")
    page.goto(f"{page.url}&episode={blunt}")
    assert opened(page) and not overflows(page) and page.locator(".episode").evaluate(BROKEN_WORDS) == []


def test_a_real_run_with_long_task_ids_shows_whose_call_each_is_on_a_phone(workspace, show):
    shutil.copytree(shared("benchmarks", "tau2-telecom"), workspace.benchmarks / "tau2-telecom")
    ingest(workspace, shared("runs", "tau2-telecom", "gpt-4.1_telecom.json.gz"))
    quick_build(workspace, report=True)
    page = show(workspace.report / "index.html", "outcome=failure", PHONE)
    assert set(listed(page)) == ids(workspace, "NOT success") and "None is left out" in page.inner_text("#found")
    page.click(".results li a")
    assert opened(page) and not overflows(page)
    assert [page.locator(place).evaluate(BROKEN_WORDS) for place in (".results", ".about")] == [[], []]
    assert "user's call" in page.inner_text(".turn.call:has-text('toggle_airplane_mode')")
    assert "user's call" not in page.inner_text(".turn.call:has-text('transfer_to_human_agents')")


def test_it_draws_how_a_simulator_writes_what_tuning_changed_and_the_other_agents(report, built):
    page = report("simulator=careful")
    writing = finding(page, "A classifier tells careful from people")
    simulated, real = writing.locator("blockquote").all()
    assert "Thank you very much!" in simulated.inner_text() and PRIVATE in real.inner_text()
    assert simulated.bounding_box()["y"] == real.bounding_box()["y"]
    assert finding(page, "A classifier tells mirror").is_hidden()
    assert figure(page, "a classifier tells").locator(".mark-symbol path").count() == 2

    assert finding(page, "Tuned simulator blend").is_visible()
    header, row = (one.split("\t") for one in page.locator(".finding tr").all_inner_texts()[:2])
    assert header[1:3] == ["careful", "blend"] and re.search(r"30\.0%\s+5\.0%\s+-25\.0", " ".join(row))

    (pair,) = query(built, f"FROM marts.agent_pairs WHERE agent = '{AGENT}' AND simulator IS NULL")
    assert f"{100 * pair['difference']:.1f} points" in page.inner_text("#agents .finding")
    click_point(page, "minus each other agent", f"{RIVAL}, people: {100 * pair['difference']:.1f}")
    assert set() < set(listed(page)) < ids(built, f"agent = '{RIVAL}' AND simulator IS NULL")
    page.go_back()
    writing.locator("text=side by side").click()
    assert len(set(opened(page, 2))) == 2


def test_with_only_chats_it_leads_with_the_writing_and_shares_no_goal_or_quote(workspace, show):
    ingest_chats(workspace)
    quick_build(workspace, report=True)
    page = show(to_share := workspace.report / "index.html", size=PHONE)
    assert "from-chats shop" in page.inner_text("#lead .next") and "Add a simulator" in page.inner_text("#style")

    make_tasks(workspace, "shop")
    write_chat_study(workspace)
    # The browser's driver has this thread's event loop.
    with ThreadPoolExecutor() as thread:
        thread.submit(simulate_batch, workspace, "main").result()
    quick_build(workspace, report=True)
    assert not re.search(r"parcel|customer-\d|chat-[0-9a-f]|Thank you so much", to_share.read_text())
    page.reload()
    assert drawn(page).inner_text("#lead h2") == "A classifier tells stiff from people by how they write."
    assert f"{2 * CUSTOMERS} with people, or simulated on the goals" in page.inner_text("#found")
    assert page.locator("#errors, #calibration").count() == 0 and "%" not in page.inner_text("#scorecard table")

    show(write_report(workspace, include_people=True))
    simulated, real = page.locator("#lead q").all_inner_texts()
    assert simulated.startswith("Hello! Thank you so much") and real.startswith("parcel")
    page.click("#lead blockquote:has-text('customer') a")
    page.select_option("#beside", label="bot with stiff: not graded")
    assert len(opened(page, 2)) == 2
    number = re.search(r"Reply (\d+)\.", page.inner_text(".episode >> nth=0"))[1]
    assert f"Find parcel {number}." in page.inner_text(".episode >> nth=1")
