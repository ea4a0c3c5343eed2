"""However a workspace came to hold what it does, it publishes what a new one would."""

import os
import random
import shutil
from dataclasses import dataclass, field

import pytest

from simgap.simulation.simulate import simulate_batch
from simgap.study.workspace import Workspace
from simgap.warehouse.connection import PUBLISHED, connect
from simgap.warehouse.withdraw import forget, retract
from tests.support import PRICES, ingest, log, query, quick_build, said, write_logs, write_study

FILES, BATCHES, PEOPLE = ("results", "study", "chats"), ("2026-01-01", "2026-01-02"), range(8)
FLAGS = {"results": {"simulator": "recorded"}, "study": {}, "chats": {"benchmark": "shop"}}
# Times, and the rows that only say what was retracted.
_TIMELESS = "COLUMNS(lambda name: name NOT IN ('stored_at', 'started_at', 'seconds', 'mean_latency'))"


def published(workspace):
    with connect(workspace.warehouse) as db:
        names = [name for name, _ in db.execute(PUBLISHED).fetchall() if name != "core.build"]
        rows = {name: map(repr, db.execute(f"SELECT {_TIMELESS} FROM {name}").fetchall()) for name in names}
    return {name: sorted(row for row in found if not row.startswith("('retracted'")) for name, found in rows.items()}


@dataclass
class Team:
    """Does things to a workspace, and keeps its own account of what should count."""

    workspace: Workspace
    rng: random.Random
    files: dict = field(default_factory=dict)
    batches: list = field(default_factory=list)
    retracted: set = field(default_factory=set)
    forgotten: set = field(default_factory=set)
    made: int = 0

    def record(self, name, like=None):
        self.made += 1
        task, person = self.rng.randrange(6), self.rng.choice(PEOPLE)
        if name == "chats":
            return {"id": f"c{self.made}", "participant_id": person, "messages": said(f"Chat {self.made}", "Yes?")}
        fields = {"trial": self.made} | ({"participant_id": person} if name == "study" else {})
        one = log(like["task_id"] if like else task, self.rng.random() < 0.5, **fields)
        one["messages"][0]["content"] += f" This is {self.made}."
        return like | {"messages": one["messages"]} if like else one

    def ingest(self):
        name = self.rng.choice(FILES)
        self.files.setdefault(name, [self.record(name) for _ in range(8)])
        self.save(self.workspace, name)

    def save(self, workspace, name):
        ingest(workspace, write_logs(workspace.root / name, self.files[name]), agent="bot", **FLAGS[name])
        self.retracted.discard(name)

    def edit(self):
        if not self.files:
            return
        records = self.files[name := self.rng.choice(sorted(self.files))]
        at, how = self.rng.randrange(len(records)), self.rng.choice(["change", "change", "add", "remove"])
        if how == "add" or len(records) < 6:
            records.insert(at, self.record(name))
        elif how == "remove":
            # A chat at either end may only have aged out of an export, and stays.
            del records[min(max(at, 1), len(records) - 2) if name == "chats" else at]
        elif name == "chats":
            records[at] = records[at] | {"messages": records[at]["messages"] + said("And?", "That is all.")}
        else:
            records[at] = self.record(name, records[at])
        self.save(self.workspace, name)

    def run(self):
        if (batch := self.rng.choice(BATCHES)) not in self.retracted:
            simulate_batch(self.workspace, batch)
            self.batches.append(batch)

    def retract(self):
        if names := [*self.files, *self.batches]:
            undo = (name := self.rng.choice(names)) in self.retracted
            retract(self.workspace, *((None, name) if name in BATCHES else (self.workspace.root / name, None)), undo)
            self.retracted ^= {name}

    def forget(self):
        self.forgotten.add(person := self.rng.choice(PEOPLE[:3]))
        forget(self.workspace, str(person))

    def build(self):
        quick_build(self.workspace)

    def from_nothing(self, new):
        shutil.copytree(self.workspace.benchmarks, new.benchmarks)
        shutil.copy(self.workspace.study_file, new.study_file)
        for name in sorted(self.files.keys() - self.retracted):
            self.files[name] = [one for one in self.files[name] if one.get("participant_id") not in self.forgotten]
            self.save(new, name)
        for batch in dict.fromkeys(self.batches):
            simulate_batch(new, batch)
            # Its cost stays on record.
            if batch in self.retracted:
                retract(new, None, batch, False)
        quick_build(new, gate=True)
        return new


@pytest.mark.parametrize("seed", range(int(os.getenv("SIMGAP_SEQUENCES", "5"))))
def test_after_any_sequence_of_steps_the_warehouse_is_that_of_a_new_workspace(workspace, provider, tmp_path, seed):
    write_study(workspace, provider, "tasks = [0, 1]\ntrials = 1", PRICES, PRICES)
    team = Team(workspace, rng := random.Random(seed))
    steps = [team.ingest, team.edit, team.run, team.retract, team.forget, team.build]
    for step in [team.ingest, team.ingest, *rng.choices(steps, [3, 8, 2, 3, 1, 2], k=24)]:
        step()
    quick_build(workspace, gate=True)
    assert published(workspace) == published(team.from_nothing(Workspace(tmp_path / "new")))


ODD = {
    "persona": [{"mood": "calm"}, {"age": 3}, {"": ""}, {"all": "all"}],
    "survey": [{"task_success": "Yes"}, {"task_success": {"answer": [1]}}, {"": None}],
    "reward": [0, 1, -3, 1e300],
    "status": ["finished", "unfinished", "error", "abandoned"],
    "reason": ["user_stop", "agent_stop", "interrupted", "domain_error", "agent_provider_error", "_"],
    "batch": ["2026-01-01", "erased", "scratch", "a, b"],
    "cohort": [1, "all"],
    "trial": [0, 7, 2**31],
    "goal": ["A lamp", " "],
    "partial": [True],
    "synthetic": [True],
    "trust_reward": [True],
    "recorded_parts": [{"NL_ASSERTION": True}, {"DB": False}],
    "assertions_ruled": [0, -1],
    "reward_fault": ["odd", "a: b"],
    "recorded_settings": [{"agent": {"temperature": 1}}, {"user": {}}],
    "benchmark": ["demo-retail", "other"],
    "agent": ["all", "bot"],
    "task_id": [0, 1, "chat-0", None],
    "messages": [[], said(""), said("###STOP###"), said("?", ("no_such_tool", "{")), said("Hi", "Yes?")[::-1]],
    "task": [
        {"id": "0", "instruction": "", "actions": []},
        {"id": "9", "instruction": "?", "actions": [{"name": "x"}]},
    ],
}
WHO = [{"participant_id": "p"}, {"participant_id": 7}, {"user_kind": "human"}, {"simulator": "s"}, {"simulator": "all"}]


@pytest.mark.parametrize("seed", range(int(os.getenv("SIMGAP_SEQUENCES", "3"))))
def test_no_record_that_can_be_stored_stops_a_build(workspace, seed):
    rng, names = random.Random(seed), sorted(ODD)
    logs = [
        log(rng.randrange(3), rng.random() < 0.5, benchmark="demo-retail", agent="bot", **rng.choice(WHO))
        | {name: rng.choice(ODD[name]) for name in rng.sample(names, rng.randrange(5))}
        for _ in range(rng.choice([6, 30, 200]))
    ]
    logs.append(log(0, benchmark="demo-retail", agent="bot", participant_id="q", persona={"mood": "calm"}))
    ingest(workspace, write_logs(workspace.root / "odd.jsonl", logs))
    quick_build(workspace, gate=True, report=True)
    assert query(workspace, "FROM core.episodes WHERE participant_id = 'q'")[0]["success"]
