"""Markdown as HTML without scripts, images or, in a model's text, links."""

import re
from functools import lru_cache

from markdown_it import MarkdownIt

from simgap._util.plain_text import safe

# No maths, so dollar amounts stay as they are. An image or a link from a model could carry the chat elsewhere.
_from_model = MarkdownIt("js-default", {"html": False, "breaks": True}).disable(
    ["image", "link", "autolink", "reference"]
)
_from_researcher = MarkdownIt("js-default", {"html": False}).disable("image")
# Right-to-left text needs these, and a browser ends their effect with the paragraph.
_DIRECTION_MARKS = re.compile("([\u202a-\u202c\u2066-\u2069])")
# These would show an amount or an id with its characters in reverse.
_OVERRIDES = re.compile("[\u202d\u202e]")


@lru_cache(maxsize=4096)
def reply_html(text: str) -> str:
    parts = _DIRECTION_MARKS.split(_OVERRIDES.sub("", text.replace("\r\n", "\n")))
    parts[::2] = map(safe, parts[::2])
    return str(_from_model.render("".join(parts)))


def consent_html(text: str) -> str:
    return str(_from_researcher.render(text))
