"""Participant tables: one row a person, an id, and any attributes."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from simgap.errors import bad_file
from simgap.files.tables import read_table
from simgap.formats.recorded import tidy

Attributes = dict[str, str]

ID = "participant_id"
# Not attributes of the person: they mark a made-up row, and one whose consent was taken back.
SYNTHETIC, REVOKED = "synthetic", "consent_revoked"
NO_ANSWER = "Prefer not to say"
YES = ("true", "yes", "1")
AGE_BANDS = ((18, 34, "18–34"), (35, 54, "35–54"), (55, 120, "55+"))

_ALIASES = {
    "country_of_residence": "country",
    "participantid": ID,
    "age_(years)": "age",
    "age_in_years": "age",
    "all": "all_",
    "prolific_pid": ID,
}
_NO_ANSWER = {"", "-", "–", "—", "n/a", "#n/a", "nan", "null", REVOKED, "data_expired", NO_ANSWER.lower()}
# A Prolific export's columns about the submission. They say nothing of who the person is.
_PROLIFIC = {
    "submission_id", "status", "started_at", "completed_at", "reviewed_at", "archived_at", "time_taken",
    "completion_code", "total_approvals", "custom_study_tncs_accepted_at",
}  # fmt: skip
# With its folder, if it has one: two people's logs may share a name.
_LOG_FILE = re.compile(r"(?:[^\s;,|/\\]+[/\\])?[^\s;,|/\\]+\.jsonl?(?=(?:\.gz)?(?:[\s;,|]|$))", re.IGNORECASE)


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
    """Ids join whatever their case and spacing."""
    return tidy(participant_id).casefold()


def file_key(name: str) -> str:
    return name.casefold().removesuffix(".gz").replace("\\", "/")


def read_participants(path: Path) -> ParticipantTable:
    sheet = read_table(path, lambda cells: ID in map(attribute_name, cells))
    if sheet is None:
        raise bad_file(path, "line 1", f"no {ID} column. The table needs a header row that has one.")
    (line, titles), *rows = sheet.rows
    header = [attribute_name(title) for title in titles]
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise bad_file(path, f"line {line}", f"the column {twice[0]} appears twice")
    ignored = _PROLIFIC if {"submission_id", "completion_code", "time_taken"} & set(header) else set()
    statuses = (
        [cells[header.index("status")].upper() for _, cells in rows if len(cells) == len(header)]
        if ignored and "status" in header
        else []
    )
    unwanted = sum(status in ("REJECTED", "RETURNED", "TIMED-OUT") for status in statuses)
    notes = [
        sheet.guess,
        unwanted and f"{unwanted:,} submissions are rejected, returned or timed out; their transcripts still count",
    ]
    table, lines = ParticipantTable({}, {}, "; ".join(str(note) for note in notes if note) or None), dict[str, int]()
    for line, cells in rows:
        try:
            if [attribute_name(cell) for cell in cells] != header:
                _add(table, _by_column(header, cells, ignored), lines, line)
        except ValueError as error:
            raise bad_file(path, f"line {line}", str(error)) from None
    if not table.people:
        raise bad_file(path, None, "has a header but no participants")
    return table


def _by_column(header: list[str], cells: list[str], ignored: set[str]) -> dict[str, str]:
    named = [at for at, name in enumerate(header) if name]
    if len(cells) <= named[-1] or any(cells[len(header) :]):
        raise ValueError(f"has {len(cells)} cells, but the header has {len(header)}")
    return {header[at]: cells[at] for at in named if header[at] not in ignored}


def _add(table: ParticipantTable, row: dict[str, str], lines: dict[str, int], line: int) -> None:
    """A person may have several rows, as when each names one log, as long as they agree."""
    if (participant_id := row.pop(ID)).casefold() in _NO_ANSWER:
        raise ValueError(f"{ID} is empty")
    if participant_id.casefold() in ("total", "totals"):
        raise ValueError("is a row of totals, and not a person. Remove it.")
    key, attributes = person_key(participant_id), {}
    for name, value in row.items():
        if logs := _LOG_FILE.findall(value):
            for log in logs:
                if (owner := table.files.setdefault(file_key(log), key)) != key:
                    raise ValueError(
                        f"{log} is also given to {table.people[owner].participant_id} on line {lines[owner]}"
                    )
        elif value.casefold() == REVOKED:
            attributes[REVOKED] = "true"
        elif value.casefold() not in _NO_ANSWER and (name, value.casefold()) not in (("age", "na"), ("age", "none")):
            attributes[name] = age_band(value) if name == "age" else value
    held = table.people.setdefault(key, Person(participant_id, attributes)).attributes
    for name, value in attributes.items():
        if answer_key(held.setdefault(name, value)) != answer_key(value):
            raise ValueError(
                f"{participant_id} is also on line {lines[key]}, with {name} {held[name]!r} and not {value!r}"
            )
    lines.setdefault(key, line)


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
    return value.casefold().rstrip(".")


def attribute_name(title: str) -> str:
    name = re.sub(r"[\s-]+", "_", title.lower().strip("#*: "))
    return _ALIASES.get(name, name)
