"""The rules for a simulator's faults, forks and `retry_faults`, against outside truths, for docs/failures.md.

The labels in fault_labels.csv are model-labelled: 60 flagged turns and 30 others, drawn at random and shuffled.
"""

import csv
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from attribution import SHARED, real_episodes

from simgap.demo.files import write_pack
from simgap.environment.pack import Pack
from simgap.environment.packs import packs_in
from simgap.environment.verdict import Grader
from simgap.episode.faults import faults_of
from simgap.episode.origins import SourceFile
from simgap.ingest.formats.episodes import format_of, read_episodes
from simgap.scoring.replayed import Replayed
from simgap.simulation.simulate import simulate_batch
from simgap.study.workspace import Workspace

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.playing_on import differing_forks
from tests.support import stored

LEAST_PRECISION, MOST_POINTS, MOST_MORE_CALLS = 0.9, 2, 0.15
# Each draw of its first two turns is faulty with this chance, so that a fifth of the episodes have a fault.
SIDES = """
import random
from simgap.demo.shop import shop

draws, CHANCE = random.Random(0), 1 - 0.8**0.5

def clean(messages, tools, context):
    return ["Please do what I came for.", "Yes.", "###STOP###"][min(2, sum(m["role"] == "user" for m in messages))]

def faulty(messages, tools, context):
    said = clean(messages, tools, context)
    if said == "###STOP###" or draws.random() > CHANCE:
        return said
    return draws.choice(["Yes. ###STOP###" if said == "Yes." else "I am x@example.com.", "How can I help you?"])

def agent(messages, tools, context):
    heard = [m["content"] for m in messages if m["role"] == "user"]
    task, made = shop().errands[int(context.task_id)].task, sum(m["role"] == "tool" for m in messages)
    if len(heard) == 1:
        return "Shall I go ahead?"
    if heard != ["Please do what I came for.", "Yes."] or random.Random(context.seed).random() < 0.2:
        return "I cannot help."
    if made < len(task.actions):
        action = task.actions[made]
        return {"tool_calls": [{"id": "c", "function": {"name": action.name, "arguments": action.arguments}}]}
    return " ".join(["Done.", *task.outputs])
"""
STUDY = """
benchmark = "demo-retail"
trials = 40
agents.bot.callable = "sides.py:agent"
simulators.clean.callable = "sides.py:clean"
simulators.faulty.callable = "sides.py:faulty"
simulators.guarded = { callable = "sides.py:faulty", retry_faults = 2 }
"""


def precision():
    faults = {key: Replayed(grader, episode).faults for key, grader, episode in real_episodes()}
    kinds = Counter(kind for found in faults.values() for kind in {one.fault for one in found})
    print(f"{sum(map(bool, faults.values()))} of {len(faults):,} recorded episodes have a fault: {dict(kinds)}")
    right = Counter()
    with Path(__file__).with_name("fault_labels.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            found = faults[row["file"], row["task_id"], row["trial"]]
            flagged = {one.fault for one in found if one.position == int(row["position"])}
            right[bool(flagged), flagged <= set(row["faults"].split("+")) if flagged else not row["faults"]] += 1
    flags = right[True, True] + right[True, False]
    print(f"{right[True, True]} of {flags} flagged turns have that fault, and {right[False, False]} others have one")
    return right[True, True] / flags >= LEAST_PRECISION


def on_people():
    for path in sorted((SHARED / "people").glob("*.gz")):
        chats = [found.episode for _, found in read_episodes(SourceFile(path, ""), format_of(path))]
        found = [{one.fault for one in faults_of(chat, None)} for chat in chats]
        kinds = dict(Counter(kind for own in found for kind in own))
        print(f"{path.name}: {sum(map(bool, found))} of {len(chats):,} people's chats are flagged: {kinds}")
    return True


def forks():
    found = [
        differing_forks(Pack.open(SHARED / "benchmarks" / path.name.removesuffix(".json.gz")), path)
        for path in sorted((SHARED / "conformance").glob("*.gz"))
    ]
    wrong = [one for _, differing in found for one in differing]
    print(
        f"{len(wrong)} of {sum(count for count, _ in found):,} forks of the conformance cases differ. {wrong[:5] or ''}"
    )
    return not wrong


def retries():
    with TemporaryDirectory() as folder:
        write_pack((workspace := Workspace(Path(folder))).benchmarks / "demo-retail")
        Path(folder, "sides.py").write_text(SIDES)
        workspace.study_file.write_text(STUDY)
        simulate_batch(workspace, "main")
        grader, episodes, found = Grader(packs_in(workspace)["demo-retail"]), stored(workspace), {}
        passes = {one.episode_id: grader.grade(one).success for one in episodes}
    for name in ("clean", "faulty", "guarded"):
        own = [one for one in episodes if one.simulator == name]
        success = sum(passes[one.episode_id] for one in own) / len(own)
        calls = sum(player.usage.calls for one in own for player in one.players.values()) / len(own)
        flagged = sum(bool(faults_of(one, one.task)) for one in own) / len(own)
        print(f"{name}: {success:.1%} of {len(own)} pass, {flagged:.1%} have a fault, {calls:.2f} calls each")
        found[name] = success, calls
    is_near = 100 * abs(found["guarded"][0] - found["clean"][0]) <= MOST_POINTS
    return is_near and all(found["guarded"][1] <= (1 + MOST_MORE_CALLS) * found[one][1] for one in ("clean", "faulty"))


if __name__ == "__main__":
    parts = [one for one in (precision, on_people, retries, forks) if one.__name__ in sys.argv[1:] or not sys.argv[1:]]
    misses = [one.__name__ for one in parts if not one()]
    sys.exit(f"Missed: {', '.join(misses)}" if misses else 0)
