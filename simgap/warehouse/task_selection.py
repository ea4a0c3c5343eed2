"""Pick the tasks for a study with people, from the simulated episodes that the warehouse holds."""

from typing import NamedTuple

import msgspec
import numpy as np

from simgap._util.files.atomic import replacing
from simgap.errors import InputError
from simgap.stats.calibration import LEVELS, level_of
from simgap.stats.power import Design, balanced_tasks
from simgap.study.task_selection import TaskSelection
from simgap.study.workspace import Workspace
from simgap.warehouse.connection import connect, records


class Picked(NamedTuple):
    selection: TaskSelection
    design: Design
    simulators: list[str]
    # Planned tasks that an agent passes by doing nothing.
    trivial: list[str]
    is_synthetic: bool
    # In the benchmark, simulated or not.
    all_tasks: int


def pick_tasks(
    workspace: Workspace,
    benchmark: str | None,
    agent: str | None,
    simulator: str | None,
    per_level: int,
    seed: int,
    spread: bool = False,
) -> Picked:
    with connect(workspace.warehouse) as db:
        query = """
            SELECT d.*, passes_idle FROM marts.difficulty d LEFT JOIN core.tasks USING (benchmark, task_id)
            ORDER BY length(task_id), task_id
        """
        rows = records(db, query)
        sizes = dict(db.execute("SELECT benchmark, count(*) FROM core.tasks GROUP BY ALL").fetchall())
    if not rows:
        raise InputError("difficulty comes from simulated episodes, and there are none. `simgap run` or ingest some.")
    study = workspace.study
    for name, given, studied in (("benchmark", benchmark, study.benchmark), ("agent", agent, study.to_run().agents)):
        present = sorted({row[name] for row in rows})
        likely = [given] if given else [one for one in present if one in studied] or present
        if len(likely) > 1 or likely[0] not in present:
            raise InputError(f"give --{name}, one of those with simulated episodes: {', '.join(present)}")
        rows = [row for row in rows if row[name] == likely[0]]
    present = sorted({row["simulator"] for row in rows})
    if simulator := simulator or study.analysis.reference_simulator:
        if simulator not in present:
            raise InputError(f"{simulator} has no episodes here. Give --simulator, one of: {', '.join(present)}")
        rows = [row for row in rows if row["simulator"] == simulator]

    ids = list(dict.fromkeys(row["task_id"] for row in rows))
    position = {task_id: at for at, task_id in enumerate(ids)}
    task = [position[row["task_id"]] for row in rows]
    successes, trials = (
        np.bincount(task, [row[name] for row in rows]).astype(int) for name in ("successes", "episodes")
    )
    levels = level_of(successes, trials)
    chosen = np.arange(len(ids)) if spread else balanced_tasks(levels, per_level, seed)
    by_id = dict(zip(ids, (levels / (LEVELS - 1)).tolist(), strict=True))
    selection = TaskSelection(
        rows[0]["benchmark"], rows[0]["agent"], [ids[at] for at in chosen], by_id, "spread" if spread else "levels"
    )
    idle = {row["task_id"] for row in rows if row["passes_idle"]}
    return Picked(
        selection,
        Design(successes, trials, chosen, spread=spread),
        [simulator] if simulator else present,
        [task_id for task_id in selection.tasks if task_id in idle],
        any(row["is_synthetic"] for row in rows),
        max(len(ids), sizes.get(selection.benchmark, 0)),
    )


def save_selection(workspace: Workspace, selection: TaskSelection) -> None:
    with replacing(workspace.plan_file) as new:
        new.write_bytes(msgspec.json.format(msgspec.json.encode(selection), indent=1) + b"\n")
