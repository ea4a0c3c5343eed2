"""Lay out the demo's workspace."""

from pathlib import Path

import polars as pl

from simgap.demo import AGENT, BENCHMARK, SCRIPTED
from simgap.demo.files import study_text, write_inputs, write_pack
from simgap.demo.labels import LABELLER, label
from simgap.grading.verdict import Grader
from simgap.judge.labels import store_labels
from simgap.judge.questions import Docket
from simgap.store.connection import open_store
from simgap.store.rows import from_row
from simgap.study.settings import JudgeSettings
from simgap.workspace import Workspace
from tasks.stage import stage


@stage
def write_demo(workspace: Workspace) -> tuple[Path, Path]:
    """Returns the chat logs and participant table to ingest. A study that was edited is kept."""
    pack = write_pack(workspace.benchmarks / BENCHMARK)
    if not workspace.study_file.exists():
        workspace.study_file.write_text(study_text(), encoding="utf-8")
    return write_inputs(workspace.root / "inputs", pack)


@stage
def label_demo(workspace: Workspace) -> None:
    """Label some of the made-up people's failures, through the same table that a real labeller would fill in."""
    grader, cases = Grader(workspace.packs()[BENCHMARK]), []
    with open_store(workspace) as db:
        query = "SELECT * FROM episodes WHERE agent = ? AND user_kind = 'human' ORDER BY episode_id LIMIT 90"
        for episode, _, _, conversation in map(from_row, db.execute(query, [AGENT])):
            if (verdict := grader.grade(episode)) and not verdict.success:
                question = Docket(JudgeSettings(model=SCRIPTED), grader).source(episode, conversation)
                cases.append(question.case() | {"episode_id": episode.episode_id})
    path = workspace.root / "inputs" / "synthetic-labels.csv"
    pl.DataFrame(label(cases)).write_csv(path)
    store_labels(workspace, path, LABELLER)
