"""The study app's page, in a real browser."""

import json
import shutil

import pytest
from msgspec.structs import replace

from simgap.environment.packs import packs_in
from simgap.environment.verdict import Grader
from simgap.warehouse.withdraw import forget
from tests.collecting import DIALECT, PID, serving, write_plan
from tests.provider import in_turn
from tests.support import PRICES, shared, stored
from tests.waiting import wait_for

# Where a piece of an element's text is drawn.
LEFT_OF = """(element, piece) => {
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), range = new Range();
    while (walker.nextNode() && !walker.currentNode.data.includes(piece));
    const node = walker.currentNode, at = node.data.indexOf(piece);
    range.setStart(node, at);
    range.setEnd(node, at + piece.length);
    return range.getBoundingClientRect().left;
}"""
# Nothing covers or clips its top or its bottom.
IS_IN_VIEW = """(selector) => {
    const element = [...document.querySelectorAll(selector)].at(-1), box = element.getBoundingClientRect();
    const drawnAt = (y) => element.contains(document.elementFromPoint(box.left + box.width / 2, y));
    return box.height > 10 && drawnAt(box.top + 2) && drawnAt(box.bottom - 2);
}"""


@pytest.fixture
def tab(browser):
    """Opens an address in another tab of one phone's browser."""
    errors = []
    with browser.new_context(viewport={"width": 375, "height": 667}) as context:
        context.on("weberror", lambda error: errors.append(error.error))

        def tab(address):
            (page := context.new_page()).goto(address)
            page.wait_for_selector("h1")
            return page

        yield tab
    assert errors == []


def send(page, text):
    page.fill("#text", text)
    page.press("#text", "Enter")


def talk(page, text):
    replies = page.locator("#log [aria-label=Agent]")
    page.wait_for_selector("#text")
    before = replies.count()
    send(page, text)
    replies.nth(before).wait_for()


def click(page, *selectors):
    for selector in selectors:
        page.click(selector)


def in_view(page, *selectors):
    for selector in selectors:
        page.wait_for_function(IS_IN_VIEW, arg=selector)


def words_of(episode):
    return [message.content for message in episode.messages if message.role == "user"]


def test_a_hung_agent_can_be_skipped_through_a_reload_and_a_late_reply_is_shown(serve, hang, tab, workspace):
    page = tab(serve("slow_after_seconds = 0.3"))
    page.click("#agree")
    send(page, "ticket 0")
    page.wait_for_selector("text=Try again")
    page.reload()
    click(page, "text=Skip this task", "text=Continue", "text=Task 2 of 2")
    assert [one.status for one in stored(workspace)] == ["error"]
    send(page, "ticket 2")
    page.fill("#text", "typed meanwhile")
    page.wait_for_selector("text=Try again")
    assert page.evaluate("document.activeElement.id") == "text"
    hang.set()
    page.wait_for_selector("text=All done")
    assert page.is_hidden("#retry") and page.input_value("#text") == "typed meanwhile"


def test_the_first_person_in_a_browser_never_gets_the_seconds_chat_and_can_go_on_with_their_own(serve, provider, tab):
    provider.agent = lambda _: "Go on."
    first = tab(link := serve())
    first.click("#agree")
    talk(first, "Anna here")
    code = first.inner_text("#participant")
    first.fill("#text", "Anna again")
    second = tab(f"{link}&new")
    second.click("#agree")
    talk(second, "Ben here")

    for come_back in (
        lambda: first.evaluate("dispatchEvent(new Event('focus'))"),
        first.reload,
        lambda: first.goto(link),
    ):
        come_back()
        first.wait_for_selector("text=Who is taking part?")
        assert not any(private in first.content() for private in ("Anna", "Ben", code))
    assert tab(second.url).inner_text("h1") == "Who is taking part?"
    second.reload()
    talk(second, "Ben again")

    first.fill("#own-code", code)
    first.press("#own-code", "Enter")
    assert first.input_value("#text") == "Anna again"
    assert first.locator(".mine").all_inner_texts() == ["Anna here"]


def test_the_next_person_in_a_tab_gets_no_draft_answer_or_survey_of_the_last(serve, provider, tab):
    provider.agent = lambda _: "Go on."
    page = tab(link := serve(f"{DIALECT}\nsurvey = true"))

    def next_person(*steps):
        page.goto(f"{link}&new")
        click(page, "#agree", *steps)

    click(page, "#agree", "[value=A]")
    next_person("legend")
    assert page.locator(":checked").count() == 0
    click(page, "[value=B]", "text=Continue")
    talk(page, "Hello")
    page.fill("#text", "my draft")
    click(page, "#end", "#leave", "text=Yes - Task completed")
    next_person("[value=B]", "text=Continue")
    assert page.input_value("#text") == "" and page.is_hidden("#unsent")
    talk(page, "Hello")
    click(page, "#end", "#leave", "legend")
    assert page.locator(":checked").count() == 0
    for leave in (lambda: page.goto(link), lambda: (page.go_back(), page.go_back())):
        leave()
        page.wait_for_selector("text=Who is taking part?")


def test_a_stale_tab_says_only_what_is_so_and_keeps_what_was_typed(serve, provider, tab, workspace):
    provider.agent = lambda _: "Go on."
    declining, page = tab(link := serve("survey = true")), tab(link)
    page.click("#agree")
    talk(page, "yes")
    declining.click("#decline")
    declining.wait_for_selector(f"#problem:has-text('is stored'):has-text('{page.inner_text('#participant')}')")
    # The same words twice are not taken for a message that was already sent.
    page.fill("#text", "yes")
    page.reload()
    assert page.input_value("#text") == "yes"
    page.fill("#text", "")

    typing = declining
    click(page, "#end", "#leave", "legend")
    late, later = tab(link), tab(link)
    for one in (late, later):
        click(one, "#same", "legend")
    click(page, "text=Continue", "text=Task 2 of 2")
    send(typing, "A long message")
    typing.wait_for_selector("#problem:has-text('not sent')")
    typing.reload()
    typing.wait_for_selector("text=Task 2 of 2")
    assert typing.input_value("#kept") == "A long message" and typing.is_visible("#kept")

    click(late, "text=Yes - Task completed", "text=Continue", "text=Task 2 of 2")
    assert late.is_hidden("#unsent")
    click(later, "[type=radio] >> nth=0", "text=Continue", "#problem:has-text('first answers stand')")
    assert later.is_visible("#kept")
    (episode,) = stored(workspace)
    assert (list(episode.survey.values()), words_of(episode)) == (["Yes - Task completed"], ["yes", "###STOP###"])


def test_the_next_person_to_open_the_plain_link_is_not_taken_for_the_first(serve, tab, workspace):
    first = tab(link := serve())
    first.click("#agree")
    talk(first, "ticket 0")
    code, second = first.inner_text("#participant"), tab(link)
    second.reload()
    second.wait_for_selector("#same")
    assert code not in second.content() and "ticket 0" not in second.content()
    click(second, "#anew", "#agree", "#text")
    assert second.inner_text("#participant") != code and second.locator(".mine").count() == 0


def test_a_person_erased_in_mid_chat_is_told_so(serve, tab, workspace):
    page = tab(f"{serve()}&PROLIFIC_PID={PID}")
    page.click("#agree")
    talk(page, "ticket 0")
    forget(workspace, PID)
    send(page, "Are you there?")
    page.wait_for_selector("text=You have been withdrawn")
    assert page.inner_text("#problem") == "" and "Are you there" not in page.evaluate("JSON.stringify(sessionStorage)")


def test_right_to_left_text_reads_from_the_right_around_an_id_that_reads_from_the_left(serve, provider, tab):
    provider.agent = in_turn("طلبك #W123 وصل 555-987", "\u2067בבקשה\u2069 is how to ask")
    page = tab(serve())
    page.click("#agree")

    def drawn(selector, *pieces):
        return sorted(pieces, key=lambda piece: page.locator(selector).last.evaluate(LEFT_OF, piece))

    talk(page, "ההזמנה W123 נעלמה")
    assert drawn(".mine", "ההזמנה", "W123", "נעלמה") == ["נעלמה", "W123", "ההזמנה"]
    assert drawn(".message", "طلبك", "#", "W123", "وصل", "555", "987") == ["555", "987", "وصل", "#", "W123", "طلبك"]
    talk(page, "W123 לא הגיעה\nThank you")
    assert drawn(".mine", "W123", "הגיעה") == ["הגיעה", "W123"] and drawn(".mine", "you", "Thank") == ["Thank", "you"]
    assert page.inner_text(".message >> nth=-1") == "\u2067בבקשה\u2069 is how to ask"


def test_a_latin_name_does_not_turn_an_arabic_sentence_around(serve, provider, tab):
    provider.agent = in_turn("مرحبا John Smith")
    page = tab(serve())
    page.click("#agree")
    talk(page, "اسمي John Smith")
    for selector, arabic in ((".mine", "اسمي"), (".message", "مرحبا")):
        places = [page.locator(selector).last.evaluate(LEFT_OF, piece) for piece in ("John", "Smith", arabic)]
        assert places == sorted(places)


def test_on_a_phone_the_directions_show_beside_a_long_instruction(serve, workspace, tab):
    path = workspace.benchmarks / "demo-retail" / "tasks.json"
    path.write_text(
        json.dumps([task | {"instruction": "You want a lamp. " * 90} for task in json.loads(path.read_text())])
    )
    page = tab(serve())
    page.click("#agree")
    page.wait_for_selector("#text")
    assert page.get_by_text("Play this customer").evaluate(f"(one) => (one.id = 'told', ({IS_IN_VIEW})('#told'))")
    in_view(page, "#text")


def test_the_second_tap_of_a_double_tap_ticks_nothing_on_the_next_screen(serve, tab):
    page = tab(serve(f"questions.n = {{ text = 'Which?', options = {[str(n) for n in range(30)]} }}"))
    # The shield lifts by the page's clock, which then waits for this test however busy the machine is.
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 1)
    box = page.locator("#agree").bounding_box()
    spot = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.click(*spot)
    page.wait_for_selector("input[type=radio]")
    page.mouse.click(*spot)
    assert page.locator(":checked").count() == 0
    page.clock.run_for(5000)
    page.mouse.click(*spot)
    assert page.locator(":checked").count() == 1


def test_an_action_chosen_while_a_request_is_pending_is_done_after_it(serve, provider, tab, workspace):
    page, held = tab(serve()), []
    page.click("#agree")
    talk(page, "ticket 0")
    page.route("**/api/say", held.append)
    send(page, "One more thing")
    click(page, "#end", "#leave")
    response = held[0].fetch()
    # While the agent is still answering, the end would rightly be refused.
    ask = "fetch('api/screen', {headers: {'X-Visit': history.state.visit}}).then(answer => answer.json())"
    wait_for(lambda: page.evaluate(ask)["state"] == "open")
    held[0].fulfill(response=response)
    page.wait_for_selector("#after:not([hidden])")
    assert words_of(wait_for(lambda: stored(workspace))[0])[:2] == ["ticket 0", "One more thing"]


def test_with_a_phones_keyboard_open_the_latest_reply_the_wait_and_the_box_stay_in_view(serve, hang, provider, tab):
    hanging, provider.agent = provider.agent, lambda _: "Thank you. Which of your orders is it, and what is wrong?"
    page = tab(serve())
    page.click("#agree")
    for turn in range(3):
        talk(page, f"Hello {turn}")
    page.set_viewport_size({"width": 375, "height": 330})
    in_view(page, ".message", "#text", "#send", "#end", "summary")
    assert page.locator("#scroll").bounding_box()["height"] > 180
    provider.agent = hanging
    send(page, "ticket 0")
    in_view(page, "#waiting", ".mine", "[aria-label=Agent]", "#text")
    hang.set()
    page.wait_for_selector("text=All done")
    in_view(page, ".message", "#text")
    page.set_viewport_size({"width": 375, "height": 667})
    page.wait_for_selector("#instruction")
    in_view(page, ".message", "#participant")


def test_a_person_mends_their_phone_by_keyboard_and_is_graded_on_it(workspace, provider, tab):
    task_id = "[mms_issue]break_app_sms_permission|data_mode_off[PERSONA:None]"
    shutil.copytree(shared("benchmarks", "tau2-telecom"), workspace.benchmarks / "tau2-telecom")
    workspace.study_file.write_text(
        f'benchmark = "tau2-telecom"\n[agents.bot]\nmodel = "openai/bot"\napi_base = "{provider.url}"\n{PRICES}\n'
        '[collect]\nconsent = "Agree?"\ntasks_each = 1'
    )
    write_plan(workspace, "tau2-telecom", task_id)
    provider.agent = lambda _: "Turn mobile data on, and give the messaging app the sms permission."

    def do(*typed):
        """From the Actions button, with Enter after each text."""
        before = page.locator(".action").count()
        for text in ("", *typed):
            page.keyboard.type(f"{text}\n")
        page.locator(".action").nth(before).wait_for()
        in_view(page, ".action")

    with serving(workspace) as link:
        page = tab(link)
        page.click("#agree")
        talk(page, "I cannot send pictures.")
        page.click("#act")
        assert "Turn mobile data on" in page.inner_text("#asked")
        page.fill("#search", "xyzzy")
        assert page.is_disabled("#do")
        page.fill("#search", "set apn")
        assert page.locator("#actions .field").count() == 6
        in_view(page, "#asked", "#search", "#do", "#back")
        page.focus("#actions input >> nth=-1")
        page.set_viewport_size({"width": 375, "height": 330})
        in_view(page, ":focus", "#do")
        page.set_viewport_size({"width": 375, "height": 667})
        page.fill("#search", "")
        page.keyboard.press("Escape")
        do("turn mobile data on", "")
        do("grant", "", "messaging", "sms")
        assert page.inner_text(".action >> nth=-1").startswith("Grant app permission: messaging, sms")
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        talk(page, "Done.")
        click(page, "#end", "#leave")
        (episode,) = wait_for(lambda: stored(workspace))
    made = [
        (call.name, call.parsed_arguments()) for one in episode.messages if one.role == "user" for call in one.calls
    ]
    assert made == [("toggle_data", {}), ("grant_app_permission", {"app_name": "messaging", "permission": "sms"})]
    assert "Mobile Data is now ON" not in str(provider.requests[-1]["messages"])
    grader = Grader(packs_in(workspace)["tau2-telecom"])
    only_words = tuple(one for one in episode.messages if one.role != "tool" and not one.calls)
    assert [grader.grade(one).success for one in (episode, replace(episode, messages=only_words))] == [True, False]
