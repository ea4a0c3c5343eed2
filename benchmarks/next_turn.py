"""`marts.next_turn` on ../shared/people/star, with simulators whose truth is known. Prints a table of docs/validity.md.

python benchmarks/next_turn.py [STUDIES]
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from simgap.scoring.behaviour.words import load_word_lists
from simgap.simulation.next_turn import TURNS
from simgap.simulation.points import load_chats
from simgap.store.connection import open_store
from simgap.study.workspace import Workspace
from simgap.warehouse.marts.registry import computed
from simgap.warehouse.marts.tuning import TunedOn

CHATS = Path(__file__).resolve().parents[2] / "shared" / "people" / "star.jsonl.gz"
ALPHA, MOST_FALSE_ALARMS, GAP, LEAST_POWER = 0.05, 0.065, 0.1, 0.8


def points_in(workspace):
    with open_store(workspace) as db:
        chats = load_chats(workspace, db, "star")
    rows = [(*one.key, one.chat.participant_id, one.said, one.left, one.is_unanswered) for one in chats.points]
    names = "episode_id", "position", "participant_id", "human_said", "human_leaves", "is_unanswered"
    points = pl.DataFrame(rows, names, orient="row")
    return points.with_columns(person=pl.col("participant_id").rank("dense").cast(pl.Int64))


def study(points, seed, gap=0.0):
    """The simulator gives a turn of any other person. Then it leaves more or less often than they did, by `gap`."""
    rng, person = np.random.default_rng(seed), points["person"].to_numpy()
    asked, other = (rng.choice(points.height, TURNS, replace=False) for _ in range(2))
    while (is_own := person[asked] == person[other]).any():
        other[is_own] = rng.integers(points.height, size=is_own.sum())
    said, leaves = points["human_said"][other], points["human_leaves"].to_numpy()[other]
    rate, luck = points["human_leaves"].mean(), rng.random(TURNS)
    leaves = leaves | (luck < gap / (1 - rate)) if gap >= 0 else leaves & (luck >= -gap / rate)
    turns = points[asked].with_columns(
        **dict.fromkeys(("benchmark", "simulator"), pl.lit("star")),
        **dict.fromkeys(("is_answer", "has_goal", "is_synthetic"), True),
        said=said,
        leaves=leaves,
        fault=pl.lit(None, pl.String),
    )
    chats = turns.select("episode_id", "participant_id", "person", success=None, started_at=None).unique()
    sources = {"next_turns": turns.drop("participant_id", "person"), "current": chats, "tuned_on": TunedOn(set(), [])}
    marts = computed(["next_turn", "next_turn_habits"], sources | {"habit_words": load_word_lists().lists})
    return marts["next_turn"].with_columns(habit_p_value=marts["next_turn_habits"]["p_value"].min())


def main(studies=1000):
    with TemporaryDirectory() as folder:
        Path(folder, "study.toml").touch()
        command = Path(sys.executable).with_name("simgap"), "ingest", CHATS, "--human", "--agent", "wizard"
        flags = "--benchmark", "star", "--field", "participant_id=customer"
        subprocess.run([*command, *flags], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        points = points_in(Workspace(Path(folder)))
    print(f"{points.height:,} points, of which people left at {points['human_leaves'].mean():.1%}.")
    alike = pl.concat(study(points, seed) for seed in range(int(studies)))
    print(f"Other people's turns: AUC {alike['auc'].mean():.3f}, relevance {alike['relevance'].mean():.3f}")
    misses = []
    for name, alarm in {
        "told apart": pl.col("p_value") < ALPHA,
        "a habit named": pl.col("habit_p_value") < ALPHA,
        "relevance above 0.5": pl.col("relevance_ci_low") > 0.5,
        "a gap in leaving": pl.col("leave_p_value") < ALPHA,
    }.items():
        print(f"  {name}: {(share := alike.select(alarm.mean()).item()):.1%}")
        misses += [name] if share > MOST_FALSE_ALARMS else []
    for gap in (-GAP, GAP):
        planted = pl.concat(study(points, seed, gap) for seed in range(int(studies) // 5))
        found = planted.select(((pl.col("leave_p_value") < ALPHA) & (pl.col("leave_gap") * gap > 0)).mean()).item()
        covered = planted.select(pl.lit(gap).is_between("leave_ci_low", "leave_ci_high").mean()).item()
        print(f"A gap in leaving of {gap:+.0%}: found in {found:.1%}, and in its interval in {covered:.1%}")
        misses += [f"gap {gap}"] if found < LEAST_POWER else []
    sys.exit(f"Missed: {', '.join(misses)}" if misses else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
