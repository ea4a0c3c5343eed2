"""Choose a tuned simulator's settings. It is given `without_test` evidence, so it cannot read the test people."""

import math
from collections.abc import Callable

import polars as pl

from simgap._util.jsontext import Record, digest
from simgap.errors import InputError
from simgap.simulation.points import Chats
from simgap.stats.likeness import Sample, distance, measures
from simgap.study.settings import ExampleSettings
from simgap.tuning.evidence import VALIDATED_ON, TuningData
from simgap.tuning.mix import best_mix
from simgap.tuning.personas import populations
from simgap.tuning.prompt_search import Cells, search_prompts

# The numbers of examples that are tried.
EXAMPLES = (3, 8)
# Plays the baseline with some settings changed.
Episodes = Callable[[Record, Cells], pl.DataFrame]


def best_input(seen: TuningData, inputs: list[str]) -> str:
    if len(inputs) == 1:
        return inputs[0]
    people = seen.sample(seen.people)
    return min(inputs, key=lambda name: distance(measures(people, seen.sample(seen.simulated(name)))))


def choose_mix(seen: TuningData, inputs: list[str]) -> Record:
    members = {name: seen.sample(seen.simulated(name)) for name in inputs}
    # After an export, no simulator is asked for the training people's turns.
    train = "train" if "train" in seen.people["split"] else "validation"
    return {"mix": best_mix(members, _people(seen, train), _people(seen, "validation"))}


def choose_personas(seen: TuningData, play: Episodes) -> Record:
    if not (found := populations(seen.training_conversations())):
        raise InputError("too few of the training people wrote anything to make personas from.")
    return _best(seen, play, [{"personas": personas} for personas in found])


def choose_examples(seen: TuningData, play: Episodes, chats: Chats) -> Record:
    found = (ExampleSettings(count=count, benchmark=chats.benchmark, stored_by=chats.stored_by) for count in EXAMPLES)
    return {"examples": _best(seen, play, [{"examples": one} for one in found])["examples"].model_dump()}


def choose_prompt(
    seen: TuningData, baseline: str, prompt: str, play: Episodes, propose: Callable[[str], str], episodes: int
) -> Record:
    def changes(paragraph: str) -> Record:
        return {"prompt": f"{prompt.rstrip()}\n\n{paragraph}\n"}

    def played(paragraph: str, cells: Cells) -> tuple[Sample, list[int]]:
        found = play(changes(paragraph), cells)
        rows = {cell: at for at, cell in enumerate(found.select("task_id", "trial").rows())}
        places = [at for at, cell in enumerate(cells) if cell in rows]
        return seen.sample(found[[rows[cells[at]] for at in places]]), places

    theirs = seen.people.filter(split="train")["task_id"]
    before = seen.sample(seen.simulated(baseline).filter(pl.col("task_id").is_in(theirs.implode())))
    # Where both splits did the same tasks, other trials keep what is validated apart from what is trained on.
    train = [(task_id, trial + VALIDATED_ON) for task_id, trial in cells_of(seen, "train", 4 * VALIDATED_ON)]
    paragraphs = search_prompts(_people(seen, "train"), before, played, propose, train, cells_of(seen), episodes)
    return _best(seen, play, list(map(changes, paragraphs)))


def cells_of(seen: TuningData, split: str = "validation", count: int = VALIDATED_ON) -> Cells:
    tasks = sorted(set(seen.people.filter(split=split)["task_id"]), key=digest)
    return [(task_id, trial) for trial in range(math.ceil(count / len(tasks))) for task_id in tasks][:count]


def _people(seen: TuningData, split: str) -> Sample:
    return seen.sample(seen.people.filter(split=split))


def _best(seen: TuningData, play: Episodes, candidates: list[Record]) -> Record:
    if len(candidates) == 1:
        return candidates[0]
    cells = cells_of(seen, count=seen.validated_on)
    people = seen.people.filter(pl.col("task_id").is_in([task_id for task_id, _ in cells]), split="validation")

    def validated(changes: Record) -> float:
        found = measures(seen.sample(people), seen.sample(play(changes, cells)))
        # One that says nothing cannot be measured, which must not pass for being close.
        return distance(found) if "auc" in found else math.inf

    return min(candidates, key=validated)
