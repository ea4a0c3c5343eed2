"""JSON as the benchmark's Python sees it: 250 and 250.0 differ, and key order does not matter."""

import hashlib
import json
import marshal
from collections.abc import Iterable
from typing import Any

import msgspec

Json = Any
Record = dict[str, Any]

MAX_DEPTH = 64
# Stands for a value that is not there, since null is a value.
ABSENT: Json = object()

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"))
_shown = json.JSONEncoder(ensure_ascii=False)
_sorted = msgspec.json.Encoder(order="sorted")


def parse(text: str) -> Json:
    """Raises ValueError when `text` is not JSON."""
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        pass
    # Python's own parser, which upstream uses, also takes NaN and lone surrogates.
    try:
        return mended(json.loads(text))
    except RecursionError:
        raise ValueError("nested too deeply") from None


def too_deep(value: Json) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        inner = (item.values() if type(item) is dict else item for item in level if type(item) in (dict, list))
        if not (level := [item for items in inner for item in items]):
            return False
    return True


def canonical(value: Json) -> str:
    return _canonical.encode(value)


def same(left: Json, right: Json) -> bool:
    return left is right or (left == right and spelling(left) == spelling(right))


def spelling(value: Json) -> bytes:
    """As `canonical`, but ten times as quick. msgspec may change its form, so it is never stored."""
    try:
        return _sorted.encode(value)
    except (TypeError, UnicodeError):
        return canonical(value).encode()


def digest(value: Json) -> str:
    """A stable id of 80 bits: a million episodes collide with odds under one in a trillion."""
    return hashlib.sha256(canonical(value).encode()).hexdigest()[:20]


def digest_of_texts(texts: Iterable[str]) -> str:
    """The same for long texts, which take longer to write as JSON than to hash."""
    listed = list(texts)
    try:
        encoded = b"\0".join(map(str.encode, listed))
    except UnicodeEncodeError:
        # Naming a handler slows every text down, and only half an emoji needs one.
        encoded = "\0".join(listed).encode("utf-8", "surrogatepass")
    return hashlib.sha256(encoded).hexdigest()[:20]


def frozen(value: Json) -> bytes:
    """A key for a cache: equal only for values with the same types, and the same order of keys. It is never stored."""
    # Version 2 has no back-references, so the bytes do not depend on which parts of the value are shared.
    return marshal.dumps(value, 2)


def thawed(key: bytes) -> Json:
    """A copy of the value that was `frozen`, in which nothing is shared."""
    return marshal.loads(key)


def clone(value: Json) -> Json:
    return thawed(frozen(value))


def mended(value: Json) -> Json:
    """Replace lone surrogates (half an emoji, from a cut-off reply), which UTF-8 cannot hold."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {mended(key): mended(item) for key, item in value.items()}
    return [mended(item) for item in value] if isinstance(value, list) else value


def as_json_text(value: Json) -> str:
    """A value as JSON text for people to read."""
    return _shown.encode(value)


def objects_in(text: str) -> list[Record]:
    """The distinct JSON objects in a model's reply, whether bare, fenced or among prose."""
    found: list[Record] = []
    decoder, at = json.JSONDecoder(strict=False), text.find("{")
    while at >= 0:
        try:
            value, end = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            # Skip past the damage, so that an object inside one that was cut off is not taken for an answer.
            end = max(at + 1, getattr(error, "pos", len(text)))
        else:
            if not too_deep(value) and (value := mended(value)) not in found:
                found.append(value)
        at = text.find("{", end)
    return found
