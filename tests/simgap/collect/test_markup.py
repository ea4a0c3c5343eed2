from simgap.collect.markup import reply_html


def test_a_models_markdown_has_no_link_and_keeps_its_ids_and_dollars():
    html = reply_html("[a](javascript:alert(1)) <https://example.com> gift_card_1 and gift_card_2 cost $1,000 or $2")
    assert "<a" not in html and "gift_card_1 and gift_card_2 cost $1,000 or $2" in html


def test_direction_marks_stay_marks_but_cannot_reverse_an_amount():
    assert reply_html("Order \u2067בבקשה\u2069 \u202e$19\x1b") == "<p>Order \u2067בבקשה\u2069 $19\\x1b</p>\n"
