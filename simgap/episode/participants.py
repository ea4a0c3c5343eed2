"""The people in a study: their ids, their attributes, and how both are spelt so that they compare equal."""

import hmac
import re
from collections import Counter, defaultdict
from typing import NamedTuple

from simgap._util.plain_text import tidy

Attributes = dict[str, str]

ID = "participant_id"
# Not attributes of the person: they mark a made-up row, and one whose consent was taken back.
SYNTHETIC, REVOKED = "synthetic", "consent_revoked"
NO_ANSWER = "Prefer not to say"
# As people and programs write that a cell has no value, in lower case.
BLANKS = {"", "-", "–", "—", "n/a", "#n/a", "<na>", "nan", "null"}
YES = ("true", "yes", "1")
MIN_GROUP = 5
TOO_FEW = f"fewer than {MIN_GROUP} people"
CROSSED = " × "
AGE_BANDS = ((18, 34, "18–34"), (35, 54, "35–54"), (55, 120, "55+"))

# A word processor curls some people's quotes and not others'.
_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
_WHOLE_NUMBER = re.compile(r"^(\d+)\.0+$")
_ALIASES = {
    "country_of_residence": "country",
    "highest_education_level_completed": "education",
    "participantid": ID,
    "age_(years)": "age",
    "age_in_years": "age",
    "all": "all_",
    "prolific_pid": ID,
}


class Person(NamedTuple):
    participant_id: str
    attributes: Attributes


class ParticipantTable(NamedTuple):
    # By `person_key`.
    people: dict[str, Person]
    # The `file_key` of each log that the table names, and whose it is.
    files: dict[str, str]
    # What the user should know of how it was read.
    guess: str | None = None


def person_key(participant_id: str) -> str:
    """Ids join whatever their case and spacing. pandas writes `7.0` for 7 once a column has a gap."""
    key = tidy(participant_id).casefold()
    return _WHOLE_NUMBER.sub(r"\1", key) if key.endswith("0") else key


def keyed_hash(key: bytes, id_: str) -> str:
    """Without the key, nobody can confirm a guess at the id."""
    return hmac.new(key, id_.encode(), "sha256").hexdigest()[:24]


def hashed_conversation_id(key: bytes, id_: str) -> str:
    return f"conversation-{keyed_hash(key, person_key(id_))}"


def file_key(name: str) -> str:
    return name.casefold().removesuffix(".gz").replace("\\", "/")


def age_band(value: str) -> str:
    """The band that an age, or a range of ages, falls in. A range that crosses bands stays as it is."""
    if re.fullmatch(r"\d(\.\d+)?e\+0?[12]", value.lower()):
        value = f"{float(value):f}"
    found = re.fullmatch(
        r"(\d{1,3})(?:[.,]\d+)? ?(?:(\+|(?:and|or) (?:over|older))|(?:[-–—−]|to) ?(\d{1,3}))?(?: ?years(?: old)?)?",
        value.lower(),
    )
    if not found:
        raise ValueError(f"age {value!r} is neither a number nor a band such as 18-34 or 55+")
    low = int(found[1])
    high = AGE_BANDS[-1][1] if found[2] else int(found[3] or low)
    if not AGE_BANDS[0][0] <= low <= high <= AGE_BANDS[-1][1]:
        raise ValueError(f"age {value!r} is outside 18 to 120. Leave it empty if it is unknown.")
    bands = (name for start, end, name in AGE_BANDS if start <= low and high <= end)
    return next(bands, f"{low}+" if found[2] else f"{low}–{high}")


def one_spelling(people: dict[str, Attributes]) -> dict[str, Attributes]:
    """`kenya` and `Kenya` are one group, under the commonest spelling."""
    spellings: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for attributes in people.values():
        for name, value in attributes.items():
            spellings[name, answer_key(value)][value] += 1
    chosen = {key: min((-count, text) for text, count in counts.items())[1] for key, counts in spellings.items()}
    return {
        person: {name: chosen[name, answer_key(value)] for name, value in attributes.items()}
        for person, attributes in people.items()
    }


def answer_key(value: str) -> str:
    return value.casefold().rstrip(".").translate(_STRAIGHT)


def attribute_name(title: str) -> str:
    name = _snake_case(title)
    # R turns the spaces of a title into dots.
    return _ALIASES.get(undotted := name.replace(".", "_"), ID if undotted == ID else name)


def attribute_names(titles: list[str]) -> list[str]:
    """Where a table has both a column of ours and Prolific's for the same thing, that one keeps its own name."""
    own = [_snake_case(title) for title in titles]
    named = zip(own, map(attribute_name, titles), strict=True)
    return [plain if name in own and name != ID else name for plain, name in named]


def _snake_case(title: str) -> str:
    return re.sub(r"[\s-]+", "_", title.lower().strip("#*: "))
