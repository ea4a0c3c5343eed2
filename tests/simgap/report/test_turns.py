from concurrent.futures import ThreadPoolExecutor

from simgap.report.page import chart_library, render
from simgap.simulation.next_turn import pending_turns, simulate_turns
from tests.support import quick_build
from tests.turns import ingest_chats, write_study


def test_the_report_shows_the_history_with_both_turns_side_by_side(workspace, page, tmp_path):
    ingest_chats(workspace)
    write_study(workspace, "apt")
    # The browser's driver has this thread's event loop.
    with ThreadPoolExecutor() as other:
        other.submit(simulate_turns, workspace, lambda db: pending_turns(workspace, db, None, 600)).result()
    quick_build(workspace)
    (file := tmp_path / "report.html").write_text(render(workspace.warehouse, chart_library(), with_people=True))
    page.goto(f"{file.as_uri()}#section=next-turn")
    page.wait_for_selector("body[data-drawn]")
    assert page.locator("main svg").count() == 5 and "holds people's transcripts" in page.inner_text("footer")
    page.click("main summary:has-text('11 more')")
    asked = page.locator(".paired:has(.turn:nth-last-child(2):has-text('Which')):not(:has(em))").first
    topic = asked.locator(".turn").last.inner_text().split()[-1].strip("?")
    sides = [text.split()[:3] for text in asked.locator("blockquote").all_inner_texts()]
    assert (sides[0], sides[1][:2]) == (["the", "customer", topic], ["apt", topic]) and page.problems == []
