import json
import re

from simgap.report import page
from tests.browsing import ids

ROOM = 330_000


def test_a_report_without_room_for_all_fills_it_with_failures_first_and_counts_the_rest(built, monkeypatch):
    monkeypatch.setattr(page, "MOST_BYTES", ROOM)
    text = page.render(built.warehouse, "", with_people=True)
    data = json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', text)[1])
    assert 0.95 * ROOM < len(text.encode()) <= ROOM
    held, everything, failures = set(data["index"]["ids"]), ids(built, "true"), ids(built, "NOT success")
    assert len(held & failures) / len(failures) > 2 * len(held - failures) / len(everything - failures) > 0
    assert len(held) + sum(count for count, _ in data["index"]["left_out"]) == len(everything)
