from simgap.collect.markup import reply_html


def test_a_models_markdown_has_no_link_and_keeps_its_ids_and_dollars():
    html = reply_html("[a](javascript:alert(1)) <https://example.com> gift_card_1 and gift_card_2 cost $1,000 or $2")
    assert "<a" not in html and "gift_card_1 and gift_card_2 cost $1,000 or $2" in html
