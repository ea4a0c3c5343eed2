"""Markdown as HTML without scripts, images or, in a model's text, links."""

from functools import lru_cache

from markdown_it import MarkdownIt

from simgap.plain_text import safe

# No maths, so dollar amounts stay as they are. An image or a link from a model could carry the chat elsewhere.
_from_model = MarkdownIt("js-default", {"html": False, "breaks": True}).disable(
    ["image", "link", "autolink", "reference"]
)
_from_researcher = MarkdownIt("js-default", {"html": False}).disable("image")


@lru_cache(maxsize=4096)
def reply_html(text: str) -> str:
    return str(_from_model.render(safe(text.replace("\r\n", "\n"))))


def consent_html(text: str) -> str:
    return str(_from_researcher.render(text))
