"""What a help desk's export holds beside the conversation: staff's private notes, events, and HTML."""

import re
from collections import Counter

from bs4 import BeautifulSoup
from msgspec.structs import replace

from simgap._util.jsontext import Json, Record
from simgap.episode.chat import ChatMessage

_PRIVATE = ("true", "t", "1", "yes")
_NOTES = ("note", "private_note", "internal_note", "note_and_reopen", "note_and_unsnooze", "activity")
# By each key that may mark a message as not for the customer: the values that do.
MARKS = {
    **dict.fromkeys(("private", "is_private", "internal", "is_internal"), _PRIVATE),
    **dict.fromkeys(("public", "is_public"), ("false", "f", "0", "no")),
    **dict.fromkeys(("part_type", "message_type", "type", "kind"), _NOTES),
    "visibility": ("private", "internal"),
}
# Chatwoot calls its staff `user`, so only this number says which way a message went.
_CHATWOOT = {"0": "incoming", "1": "outgoing", "2": "activity", "3": "outgoing"}
_BLOCKS = ("p", "div", "li", "tr", "blockquote", "pre", "h1", "h2", "h3", "h4", "h5", "h6")
# A tag in the middle of a sentence may be what the customer typed.
_HTML = re.compile(
    rf"\A\s*<(?:!doctype|html|body|span|ul|ol|table|{'|'.join(_BLOCKS)})[\s>].*</\w+>|\S<br\s*/?>",
    re.IGNORECASE | re.DOTALL,
)


PRIVATE = "Left out the private notes and staff's events of {:,} conversations."
HTML = "Took the text out of the HTML in {:,} conversations."


def opening_of(record: Record, path: str) -> list[Json]:
    """Intercom and Freshdesk keep a conversation's first message apart from the list at this path."""
    match record:
        case {"source": {"body": str(), "author": _} as source} if path.endswith("conversation_parts"):
            return [source]
        case {"description_text": str(text)} if path == "conversations":
            return [{"role": "incoming", "content": text}]
    return []


def is_private(message: Record) -> bool:
    marks = ((_as_word(message[key]), MARKS[key]) for key in message.keys() & MARKS.keys())
    return any(value in marking for value, marking in marks) or _direction_of(message) == "activity"


def _as_word(value: Json) -> str:
    return str(value).strip().casefold().removesuffix(".0")


def _direction_of(message: Record) -> str | None:
    if "private" in message and isinstance(message.get("incoming"), bool):
        return "incoming" if message["incoming"] else "outgoing"
    if "private" not in message or (kind := _as_word(message.get("message_type"))) == "none":
        return None
    return kind if kind in _CHATWOOT.values() else "outgoing" if kind == "template" else _CHATWOOT.get(kind)


def as_seen(messages: list[Json]) -> list[Json]:
    """Those that the customer saw, each with its side where the help desk has its own way to say that."""
    if all(MARKS.keys().isdisjoint(one) for one in messages if isinstance(one, dict)):
        return messages
    seen = (one for one in messages if not (isinstance(one, dict) and is_private(one)))
    return [{"role": way} | one if isinstance(one, dict) and (way := _direction_of(one)) else one for one in seen]


def without_html(messages: list[ChatMessage]) -> list[ChatMessage]:
    """The same list where there is none. Among a side's plain messages, one that is no paragraph is what they typed."""
    found = [at for at, one in enumerate(messages) if one.content and "<" in one.content and _HTML.search(one.content)]
    if not found:
        return messages
    marked, said = Counter(messages[at].role for at in found), Counter(one.role for one in messages if one.content)
    sides = [role for role in ("user", "assistant") if 2 * marked[role] > said[role]]
    spoken = ((at, one) for at in found if (one := messages[at]).role in ("user", "assistant"))
    plain = {at: _plain(one) for at, one in spoken if one.role in sides or one.text().startswith("<p>")}
    return [plain.get(at, one) for at, one in enumerate(messages)] if plain else messages


def _plain(message: ChatMessage) -> ChatMessage:
    page = BeautifulSoup(re.sub(r"\s+", " ", message.text()), "html.parser")
    for hidden in page(["head", "style", "script"]):
        hidden.extract()
    for tag in page(["br", *_BLOCKS]):
        tag.insert_before("\n")
        tag.insert_after("\n")
    lines = (line.strip() for line in page.get_text().replace("\xa0", " ").split("\n"))
    return replace(message, content="\n".join(filter(None, lines)), attachments=message.attachments or bool(page.img))
