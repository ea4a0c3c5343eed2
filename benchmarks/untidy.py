"""Runs every world of benchmarks/worlds.py, or those whose topic or title has the words given, for docs/validity.md."""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["POLARS_MAX_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.studies import average
from benchmarks.worlds import WORLDS


def result(at):
    return average(WORLDS[at].study, WORLDS[at].studies)


def shown(name, value, world):
    figure = f"{value:.1f}" if name in ("episodes", "people", "flags a year") else f"{value:.1%}"
    return f"{name} {figure}{' (wrong)' * (name in world.wrong)}"


if __name__ == "__main__":
    words, missed = " ".join(sys.argv[1:]), []
    chosen = [at for at, world in enumerate(WORLDS) if words in f"{world.topic}: {world.title}"]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for at, found in zip(chosen, pool.map(result, chosen), strict=True):
            name = f"{WORLDS[at].topic}: {WORLDS[at].title}"
            print(f"{name}: {', '.join(shown(*figure, WORLDS[at]) for figure in found.items())}", flush=True)
            missed += [f"{name}: {figure}" for figure in WORLDS[at].missed(found)]
    sys.exit("Off target:\n" + "\n".join(missed) if missed else 0)
