"""Labels of who caused a failure: a blind sample out, and the filled-in table back."""

import csv
import json
import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from simgap.attribution.explain import explain
from simgap.attribution.source import SOURCES
from simgap.errors import InputError, bad_file
from simgap.formats.label_tables import COLUMNS, PREFIX, read_labels
from simgap.jsontext import Record, shown
from simgap.judge.blind import differences_of, ending_of, turns_of
from simgap.judge.rulings import RulingLookup
from simgap.plain_text import as_text
from simgap.store.connection import now, open_store, transaction
from simgap.store.rows import from_row
from simgap.warehouse.connection import connect, records
from simgap.workspace import Workspace

# Excel cuts a cell off at 32,767 characters, so a long transcript goes on in further columns.
CELL, CELLS = 30_000, 4

_FAILURES = """
    WITH usable AS (FROM core.episodes WHERE in_marts AND NOT task_differs AND success IS NOT NULL),
    levels AS (
        SELECT benchmark, agent, task_id, floor(5 * coalesce(
            avg(success::INT) FILTER (simulator = ?), avg(success::INT) FILTER (simulator IS NOT NULL),
            avg(success::INT)
        ) + 0.5 + 1e-9) AS level FROM usable GROUP BY ALL
    )
    SELECT episode_id, benchmark, agent, simulator, level FROM usable JOIN levels USING (benchmark, agent, task_id)
    WHERE error_source IS NOT NULL ORDER BY episode_id
"""


def matched_sample(workspace: Workspace, size: int, agent: str | None, simulators: list[str], seed: int) -> list[str]:
    """Up to `size` failures a condition, with as many of each in every agent and level.

    The conditions are people and each simulator named; or people and all simulators; or else each simulator.
    """
    with connect(workspace.warehouse) as db:
        failures = records(db, _FAILURES, [workspace.study().analysis.reference_simulator])
    failures = [row for row in failures if agent in (None, row["agent"])]
    present = {row["simulator"] for row in failures}
    if not failures or (unknown := set(simulators) - present):
        raise InputError(
            f"the warehouse has no failures of {', '.join(sorted(unknown)) if failures else agent or 'any agent'}"
        )
    pooled = None in present and not simulators
    rng, cells = random.Random(seed), dict[tuple[object, ...], dict[object, list[str]]]()
    for row in rng.sample(failures, len(failures)):
        if not simulators or row["simulator"] in (None, *simulators):
            condition = row["simulator"] is None if pooled else row["simulator"]
            cells.setdefault((row["benchmark"], row["agent"], row["level"]), {}).setdefault(condition, []).append(
                row["episode_id"]
            )
    conditions = {condition for cell in cells.values() for condition in cell}
    sets = [
        matched for cell in cells.values() if cell.keys() == conditions for matched in zip(*cell.values(), strict=False)
    ]
    if not sets:
        raise InputError("no level has a failure in every condition. Name fewer with --simulator, or give --agent.")
    chosen = [episode_id for matched in rng.sample(sets, min(size, len(sets))) for episode_id in matched]
    return rng.sample(chosen, len(chosen))


def write_sample(workspace: Workspace, episode_ids: list[str], file: IO[str]) -> None:
    """Nothing in it says who the user was, or what the rules or the judge think."""
    writer = csv.writer(file)
    more = [f"transcript_{number}" for number in range(2, CELLS + 1)]
    writer.writerow([*COLUMNS, "instruction", "differences", "transcript", *more])
    for row in _rows_to_label(workspace, episode_ids):
        parts = [row["transcript"][at * CELL : (at + 1) * CELL] for at in range(CELLS)]
        cells = [PREFIX + row["episode_id"], *[""] * (len(COLUMNS) - 1), row["instruction"], row["differences"], *parts]
        writer.writerow(map(as_text, cells))


def store_labels(workspace: Workspace, path: Path, labeller: str) -> Counter[str]:
    """All of the file, or none of it. A labeller's new label of an episode replaces their old one."""
    labels, changes = read_labels(path, labeller, SOURCES[:-1]), Counter[str]()
    with open_store(workspace) as db, transaction(db):
        for line, episode_id, who, source, note, turns in labels:
            if not db.execute("SELECT 1 FROM episodes WHERE episode_id = ?", [episode_id]).fetchone():
                cause = f"there is no episode {episode_id!r} in this workspace. If it was forgotten, delete the row."
                raise bad_file(path, f"line {line}", cause)
            query, given = (
                "SELECT source, note, turns FROM labels WHERE episode_id = ? AND labeller = ?",
                (source, note, json.dumps(turns)),
            )
            stored = db.execute(query, [episode_id, who]).fetchone()
            changes["new" if stored is None else "unchanged" if tuple(stored) == given else "corrected"] += 1
            db.execute("INSERT OR REPLACE INTO labels VALUES (?, ?, ?, ?, ?, ?)", [episode_id, who, *given, now()])
    return changes


def _rows_to_label(workspace: Workspace, episode_ids: list[str]) -> Iterator[Record]:
    with open_store(workspace) as db:
        rulings = RulingLookup(workspace, workspace.study(), workspace.packs(), db)
        for episode_id in episode_ids:
            episode = from_row(
                db.execute("SELECT * FROM episodes WHERE episode_id = ?", [episode_id]).fetchone()
            ).episode
            grader, turns = rulings.grader(episode), turns_of(episode)
            assert grader is not None
            lines = [f"{number}. {turn.speaker}: {turn.text}" for number, turn in enumerate(turns, 1)]
            transcript = "\n".join([*lines, ending_of(episode)])
            if len(transcript) > CELL * CELLS:
                transcript = transcript[: CELL * CELLS - 100] + "\n[Cut off here. `simgap show` has the rest.]"
            asserted = [f"Must hold: {assertion}" for assertion in grader.task_of(episode).assertions]
            yield {
                "episode_id": episode_id,
                "instruction": grader.task_of(episode).instruction,
                "differences": "\n".join(
                    [*map(shown, differences_of(explain(grader, episode).evidence, turns)), *asserted]
                ),
                "transcript": transcript,
            }
