"""What a message is made of, whichever provider's shape it came in."""

from typing import NamedTuple

from simgap._util.jsontext import Json, Record


class Text(NamedTuple):
    text: str | None


class Thought(NamedTuple):
    text: str | None


class ToolUse(NamedTuple):
    id: str | None
    name: str
    # An object, or the text that the model wrote.
    arguments: Json
    void: bool = False


class ToolResult(NamedTuple):
    id: str | None
    # Text, parts, or the tool's own JSON.
    content: Json
    failed: bool = False


class Attachment(NamedTuple):
    """An image, a sound, a file, or text that the app added. It is nobody's words, and is only counted."""


Part = Text | Thought | ToolUse | ToolResult | Attachment
# None for a part that is not this provider's. Empty for one that holds nothing of the conversation.
Parts = list[Part] | None


def first(record: Record, *keys: str) -> Json:
    """Clients write a field that is not set as null."""
    return next((record[key] for key in keys if record.get(key) is not None), None)


def with_system(instructions: Json, messages: list[Json]) -> list[Json]:
    return [{"role": "system", "content": instructions}, *messages] if instructions else messages
