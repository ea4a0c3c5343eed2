"""The demo as files, exactly as a user would bring them."""

import csv
import json
import random
from importlib.resources import files
from pathlib import Path

import msgspec

from simgap.demo import BENCHMARK
from simgap.demo.population import chat_logs, participants, recorded_runs
from simgap.demo.shop import POLICY, shop
from simgap.environment.pack import Pack


def study_text() -> str:
    return files("simgap.demo").joinpath("study.toml").read_text(encoding="utf-8")


def write_pack(folder: Path) -> Pack:
    folder.mkdir(parents=True, exist_ok=True)
    manifest = {"name": BENCHMARK, "domain": "retail", "rules": "tau1", "synthetic": True}
    tasks = msgspec.to_builtins([errand.task for errand in shop().errands])
    for name, value in (("db.json", shop().db), ("tasks.json", tasks), ("pack.json", manifest)):
        (folder / name).write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")
    (folder / "policy.md").write_text(POLICY, encoding="utf-8")
    return Pack.open(folder)


def write_inputs(folder: Path, pack: Pack, seed: int = 0) -> tuple[Path, Path]:
    """The chat logs, of people and of recorded runs, and the participant table."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = random.Random(seed)
    people = participants(rng)
    # One file: scripts repeat themselves, and the same words in two files would look like a labelling mistake.
    logs, table = folder / "synthetic-episodes.jsonl", folder / "synthetic-participants.csv"
    logs.write_bytes(msgspec.json.Encoder().encode_lines([*chat_logs(rng, pack, people), *recorded_runs(rng, pack)]))
    with table.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(people[0]))
        writer.writeheader()
        writer.writerows(people)
    return logs, table
