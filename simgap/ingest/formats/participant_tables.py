"""Participant tables: one row a person, an id, and any attributes."""

import re
from collections import Counter
from pathlib import Path

from simgap._util.figures import listed
from simgap._util.files.data_frames import Lines
from simgap._util.files.tables import read_table
from simgap.episode.participants import (
    BLANKS,
    ID,
    NO_ANSWER,
    REVOKED,
    ParticipantTable,
    Person,
    age_band,
    answer_key,
    attribute_name,
    attribute_names,
    file_key,
    person_key,
)
from simgap.errors import bad_file

_NO_ANSWER = BLANKS | {REVOKED, "data_expired", NO_ANSWER.lower()}
_NO_AGE = _NO_ANSWER | {"na", "none"}
# A Prolific export's columns about the submission. They say nothing of who the person is.
_PROLIFIC = {
    "submission_id", "status", "started_at", "completed_at", "reviewed_at", "archived_at", "time_taken",
    "completion_code", "total_approvals", "custom_study_tncs_accepted_at", "submission_status", "time_taken_seconds",
}  # fmt: skip
_KEPT_STATUSES = {"APPROVED", "AWAITING REVIEW", "PARTIALLY APPROVED", "ACTIVE"}
_UNWANTED_STATUSES = {"REJECTED", "RETURNED", "TIMED OUT", "SCREENED OUT"}
_UNWANTED = "rejected, returned, timed out or screened out"
# With its folder, if it has one: two people's logs may share a name.
_LOG_FILE = re.compile(
    r"(?<![^\s;,|/\\])(?:[^\s;,|/\\]++[/\\])?[^\s;,|/\\]+\.jsonl?(?=(?:\.gz)?(?:[\s;,|]|$))", re.IGNORECASE
)


def read_participants(path: Path) -> ParticipantTable:
    sheet = read_table(path, lambda cells: ID in map(attribute_name, cells))
    if sheet is None:
        raise bad_file(path, "line 1", f"no {ID} column. The table needs a header row that has one.")
    (line, titles), *rows = sheet.rows
    header = attribute_names(titles)
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise bad_file(path, f"line {line}", f"the column {twice[0]} appears twice")
    at = next((header.index(name) for name in ("submission_status", "status") if name in header), None)
    given = (cells[at] for _, cells in rows if at is not None and len(cells) == len(header))
    statuses = [re.sub(r"[-_]", " ", one.upper()) for one in given if attribute_name(one) not in ("", *header)]
    undotted = {name: name.replace(".", "_") for name in header}
    # An export that was cut down to a few columns is known by its statuses.
    is_prolific = {"submission_id", "completion_code", "time_taken"} & set(undotted.values()) or (
        set(statuses) <= _KEPT_STATUSES | _UNWANTED_STATUSES and set(statuses) - {"ACTIVE"}
    )
    ignored = {name for name in header if is_prolific and undotted[name] in _PROLIFIC}
    unwanted = bool(is_prolific) and sum(status in _UNWANTED_STATUSES for status in statuses)
    rows, of_ages = _without_unusable_ages(path, header, rows)
    notes = [
        of_ages,
        sheet.guess,
        unwanted and f"{unwanted:,} submissions are {_UNWANTED}; their transcripts still count",
    ]
    table, lines = ParticipantTable({}, {}, "; ".join(str(note) for note in notes if note) or None), dict[str, int]()
    for line, cells in rows:
        try:
            if attribute_names(cells) != header:
                _add(table, _by_column(header, cells, ignored), lines, line)
        except ValueError as error:
            raise bad_file(path, f"line {line}", str(error)) from None
    if not table.people:
        raise bad_file(path, None, "has a header but no participants")
    return table


def _without_unusable_ages(path: Path, header: list[str], rows: Lines) -> tuple[Lines, str | None]:
    """People mistype their age. A column in which most are unusable is something else, such as years of birth."""
    at, usable, causes = header.index("age") if "age" in header else len(header), 0, dict[int, str]()
    for line, cells in rows:
        if len(header) > at < len(cells) and cells[at].casefold() not in _NO_AGE and attribute_names(cells) != header:
            try:
                usable += bool(age_band(cells[at]))
            except ValueError as error:
                causes[line] = str(error)
    if len(causes) > usable:
        raise bad_file(path, f"line {min(causes)}", causes[min(causes)])
    kept = [(line, [*cells[:at], "", *cells[at + 1 :]] if line in causes else cells) for line, cells in rows]
    where = listed([str(line) for line in causes], 10)
    return kept, f"the age on line {where} is not one from 18 to 120, and counts as unknown" if causes else None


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
    participant_id = key if key.isdigit() else participant_id
    for name, value in row.items():
        if logs := _LOG_FILE.findall(value):
            for log in logs:
                if (owner := table.files.setdefault(file_key(log), key)) != key:
                    raise ValueError(
                        f"{log} is also given to {table.people[owner].participant_id} on line {lines[owner]}"
                    )
        elif value.casefold() == REVOKED:
            attributes[REVOKED] = "true"
        elif value.casefold() not in (_NO_AGE if name == "age" else _NO_ANSWER):
            attributes[name] = age_band(value) if name == "age" else value
    held = table.people.setdefault(key, Person(participant_id, attributes)).attributes
    for name, value in attributes.items():
        if answer_key(held.setdefault(name, value)) != answer_key(value):
            raise ValueError(
                f"{participant_id} is also on line {lines[key]}, with {name} {held[name]!r} and not {value!r}"
            )
    lines.setdefault(key, line)
