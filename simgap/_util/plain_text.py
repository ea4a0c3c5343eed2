"""Users' and models' text stays text: in a terminal, on a page and in a spreadsheet."""

import os
import re
import unicodedata
from collections.abc import Iterable

FORMULA_START = r"^\s*[=+\-@]|^[\t\r]"
_FORMULA = re.compile(FORMULA_START)
# Control characters but tab and newline, and the marks that reverse the direction of text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_INVISIBLE = re.compile("[\0\x1a\u200b\u2060\ufeff]")
_SECRET_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL|WEBHOOK", re.IGNORECASE)
_KEY_SHAPED = re.compile(r"\bsk-[\w*.-]{6,}|(?<=[Bb]earer )[\w.~+/=-]{8,}|(?<=[?&]key=)[\w-]+")


def safe(text: str) -> str:
    """With control characters written as escapes, so that a terminal shows them and does not obey them."""
    return _UNSAFE.sub(lambda found: found.group().encode("unicode_escape").decode(), text)


def as_text(cell: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def tidy(text: str) -> str:
    """With single spaces, no invisible marks, and one Unicode form (NFKC) for each letter."""
    return " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).split())


def without_keys(text: str, keys: Iterable[str | None] = ()) -> str:
    """Without these keys, those in the environment, and whatever looks like one."""
    secrets = [value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name) and len(value) > 7]
    for secret in sorted({*secrets, *(key for key in keys if key and len(key) > 3)}, key=len, reverse=True):
        text = text.replace(secret, "[key]")
    return _KEY_SHAPED.sub("[key]", text)
