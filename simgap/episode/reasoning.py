"""Tell what a model said from what it only thought."""

import re

_TAG = r"(?:think|thinking|reasoning)"
# A block may be cut off by the token limit, and some chat templates open it in the prompt.
_BLOCK = re.compile(rf"<({_TAG})>(.*?)(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE)
_CLOSE = re.compile(rf"</{_TAG}>", re.IGNORECASE)


def split_reasoning(text: str) -> tuple[str, str | None]:
    """The text without its reasoning, and the reasoning. Text that has none comes back untouched."""
    if "<" not in text:
        return text, None
    blocks = [block.group(2) for block in _BLOCK.finditer(text)]
    *opening, said = _CLOSE.split(_BLOCK.sub("", text))
    if not blocks and not opening:
        return text, None
    return said.strip(), "\n".join(part.strip() for part in (*opening, *blocks)).strip() or None
