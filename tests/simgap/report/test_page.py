"""The pages of the report and of `simgap view`, in a real browser."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import pytest

from simgap.report import page as report_page
from simgap.report.writing import write_report
from simgap.simulation.simulate import simulate_batch
from simgap.tuning.chat_tasks import make_tasks
from tests.browsing import (
    AGENT,
    DESKTOP,
    PHONE,
    PRIVATE,
    RIVAL,
    address,
    drawn,
    follow_every_link,
    found,
    ids,
    in_group,
    listed,
    opened,
    overflows,
    search,
    visit,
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


def figure(page, title):
    return page.locator(f'figure:has(h3 :text("{title}"))')


def click_point(page, title, name):
    figure(page, title).locator(f".mark-symbol path[aria-label^='{name}']").click()


def finding(page, text):
    return page.locator(f".finding:has-text('{text}')")


def titles(page):
    return page.locator("#pages a").all_inner_texts()


def test_the_first_screen_has_the_decision_a_card_for_each_user_who_fares_worst_and_the_next_step(app):
    page = app()
    decision = "Do not rely on mirror yet: it is neither proven nor ruled out. Do not use careful."
    assert page.inner_text("#lead h2") == decision and "simgap plan" in page.inner_text(".next")
    assert page.locator(".card h3").all_inner_texts() == ["People", "mirror", "careful"]
    assert "Not proven" in page.inner_text(".card.open .verdict") and "Cannot" in page.inner_text(".card.bad .verdict")
    for part in (".next", ".card.bad .verdict", ".finding:has-text('Fares worst: dialect Nimbus')"):
        assert page.locator(part).bounding_box()["y"] < DESKTOP["height"] - 50
    assert not re.search("ECE|Holm|variance", page.inner_text("#lead"))
    assert "SYNTHETIC" in page.inner_text("#banner") and f"simgap {version('simgap')}." in page.inner_text("footer")


def test_every_findings_link_lists_its_own_count_for_every_selection(app, built):
    assert follow_every_link(app(), built) > 20


def test_a_file_without_people_or_room_gives_each_finding_its_count_all_the_same(built, show, monkeypatch, tmp_path):
    charts = report_page.chart_library()
    monkeypatch.setattr(report_page, "MOST_BYTES", len(report_page.empty_page(charts).encode()) + 150_000)
    (file := tmp_path / "small.html").write_text(report_page.render(built.warehouse, charts))
    assert "only for a sample" in show(file, "section=episodes").inner_text("#found")
    assert follow_every_link(visit(show(file), "Overview"), built, is_bounded=True) > 20


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_no_page_is_empty_cut_or_garbled(report, size):
    page = report(size=size)
    assert len(titles(page)) > 9
    for title in titles(page):
        main = visit(page, title).locator("main")
        assert not re.search(r"[-−]0\.0+\b|\bece\b|NaN|undefined|\bnull\b|\bfalse\b", main.text_content()), title
        assert main.locator("section, figure, li").count() and not overflows(page), title
        assert main.evaluate(BROKEN_WORDS) == [], title
        assert all(chart.locator(".role-mark path").count() for chart in main.locator(".chart").all()), title
    name = visit(page, "Overview").locator(".picker:has(#agent) .value")
    assert name.inner_text() == AGENT and name.evaluate("(node) => node.offsetWidth <= node.parentNode.clientWidth")


def test_every_sentence_follows_the_selection_and_the_address_follows_the_view(report, built):
    page = report("simulator=careful&section=errors")
    assert "mirror" not in page.inner_text("main") and "There were no failures with careful." in page.inner_text("main")
    assert figure(page, "Whose fault it is").locator(".role-legend-label").all_text_contents() == ["people"]
    page.select_option("#simulator", "mirror")
    failures = len(ids(built, f"{OURS} AND simulator = 'mirror' AND NOT success"))
    assert finding(page, f"What caused the {failures} failures with mirror").is_visible()
    page.click("h3 a:text('What goes wrong')")
    assert address(page).items() >= {"simulator": "mirror", "section": "errors", "at": "at-what-goes-wrong"}.items()
    page.select_option("#agent", RIVAL)
    assert page.inner_text("#notice") == f"The report has no episodes of mirror with {RIVAL}, so this shows careful."
    page.reload()
    assert drawn(page).input_value("#agent") == RIVAL
    page.go_back()
    page.wait_for_selector("#notice", state="hidden")
    assert page.input_value("#simulator") == "mirror"


def test_the_sentence_on_levels_counts_the_points_that_the_chart_has_outside_its_band(report, built):
    levels = f"FROM marts.calibration_levels WHERE agent = '{AGENT}' AND simulator = 'careful' AND attribute = 'all'"
    assert query(built, f"{levels} AND human_rate NOT BETWEEN expected_low AND expected_high")
    said = figure(report("simulator=careful&section=people"), "easy and hard tasks").locator(".finding").inner_text()
    assert "outside the band" in said


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_reader_goes_from_a_finding_to_an_episode_searches_shares_reloads_and_goes_back(app, built, browser, size):
    page = app(size=size)
    (worst := finding(page, "Fares worst: dialect Nimbus")).scroll_into_view_if_needed()
    place = worst.bounding_box()["y"]
    worst.locator("a.counted").click()
    theirs = f"{OURS} AND {in_group('Nimbus')}"
    assert found(page) == len(ids(built, theirs)) and set(listed(page)) < ids(built, f"{theirs} AND NOT success")
    assert "dialect: Nimbus" in page.inner_text(".results li") and "Fares worst" in page.inner_text(".behind-this")
    with browser.new_page(viewport=size) as colleague:
        walk_from_a_list(page, "Done", colleague)
    page.go_back()
    worst.wait_for()
    assert drawn(page) and worst.bounding_box()["y"] == pytest.approx(place, abs=2)


def test_a_point_of_a_chart_lists_its_own_episodes(report, built):
    for section, title, point, condition in (
        ("errors", "What goes wrong", "missing action, people", "simulator IS NULL AND missing_action"),
        ("errors", "What goes wrong", "missing action, mirror", "simulator = 'mirror' AND missing_action"),
        ("errors", "What goes wrong", "extra action, mirror", "false"),
        ("groups", "success by group", "dialect: Cirrus", in_group("Cirrus")),
        ("people", "easy and hard", "tasks where mirror scores 60", "simulator IS NULL AND task_id::INT % 4 = 1"),
    ):
        click_point(page := report(f"section={section}"), title, point)
        expected = ids(built, f"{OURS} AND {condition}")
        assert set(listed(page)) <= expected and found(page) == len(expected)


def test_the_report_to_share_counts_peoples_episodes_and_holds_nothing_of_them(built, show):
    text = (path := built.report / "index.html").read_text()
    theirs = ids(built, "simulator IS NULL")
    assert [one for one in (PRIVATE, "person-", "Reedland", *(one[:10] for one in theirs)) if one in text] == []
    assert "Left out" in show(path, "section=style&simulator=careful").inner_text("blockquote:has-text('customer')")
    click_point(page := show(path, "section=errors"), "What goes wrong", "missing action, people")
    assert (listed(page), found(page)) == ([], len(ids(built, f"{OURS} AND simulator IS NULL AND missing_action")))
    assert "--include-people" in page.inner_text("#found")
    show(path, f"episode={min(theirs)}").wait_for_selector("#reader :text('does not hold episode')")


def test_it_draws_how_a_simulator_writes_what_tuning_changed_and_the_other_agents(report, built):
    page = report("simulator=careful&section=style")
    writing = finding(page, "A classifier tells careful from people")
    simulated, real = writing.locator("blockquote").all()
    assert "Thank you very much!" in simulated.inner_text() and PRIVATE in real.inner_text()
    assert simulated.bounding_box()["y"] == real.bounding_box()["y"]
    assert finding(page, "A classifier tells mirror").is_hidden()
    writing.locator("text=side by side").click()
    assert len(set(opened(page, 2))) == 2
    page.keyboard.press("Escape")

    assert finding(visit(page, "Tuning"), "Tuned simulator blend").is_visible()
    header, row = (one.split("\t") for one in page.locator(".finding tr").all_inner_texts()[:2])
    assert header[1:3] == ["careful", "blend"] and re.search(r"30\.0%\s+5\.0%\s+-25\.0", " ".join(row))

    (pair,) = query(built, f"FROM marts.agent_pairs WHERE agent = '{AGENT}' AND simulator IS NULL")
    assert f"{100 * pair['difference']:.1f} points" in visit(page, "Other agents").inner_text(".finding")
    assert {AGENT, RIVAL} <= set(figure(page, "one point an agent").locator(".mark-text text").all_text_contents())
    sweep = visit(page, "A made-up model").inner_text("main")
    assert "rests on none of your episodes" in sweep and "careful" not in sweep
    page.focus("#theta")
    page.keyboard.press("End")
    assert page.inner_text("output").startswith("In the made-up model at θ = 1.00")


def test_a_real_run_has_its_contradicted_rewards_beside_the_answer_and_no_empty_page(workspace, show):
    shutil.copytree(shared("benchmarks", "tau1-retail"), workspace.benchmarks / "tau1-retail")
    file = shared("runs", "broken-reward-retail", "tool-calling-l0-4.1.json.gz")
    ingest(workspace, file, benchmark="tau1-retail", agent="gpt-4.1", simulator="gpt-4o")
    quick_build(workspace, report=True)
    page = show(workspace.report / "index.html")
    assert page.inner_text("#lead h2").startswith("gpt-4.1 succeeds in 66.7%") and "For whom" not in titles(page)
    (warning := finding(page, "30 of 115 episodes have a recorded reward")).locator("a").click()
    page.click(".results li a")
    assert opened(page) and "which replay contradicts" in page.inner_text("#reader .verdict")
    assert show(workspace.report / "index.html") and warning.bounding_box()["y"] < 400
    assert follow_every_link(page, workspace) > 5


def test_a_real_run_with_long_task_ids_shows_whose_call_each_is_on_a_phone(workspace, show):
    shutil.copytree(shared("benchmarks", "tau2-telecom"), workspace.benchmarks / "tau2-telecom")
    ingest(workspace, shared("runs", "tau2-telecom", "gpt-4.1_telecom.json.gz"))
    quick_build(workspace, report=True)
    page = show(workspace.report / "index.html", "section=episodes&outcome=failure", PHONE)
    assert set(listed(page)) == ids(workspace, "NOT success")
    assert set(search(page, "PERSONA:Hard")) == ids(workspace, "NOT success AND task_id LIKE '%PERSONA:Hard%'") != set()
    search(page, "toggle_airplane_mode")
    page.click(".results li a")
    assert opened(page) and not overflows(page)
    assert [page.locator(place).evaluate(BROKEN_WORDS) for place in (".results", ".about")] == [[], []]
    assert "user's call" in page.inner_text(".turn.call:has-text('toggle_airplane_mode')")


def test_with_only_chats_it_leads_with_the_writing_and_shares_no_goal_or_quote(workspace, show):
    ingest_chats(workspace)
    quick_build(workspace, report=True)
    page = show(to_share := workspace.report / "index.html", size=PHONE)
    assert "from-chats shop" in page.inner_text(".next")

    make_tasks(workspace, "shop")
    write_chat_study(workspace)
    # The browser's driver has this thread's event loop.
    with ThreadPoolExecutor() as thread:
        thread.submit(simulate_batch, workspace, "main").result()
    quick_build(workspace, report=True)
    assert not re.search(r"parcel|customer-\d|chat-[0-9a-f]|Thank you so much", to_share.read_text())
    page.reload()
    assert drawn(page).inner_text("#lead h2") == "A classifier tells stiff from people by how they write."
    assert not {"Against people", "For whom"} & set(titles(page))
    assert follow_every_link(page, workspace)
    assert (listed(visit(page, "Episodes")), found(page)) == ([], 2 * CUSTOMERS)

    show(write_report(workspace, include_people=True))
    simulated, real = page.locator("#lead q").all_inner_texts()
    assert simulated.startswith("Hello! Thank you so much") and real.startswith("parcel")
    page.click("#lead blockquote:has-text('customer') a")
    page.select_option("#beside", label="bot with stiff: not graded")
    assert len(opened(page, 2)) == 2
    number = re.search(r"Reply (\d+)\.", page.inner_text(".transcript"))[1]
    assert f"Find parcel {number}." in page.inner_text("#reader")
