"""Listing, searching, reading and comparing episodes, in both forms of the page."""

import json
from urllib.parse import urlencode

from tests.browsing import (
    AGENT,
    LONG,
    PHONE,
    PRIVATE,
    RARE,
    RIVAL,
    address,
    choose,
    found,
    ids,
    in_group,
    listed,
    opened,
    overflows,
    search,
)

OURS = f"agent = '{AGENT}' AND in_marts"
EVERYTHING = {"section": "episodes", "agents": "*", "batch": "*"}


def test_each_filter_and_search_finds_what_sql_does(app, built):
    for asked, condition in (
        ({}, "true"),
        ({"agents": RIVAL}, f"agent = '{RIVAL}'"),
        ({"user": ["people", "simulator:mirror"]}, "simulator IS NULL OR simulator = 'mirror'"),
        ({"group": "dialect: Nimbus"}, in_group("Nimbus")),
        ({"batch": "2030-01-01"}, "batch = '2030-01-01'"),
        ({"task": ["1", "10"], "outcome": "failure"}, "task_id IN ('1', '10') AND NOT success"),
        ({"error": "argument_error"}, "argument_error"),
        ({"source": "agent", "labelled": "no"}, "error_source = 'agent'"),
        ({"rule": "unconfirmed_write"}, "simulator = 'blunt'"),
        ({"q": f"i'm {RARE.lower()}"}, "simulator = 'blunt'"),
        ({"q": f"help {PRIVATE.upper()}"}, "simulator IS NULL AND NOT success"),
        ({"q": '"very much!"', "agents": RIVAL}, f"simulator = 'careful' AND agent = '{RIVAL}'"),
        ({"q": "Task 11"}, "task_id = '11'"),
        ({"q": "cancel_pending"}, "episode_id IN (SELECT episode_id FROM core.tool_calls WHERE name ^@ 'cancel_pe')"),
        ({"q": '"no longer needed"', "task": "0"}, "simulator = 'blunt'"),
    ):
        page, expected = app(urlencode(EVERYTHING | asked, doseq=True)), ids(built, condition)
        page.wait_for_selector(f"#found .count :text-matches('^{len(expected)} episode')")
        assert set() < set(listed(page)) <= expected, asked
    one = min(ids(built, "success"))
    assert search(page, one[:8].upper()) == [one]
    page = app(urlencode(EVERYTHING))
    assert [words for words in ('"much very"', ".*", "' OR 1=1 --", "(?") if search(page, words)] == []
    # A group of one is a person.
    page.click("#filter-group summary")
    assert "Reedland" not in page.content()


def test_filters_start_as_the_figures_do_narrow_each_other_and_give_counts_and_rates(app, built):
    page = app("section=episodes", PHONE)
    assert found(page) == len(ids(built, OURS))
    choose(page, "user", "simulator:mirror", "simulator:careful")
    page.click("#filter-task summary")
    # On task 1, careful passes all 4 trials and mirror 2.
    assert page.inner_text("#filter-task label:has([value='1']) small") == "8 · 75% pass" and not overflows(page)
    page.keyboard.press("Escape")
    choose(page, "level", "0")
    assert found(page) == len(ids(built, f"{OURS} AND simulator NOT NULL AND task_id::INT % 4 = 0"))
    with page.expect_download() as download:
        page.click("#download")
    lines = list(map(json.loads, download.value.path().read_text().splitlines()))
    assert [line["episode_id"] for line in lines] == listed(page) and lines[0]["turns"][0]["speaker"] == "user"
    assert download.value.suggested_filename == "synthetic-episodes.jsonl"


def test_an_episode_opens_on_its_ending_and_shows_its_calls_state_and_the_turn_that_is_blamed(app, built):
    (blunt,) = ids(built, "simulator = 'blunt'")
    page = app(f"episode={blunt[:10]}", PHONE)
    assert opened(page) == [blunt[:10]] and page.locator(".ending").bounding_box()["y"] < 400 and not overflows(page)
    for part in (".actions", ".state"):
        expected, actual = page.locator(f"{part} tbody .data").all_inner_texts()
        assert "ordered by mistake" in expected and "no longer needed" in actual
    assert "by the rules: agent" in page.inner_text(".blame")
    assert "unconfirmed write" in page.inner_text("#reader .verdict")
    page.click(".blame a >> nth=-1")
    page.reload()
    linked = page.inner_text(".turn.linked")
    assert "the blame rests here" in linked and '\n  "reason": "no longer needed"' in linked
    assert page.inner_html(".turn.assistant .said") == "<strong>Done</strong>, and &lt;b&gt;gone&lt;/b&gt;."


def test_a_file_says_where_it_cuts_a_long_call(report, built):
    page = report(f"episode={min(ids(built, 'task_id = 0'))}")
    page.click(".actions summary")
    _, whole, cut = page.locator(".pair ol").first.locator("li").all_inner_texts()
    assert LONG in whole and cut.endswith("more characters]")


def test_side_by_side_aligns_the_turns_and_marks_the_first_argument_that_differs(app, built):
    (blunt,) = ids(built, "simulator = 'blunt'")
    page = app(f"episode={blunt}")
    page.select_option("#beside", label=f"{RIVAL} with careful: success")
    assert opened(page, 2) == [blunt[:10], address(page)["beside"][:10]]
    assert page.inner_text(".difference").startswith("The calls first differ at call 1, in reason.")
    ours, theirs = page.locator(".turn ins").all()
    assert "no longer needed" in ours.inner_text() and "ordered by mistake" in theirs.inner_text()
    assert ours.bounding_box()["y"] == theirs.bounding_box()["y"]
    page.locator(".turn").last.scroll_into_view_if_needed()
    assert 0 < page.locator(".about").bounding_box()["y"] < 100

    first, second, *_ = ids(built, f"{OURS} AND simulator = 'careful' AND task_id = '1'")
    app(f"episode={first}&beside={second}").wait_for_selector(".difference :text('The calls are identical.')")


def test_a_reader_steps_through_the_tasks_that_went_worse_each_beside_the_other_agents_success(app, built):
    page = app("section=agents")
    page.click("#broken tr:has-text('people') a:text('worse')")
    page.click(".results li a")
    tasks = []
    for _ in range(2):
        opened(page, 2)
        view = address(page)
        tasks.append(task := page.inner_text(".about h2").split()[1])
        assert view["episode"] in ids(built, f"{OURS} AND task_id = '{task}' AND NOT success")
        assert view["beside"] in ids(built, f"agent = '{RIVAL}' AND task_id = '{task}' AND success")
        page.keyboard.press("j")
        page.wait_for_selector(f".about code:text('{view['episode'][:10]}')", state="detached")
    assert tasks == ["4", "5"]
