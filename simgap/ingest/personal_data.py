"""Where a text has e-mail addresses, card numbers and phone numbers.

libphonenumber knows each country's numbers. The libraries that find all three either load a language model
(Presidio) or are no longer kept up (scrubadub).
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from phonenumbers import Leniency, PhoneNumberMatcher, ValidationResult, is_possible_number_with_reason

# The start, the end and what it is.
Found = tuple[int, int, str]

# Scripts that put spaces between words. In others, a whole sentence would be taken for part of the address.
_LETTER = r"0-9A-Za-z_\u00c0-\u024f\u0370-\u052f"
_EMAIL = re.compile(
    rf"(?<![{_LETTER}.%+-])[{_LETTER}.%+-]{{1,200}}(?:'[{_LETTER}.+-]{{1,64}})?(?:@|\uff20|%40)"
    rf"(?:[{_LETTER}-]{{1,63}}\.){{1,8}}(?!\d)[{_LETTER}]{{2,63}}"
)
_GAP = r"[ \t\u00a0\u202f().\-/\u2010-\u2015\u2212]"
# Seven digits or more, however they are grouped. Most texts have none, and cost no more than this search.
_DIGITS = re.compile(rf"\d(?:{_GAP}{{0,3}}\d){{6,}}")
_GROUP = re.compile(r"\d+")
_OPENING = re.compile(r"(?:\(?[+\uff0b] ?\(?|\()\Z")
# The digits end an id, such as W2378156, and do not follow an escape, such as \n.
_END_OF_ID = re.compile(r"(?<!\\)[A-Za-z_]\Z")
_DATE_OR_AMOUNT = re.compile(
    r"(?<![\d.-])(?:(?:19|20)\d\d([-./])[01]?\d\1[0-3]?\d|[0-3]?\d([-./])[0-3]?\d\2(?:19|20)\d\d)(?![.-]?\d)"
    r"|(?<![\d.+])\d{4,}\.\d\d?(?![\d.])"
)
_AMOUNT_OR_ADDRESS = re.compile(r"\d+\.\d+|\d{1,3}(?:\.\d{1,3}){3}|\d{5}-\d{4}")
_CARD_LENGTHS = (16, 15, 14, 13, 19, 18, 17)
_DOUBLED = (0, 2, 4, 6, 8, 1, 3, 5, 7, 9)


def personal_data(text: str, regions: tuple[str, ...]) -> Iterator[Found]:
    if "@" in text or "%40" in text or "\uff20" in text:
        yield from ((*found.span(), "email") for found in _EMAIL.finditer(text))
    for run in _DIGITS.finditer(text):
        start, before = run.start(), text[max(run.start() - 4, 0) : run.start()]
        if opening := _OPENING.search(before):
            start -= len(opening[0])
        numbers = _numbers(text[start : run.end()], bool(_END_OF_ID.search(before)), regions)
        yield from ((start + first, start + last, kind) for first, last, kind in numbers)


@lru_cache(maxsize=1 << 14)
def _numbers(run: str, ends_an_id: bool, regions: tuple[str, ...]) -> list[Found]:
    found = list(_cards(run))
    rest = _DATE_OR_AMOUNT.sub(lambda other: ";" * len(other[0]), run)
    for start, end, _ in found:
        rest = rest[:start] + ";" * (end - start) + rest[end:]
    if ends_an_id:
        rest = re.sub(r"^\d+", lambda digits: ";" * len(digits[0]), rest)
    for region in regions:
        for start, end in _phones(rest, region) if _DIGITS.search(rest) else ():
            found.append((start, end, "phone"))
            rest = rest[:start] + ";" * (end - start) + rest[end:]
    return found


def _cards(run: str) -> Iterator[Found]:
    """An expiry date or a second card may follow in the same run of digits."""
    groups, first = list(_GROUP.finditer(run)), 0
    while first < len(groups):
        digits, ends = "", {}
        for last, group in enumerate(groups[first : first + 19], first):
            if len(digits := digits + group[0]) > max(_CARD_LENGTHS):
                break
            ends[len(digits)] = last
        fitting = (groups[first : ends[length] + 1] for length in _CARD_LENGTHS if length in ends)
        if card := next((one for one in fitting if _is_card(one, run)), None):
            yield card[0].start(), card[-1].end(), "card"
        first += len(card or " ")


def _is_card(groups: list[re.Match[str]], run: str) -> bool:
    digits, sizes = [int(digit) for group in groups for digit in group[0]], [len(group[0]) for group in groups]
    written = run[max(groups[0].start() - 1, 0) : groups[-1].end()]
    if not 2 <= digits[0] <= 6 or written[0] in "+." or (len(groups) == 2 and "." in written):
        return False
    # A card with one digit mistyped is still nearly a card.
    if sizes == [4, 4, 4, 4]:
        return True
    is_grouped_like_one = len(set(sizes[:-1])) <= 1 or sizes[:2] == [4, 6]
    return is_grouped_like_one and (sum(digits[-1::-2]) + sum(_DOUBLED[digit] for digit in digits[-2::-2])) % 10 == 0


def _phones(run: str, region: str) -> Iterator[tuple[int, int]]:
    """Written like a phone number, it need only be of the right length. Bare digits must be a number in use."""
    if not run.strip("; ").isdigit():
        for found in PhoneNumberMatcher(run, region, Leniency.POSSIBLE):
            written, digits = found.raw_string, sum(map(str.isdigit, found.raw_string))
            is_whole = is_possible_number_with_reason(found.number) == ValidationResult.IS_POSSIBLE
            is_phone = "+" in written or (digits >= 9 and not written.isdigit())
            if is_whole and is_phone and not _AMOUNT_OR_ADDRESS.fullmatch(written):
                yield found.start, found.end
                run = run[: found.start] + ";" * len(written) + run[found.end :]
    for found in PhoneNumberMatcher(run, region, Leniency.VALID) if _DIGITS.search(run) else ():
        if not _AMOUNT_OR_ADDRESS.fullmatch(found.raw_string):
            yield found.start, found.end
