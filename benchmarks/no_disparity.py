"""The demo with nothing planted, 200 times: how many studies report any disparity? The target is 10% at most."""

import os
import random
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["POLARS_MAX_THREADS"] = "1"

from frames import outcomes, sources_of

from simgap.demo.files import write_pack
from simgap.demo.population import chat_logs, participants
from simgap.environment.verdict import Grader
from simgap.episode.origins import SourceFile
from simgap.episode.participants import age_band
from simgap.ingest.formats import chat_logs as reader
from simgap.warehouse.marts.registry import computed

SEEDS = 200


def reports(seed):
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory() as folder:
        grader, people = Grader(write_pack(Path(folder))), participants(rng)
        # Everyone behaves as Cirrus speakers do, whatever the table says.
        logs = list(chat_logs(rng, grader.pack, [row | {"dialect": "Cirrus"} for row in people]))
        success = [grader.grade(reader.read(log, SourceFile(Path(), "")).episode).success for log in logs]
    number = {row["participant_id"]: f"p{at}" for at, row in enumerate(people)}
    columns = {
        "agent": [log["agent"] for log in logs],
        "participant_id": [number[log["participant_id"]] for log in logs],
    }
    answers = {name: [row[name] for row in people] for name in ("dialect", "country")}
    answers["age"] = [age_band(str(row["age"])) for row in people]
    sources = sources_of([outcomes(success, [log["task_id"] for log in logs], **columns)], answers)
    return [
        any((row["p_value_study"] or 1) < 0.05 for row in mart.to_dicts())
        for mart in computed(["disparities", "disparity_tests"], sources).values()
    ]


if __name__ == "__main__":
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        found = list(pool.map(reports, range(SEEDS)))
    within, gee = (sum(column) / SEEDS for column in zip(*found, strict=True))
    either = sum(map(any, found)) / SEEDS
    print(f"Of {SEEDS} studies: {within:.1%} by marts.disparities, {gee:.1%} by the GEE, {either:.1%} by either")
