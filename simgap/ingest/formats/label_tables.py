"""Tables of labels: one row a failed episode, with who caused it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from simgap._util.files.tables import read_table
from simgap.episode.participants import answer_key, attribute_name
from simgap.errors import bad_file

# Before each id in a sample: a spreadsheet would take some bare ones for numbers, and round them.
PREFIX = "ep-"
COLUMNS = ("episode_id", "source", "note", "turns", "labeller")


class Label(NamedTuple):
    line: int
    episode_id: str
    labeller: str
    source: str
    note: str
    turns: list[int]


def read_labels(path: Path, labeller: str, sources: Sequence[str]) -> list[Label]:
    """Rows without a source are skipped. `labeller` is for rows that name none; `sources` are the valid labels."""
    sheet = read_table(path, lambda cells: {"episode_id", "source"} <= set(map(attribute_name, cells)))
    if sheet is None:
        raise bad_file(path, "line 1", "no header with the columns episode_id and source")
    header, labels = list(map(attribute_name, sheet.rows[0][1])), dict[tuple[str, str], Label]()
    if twice := [name for name in COLUMNS if header.count(name) > 1]:
        raise bad_file(path, f"line {sheet.rows[0][0]}", f"the column {twice[0]} appears twice")
    spellings: dict[str, str] = {}
    for line, cells in sheet.rows[1:]:
        row = dict.fromkeys(COLUMNS, "") | dict(zip(header, cells, strict=False))
        if not (source := row["source"].casefold().rstrip(".")) or list(map(attribute_name, cells)) == header:
            continue
        if source not in sources:
            raise bad_file(path, f"line {line}", f"the source {row['source']!r} is not one of {', '.join(sources)}")
        if not re.fullmatch(r"([1-9]\d{0,4}(\.0)?([\s,;]+|$))*", row["turns"]):
            raise bad_file(path, f"line {line}", "turns must be numbers from the transcript, such as 3 5")
        turns = [int(float(turn)) for turn in re.findall(r"[\d.]+", row["turns"])]
        episode_id = row["episode_id"].lower().removeprefix(PREFIX)
        # Two spellings of one name would be two votes.
        name = spellings.setdefault(answer_key(row["labeller"] or labeller), row["labeller"] or labeller)
        label = Label(line, episode_id, name, source, row["note"], turns)
        if (held := labels.setdefault((episode_id, label.labeller), label)).source != source:
            raise bad_file(
                path, f"line {line}", f"line {held.line} labels this episode {held.source}. Name each labeller."
            )
    if not labels:
        raise bad_file(path, None, "has no row with a source filled in")
    return list(labels.values())
