"""Made-up labels for the demo's failures, so that the agreement marts have something to show."""

import random
from itertools import islice

import polars as pl

from simgap._util.jsontext import objects_in
from simgap.demo import AGENT, BENCHMARK, SCRIPTED, judge
from simgap.environment.packs import packs_in
from simgap.environment.verdict import Grader
from simgap.scoring.judge.questions import QuestionBuilder
from simgap.scoring.replayed import Replayed
from simgap.store.connection import open_store
from simgap.store.episodes import peoples_chats
from simgap.study.settings import JudgeSettings
from simgap.study.workspace import Workspace
from simgap.warehouse.labels import store_labels

LABELLER = "synthetic"
# Planted: how often the made-up labeller blames the customer for letting the agent's slip through.
STRICTNESS = 0.2


def label_failures(workspace: Workspace) -> None:
    """Label some of the made-up people's failures, through the same table that a real labeller would fill in."""
    grader, rng, rows = Grader(packs_in(workspace)[BENCHMARK]), random.Random(0), []
    questions = QuestionBuilder(JudgeSettings(model=SCRIPTED), grader)
    with open_store(workspace) as db:
        for episode, _, _, conversation in islice(peoples_chats(db, agent=AGENT), 90):
            if (replayed := Replayed(grader, episode)).verdict.success is False:
                source = objects_in(judge.rule(questions.source(replayed, conversation).case()))[0]["verdict"]
                source = "both" if source == "agent" and rng.random() < STRICTNESS else source
                rows.append((episode.episode_id, source, "A made-up label.", LABELLER))
    path = workspace.root / "inputs" / "synthetic-labels.csv"
    pl.DataFrame(rows, ["episode_id", "source", "note", "labeller"], orient="row").write_csv(path)
    store_labels(workspace, path, LABELLER)
