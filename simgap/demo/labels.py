"""Made-up labels for the demo's failures, so that the agreement marts have something to show."""

import random
from collections.abc import Iterable, Iterator

from simgap.demo import judge
from simgap.jsontext import Record, objects_in

LABELLER = "synthetic"
# Planted: how often the made-up labeller blames the customer for letting the agent's slip through.
STRICTNESS = 0.2


def label(cases: Iterable[Record]) -> Iterator[Record]:
    rng = random.Random(0)
    for case in cases:
        source = objects_in(judge.rule(case))[0]["verdict"]
        source = "both" if source == "agent" and rng.random() < STRICTNESS else source
        yield {"episode_id": case["episode_id"], "source": source, "note": "A made-up label.", "labeller": LABELLER}
