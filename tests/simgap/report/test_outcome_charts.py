"""The report of a study that has only chats and their outcomes, in a browser."""

from tests.browsing import drawn, follow_every_link, visit
from tests.support import quick_build, said, write_logs


def test_the_report_names_the_worst_topic_and_draws_every_one(simgap, workspace, page):
    topics = ["<b>returns</b>", "billing", "delivery"]
    logs = (
        {"topic": topics[at % 3], "csat": 2 + 2 * (at % 3 > 0) + at % 2, "messages": said(f"Hi {at}", "Hello")}
        for at in range(90)
    )
    flags = "--human", "--agent", "bot", "--benchmark", "shop", "--tag", "topic=topic", "--outcome", "csat=csat"
    assert simgap("ingest", write_logs(workspace.root / "chats.jsonl", logs), *flags, "--no-build").status == 0
    quick_build(workspace, report=True)
    page.goto((workspace.report / "index.html").as_uri())
    assert "csat is worst for topic <b>returns</b>: 2.50" in drawn(page).inner_text("main")
    assert all(topic in visit(page, "How chats went").text_content("svg") for topic in topics)
    assert follow_every_link(page, workspace) > 1 and page.problems == []
