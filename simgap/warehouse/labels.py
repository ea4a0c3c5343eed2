"""People's labels of who caused a failure: exporting a blind sample, and storing a filled-in table or one label."""

import csv
import random
from collections import Counter
from functools import cache
from pathlib import Path
from typing import IO

from simgap._util.jsontext import as_json_text
from simgap._util.plain_text import as_text
from simgap.environment.packs import pack_named, packs_in
from simgap.environment.verdict import Grader
from simgap.episode import Episode
from simgap.episode.participants import answer_key
from simgap.errors import InputError, bad_file
from simgap.ingest.formats.label_tables import COLUMNS, PREFIX, read_labels
from simgap.scoring.attribution.source import SOURCES
from simgap.scoring.judge.blind import differences_of, ending_of, turns_of
from simgap.scoring.replayed import Replayed
from simgap.store.connection import Store, open_store, transaction
from simgap.store.episodes import has_episode
from simgap.store.labels import Label, delete_label, impatient_transaction, save_label, stored_labels
from simgap.store.rows import load_episode
from simgap.study.workspace import Workspace
from simgap.warehouse.connection import connect, records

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
        failures = records(db, _FAILURES, [workspace.study.analysis.reference_simulator])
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
            cell = cells.setdefault((row["benchmark"], row["agent"], row["level"]), {})
            cell.setdefault(condition, []).append(row["episode_id"])
    conditions = {condition for cell in cells.values() for condition in cell}
    complete = [cell for cell in cells.values() if cell.keys() == conditions]
    sets = [matched for cell in complete for matched in zip(*cell.values(), strict=False)]
    if not sets:
        raise InputError("no level has a failure in every condition. Name fewer with --simulator, or give --agent.")
    chosen = [episode_id for matched in rng.sample(sets, min(size, len(sets))) for episode_id in matched]
    return rng.sample(chosen, len(chosen))


def write_sample(workspace: Workspace, episode_ids: list[str], file: IO[str]) -> None:
    """Nothing in it says who the user was, or what the rules or the judge think."""
    writer = csv.writer(file)
    more = [f"transcript_{number}" for number in range(2, CELLS + 1)]
    writer.writerow([*COLUMNS, "instruction", "differences", "transcript", *more])
    grader_of = cache(lambda name: Grader(pack_named(name, packs_in(workspace))))
    with open_store(workspace) as db:
        for episode, *_ in filter(None, (load_episode(db, episode_id) for episode_id in episode_ids)):
            to_fill_in = [""] * (len(COLUMNS) - 1)
            cells = [PREFIX + episode.episode_id, *to_fill_in, *_to_read(grader_of(episode.benchmark), episode)]
            writer.writerow(map(as_text, cells))


def store_labels(workspace: Workspace, path: Path, labeller: str) -> Counter[str]:
    """All of the file, or none of it. A labeller's new label of an episode replaces their old one."""
    labels, changes = read_labels(path, labeller, SOURCES[:-1]), Counter[str]()
    with open_store(workspace) as db, transaction(db):
        for line, episode_id, who, source, note, turns in labels:
            if not has_episode(db, episode_id=episode_id):
                cause = f"there is no episode {episode_id!r} in this workspace. If it was forgotten, delete the row."
                raise bad_file(path, f"line {line}", cause)
            label = Label(episode_id, who, source, note, list(turns))
            old = next((one for one in stored_labels(db, [episode_id]) if one.labeller == who), None)
            changes["new" if old is None else "unchanged" if old == label else "corrected"] += 1
            save_label(db, label)
    return changes


def labels_by(workspace: Workspace, labeller: str, episode_id: str | None = None) -> dict[str, dict[str, str]]:
    """The source and note that this labeller has stored for this episode or for each, built or not."""
    with open_store(workspace) as db:
        return {one.episode_id: {"source": one.source, "note": one.note} for one in _theirs(db, labeller, episode_id)}


def store_label(workspace: Workspace, episode_id: str, labeller: str, source: str | None, note: str | None) -> None:
    """One label, given while someone waits. What is None stays as it was, and what is empty is taken back."""
    if source and source not in SOURCES[:-1]:
        raise InputError(f"the source {source!r} is not one of {', '.join(SOURCES[:-1])}")
    with open_store(workspace) as db, impatient_transaction(db):
        if not has_episode(db, episode_id=episode_id):
            raise InputError(f"there is no episode {episode_id!r} in this workspace's store. Run `simgap build`.")
        old = next(iter(_theirs(db, labeller, episode_id)), Label(episode_id, labeller, "", "", []))
        new = old._replace(source=old.source if source is None else source, note=old.note if note is None else note)
        if new.source or new.note:
            # The turns that an imported label names show its source, and no other.
            save_label(db, new._replace(turns=old.turns if old.source == new.source else []))
        else:
            delete_label(db, episode_id, old.labeller)


def _theirs(db: Store, labeller: str, episode_id: str | None) -> list[Label]:
    """Two spellings of one name would be two votes."""
    labels = stored_labels(db, None if episode_id is None else [episode_id], notes_too=True)
    return [one for one in labels if answer_key(one.labeller) == answer_key(labeller)]


def _to_read(grader: Grader, episode: Episode) -> list[str]:
    """The cells that a labeller reads: the instruction, the differences, and the transcript in parts."""
    task, turns = grader.task_of(episode), turns_of(episode)
    lines = [f"{number}. {turn.speaker}: {turn.text}" for number, turn in enumerate(turns, 1)]
    transcript = "\n".join([*lines, ending_of(episode)])
    if len(transcript) > CELL * CELLS:
        transcript = transcript[: CELL * CELLS - 100] + "\n[Cut off here. `simgap show` has the rest.]"
    differences = [as_json_text(one) for one in differences_of(Replayed(grader, episode).explanation.evidence, turns)]
    differences += [f"Must hold: {assertion}" for assertion in task.assertions]
    return [task.instruction, "\n".join(differences), *(transcript[at * CELL : (at + 1) * CELL] for at in range(CELLS))]
