"""Studies with people whose truth is known, put through the marts that give verdicts. Shared with the tests."""

import gzip
import json
import random
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit, logit

from benchmarks.frames import outcomes, sources_of
from benchmarks.mess import Mess, arriving, as_frame, moved
from benchmarks.studies import play, task_rates, with_people
from simgap.collect.assignment import assign
from simgap.report.findings.decision import decide
from simgap.stats.calibration import LEVELS, level_of
from simgap.stats.gee import Unfit, fit_gee
from simgap.stats.intervals import ALPHA
from simgap.stats.power import Design, balanced_tasks
from simgap.study.task_selection import TaskSelection
from simgap.warehouse.marts.disparities import group_gap, share_enough
from simgap.warehouse.marts.panel import People
from simgap.warehouse.marts.registry import computed
from simgap.warehouse.marts.verdicts import CAN, CANNOT

TASKS, MARGIN, SPREAD, TIDY = 115, 0.05, 1.0, Mess()
HALIE = Path(__file__).resolve().parents[2] / "shared" / "people" / "halie.jsonl.gz"


def recruited(rng, rates, tasks, people, each, spread=SPREAD):
    """Each person does `each` of `tasks`, drawn at random."""
    task = tasks[rng.random((people, len(tasks))).argsort(axis=1)[:, :each].ravel()]
    person = np.repeat(np.arange(people), each)
    return People(play(rng, rates, task, person, spread, 0.0), task, person, np.ones(len(task), bool))


def shifted(rates, gap, spread=SPREAD):
    """A simulator's task rates, whose mean is exactly `gap` from people's."""
    return moved(np.random.default_rng(0), with_people(rates, spread), gap)


def of_people(people, days=None, **columns):
    ids = [f"p{one}" for one in people.person]
    return outcomes(people.success, people.task, participant_id=ids, stored_at=arriving(people.person, days), **columns)


def judged(frames, **settings):
    """The first simulator's row of `marts.calibration`, and what it and its levels claim."""
    marts = computed(["calibration", "calibration_levels"], sources_of(frames, **settings))
    row, *_ = rows = marts["calibration"].to_dicts()
    return row, {
        "accepted": CAN in (row["benchmark_verdict"], row["verdict"]),
        "rejected": CANNOT in (row["benchmark_verdict"], row["verdict"]),
        "a level is off": marts["calibration_levels"]["direction"].count() > 0,
        "says use": decide(rows, [], ()).claim.startswith("Use "),
    }


def benchmark(rng, mess=TIDY, people=300, trials=20, gap=0.0, covered=None, each=4, spread=SPREAD, wobble=0.0):
    """With `wobble`, the simulator is off on each task by so many logits. `covered` tasks are drawn for people."""
    rates = mess.rates(rng)
    truth = with_people(rates, spread)
    simulated = moved(rng, truth, gap, wobble)
    theirs = recruited(rng, rates, np.arange(covered or len(rates)), people, each, spread)
    played = as_frame(
        mess.play(rng, simulated, trials if mess.nights == 1 else 5, mess.nights), nightly=mess.nights > 1
    )
    row, found = judged([of_people(theirs), played], analysis={"random_tasks": bool(covered)})
    low, high = row["benchmark_gap_ci_low"], row["benchmark_gap_ci_high"]
    return found | {"ece": row["p_value"] < ALPHA, "covers": low <= simulated.mean() - truth.mean() <= high}


def scrambled(rng, people=300, trials=20):
    """Right overall, and wrong about which tasks are hard."""
    rates = task_rates(rng, TASKS)
    theirs = of_people(recruited(rng, rates, np.arange(TASKS), people, 4))
    return judged([theirs, as_frame(TIDY.play(rng, rng.permutation(shifted(rates, 0)), trials))])[1]


def settled(rng, people, trials):
    """A perfect simulator, studied again at the size that an undecided first study asks for."""
    rates = task_rates(rng, TASKS)

    def study(people, trials):
        theirs = of_people(recruited(rng, rates, np.arange(TASKS), people, 4))
        return judged([theirs, as_frame(TIDY.play(rng, shifted(rates, 0), trials))])

    row, _ = study(people, trials)
    return {} if row["people_needed"] is None else study(people + row["people_needed"], row["trials_needed"])[1]


def missing(rng, gap, abandon=0.0, break_on=0.0, status="abandoned"):
    """People leave this share of their failures. The simulator has only errors on this share of tasks, the hardest."""
    rates = task_rates(rng, TASKS)
    people = recruited(rng, rates, np.arange(TASKS), 300, 4)
    left = (people.success == 0) & (rng.random(people.episodes) < abandon)
    theirs = of_people(people, status=np.where(left, status, "finished"))
    played = TIDY.play(rng, shifted(rates, gap), 20)
    played = played._replace(erred=(rates < np.quantile(rates, break_on))[played.task])
    return judged([theirs.with_columns(success=pl.when(~pl.Series(left)).then("success")), as_frame(played)])[1]


def hand_picked(rng):
    """People did 60 tasks on which the simulator is right. It is 20 points high on the other 55."""
    rates = task_rates(rng, TASKS)
    simulated = np.concatenate([shifted(rates[:60], 0), shifted(rates[60:], 0.2)])
    theirs = of_people(recruited(rng, rates, np.arange(60), 300, 4))
    return judged([theirs, as_frame(TIDY.play(rng, simulated, 20))])[1]


def picked_by_score(rng, how, people=120, gap=0.0):
    """People did the 20 tasks that the simulator scored lowest, 10 of each extreme, or those of a plan by level."""
    rates = task_rates(rng, TASKS)
    played = TIDY.play(rng, shifted(rates, gap), 5)
    trials, plan = played.by_task(TASKS), None
    order = np.argsort(trials.rate + rng.random(TASKS) / 100)
    tasks = order[:20] if how == "lowest" else np.concatenate([order[:10], order[-10:]])
    if how == "levels":
        levels = level_of(trials.successes, trials.episodes)
        tasks = balanced_tasks(levels, 3, rng.integers(2**32))
        by_id = {str(task): level / (LEVELS - 1) for task, level in enumerate(levels)}
        plan = TaskSelection("b", "a", [str(task) for task in tasks], by_id)
    return judged([of_people(recruited(rng, rates, tasks, people, 4)), as_frame(played)], plan=plan)[1]


def earlier_agent(rng, by, known, gap=0.0, people=120, trials=5):
    """Two thirds of the people met an agent that was `by` worse. Its `version` is known, or their `day`, or only their
    `order`."""
    rates = task_rates(rng, TASKS)
    before = expit(logit(rates) + logit(shifted(rates, -by)).mean() - logit(shifted(rates, 0)).mean())
    theirs = recruited(rng, rates, np.arange(TASKS), people, 4)
    is_later = theirs.person >= 2 * people / 3
    success = np.where(is_later, theirs.success, play(rng, before, theirs.task, theirs.person, SPREAD, 0.0))
    versions = {"agent_version": np.where(is_later, "new", "old")} if known == "version" else {}
    theirs = of_people(theirs._replace(success=success), is_later if known == "day" else None, **versions)
    return judged([theirs, as_frame(TIDY.play(rng, shifted(rates, gap), trials), agent_version="new")])[1]


def rivals(rng, gap, people):
    rates = task_rates(rng, TASKS)
    simulators = [as_frame(TIDY.play(rng, shifted(rates, gap), 5), name) for name in "xyz"]
    return judged([of_people(recruited(rng, rates, np.arange(TASKS), people, 4)), *simulators])[1]


def nightly(rng, gap=0.0, nights=30):
    """The same 300 people, judged again as each night adds 5 trials."""
    rates = task_rates(rng, TASKS)
    theirs = of_people(recruited(rng, rates, np.arange(TASKS), 300, 4))
    played = TIDY.play(rng, shifted(rates, gap), 5, nights)
    found = [judged([theirs, as_frame(played.where(played.batch <= n), nightly=True)])[1] for n in range(nights)]
    verdicts = np.array([one["accepted"] - one["rejected"] for one in found])
    return {
        "ever accepted": verdicts.max() > 0,
        "ever rejected": verdicts.min() < 0,
        "taken back": bool(((verdicts[:-1] != 0) & (np.diff(verdicts) != 0)).any()),
    }


def planned(tasks_each):
    """A perfect simulator, in the study that `simgap plan` asks for, with the tasks that `simgap collect` deals."""
    rng = np.random.default_rng(0)
    rates, ids = task_rates(rng, TASKS), [str(task) for task in range(TASKS)]
    first = TIDY.play(rng, shifted(rates, 0), 20).by_task(TASKS)
    design = Design(first.successes, first.episodes, np.arange(TASKS), tasks_each, spread=True)
    size, plan = (
        design.to_accept(MARGIN, 0.8, TASKS, 20).participants,
        TaskSelection("b", "a", ids, dict.fromkeys(ids, 1), "spread"),
    )
    dealt, dealer = [], random.Random(0)
    for _ in range(size):
        dealt.append(({}, assign(plan, tasks_each, {}, dealt, dealer)))

    def study(rng):
        task = rng.permutation(TASKS)[[int(one) for _, tasks in dealt for one in tasks]]
        person = np.repeat(np.arange(size), tasks_each)
        theirs = of_people(People(play(rng, rates, task, person, SPREAD, 0.0), task, person, None), origin="collected")
        return judged([theirs, as_frame(TIDY.play(rng, shifted(rates, 0), 20))], plan=plan)[1] | {"people": size}

    return study


def real_people(path=HALIE):
    """HALIE's people, split at random, with one half called the simulator. The figures are means over its 4 agents."""
    with gzip.open(path, "rt", encoding="utf-8") as file:
        chats = pl.DataFrame(
            [{k: chat[k] for k in ("participant_id", "agent", "task_id", "reward")} for chat in map(json.loads, file)]
        )
    everyone = chats["participant_id"].unique().sort().to_numpy()

    def study(rng, one_agent=False):
        is_called = pl.col("participant_id").is_in(rng.permutation(everyone)[: len(everyone) // 2].tolist())
        frame = chats.select(
            "task_id",
            agent=pl.lit("a") if one_agent else "agent",
            benchmark=pl.lit("b"),
            success=pl.col("reward") == 1,
            participant_id=pl.when(~is_called).then("participant_id"),
            simulator=pl.when(is_called).then(pl.lit("s")),
            trial=pl.int_range(pl.len()),
        )
        rows = computed(["calibration"], sources_of([frame]))["calibration"]
        rejected = (rows["verdict"] == CANNOT) | (rows["benchmark_verdict"] == CANNOT)
        return {"rejected": rejected.mean(), "rejected with any agent": rejected.any()}

    return study


def equal_users(rng, mess=TIDY, people=120):
    """Two agents, each with two simulators and two groups of people. Nothing differs but by `mess`, whose errors fall
    on one simulator with one agent, on the other with the other, and on one group."""
    rates, frames = mess.rates(rng), []
    for agent, broken in ("ax", "by"):
        for name in "xy":
            played = mess.play(rng, shifted(rates, 0), 5, mess.nights, mess.errors if name == broken else (0, 0))
            frames.append(as_frame(played, name, mess.nights > 1, agent=agent))
    theirs = recruited(rng, rates, np.arange(len(rates)), people, 4)
    erred = (rng.random(theirs.episodes) < np.take(mess.errors, theirs.success.astype(int))) & (theirs.person % 2 == 1)
    frames.append(of_people(theirs).with_columns(success=pl.when(~pl.Series(erred)).then("success")))
    names = ["rankings", "agent_pairs", "simulator_pairs", "robustness", "disparities", "disparity_tests"]
    marts = computed(names, sources_of(frames, {"dialect": ["A", "B"] * people}))
    first = {name: mart.filter(agent="a") for name, mart in marts.items() if name != "rankings"}
    return {
        "agents' order": marts["rankings"]["verdict"].is_in(["holds", "changes"]).any(),
        "better agent": first["agent_pairs"].filter(simulator="x")["verdict"].is_in(["better", "worse"]).any(),
        "closer": first["simulator_pairs"]["closer"].count() > 0,
        "spread": (first["robustness"]["spread_p_value"] < ALPHA).any(),
        "disparity": (first["disparities"]["p_value"] < ALPHA).any(),
        "regression": (first["disparity_tests"]["p_value"] < ALPHA).any(),
    }


def groups_apart(rng, lopsided, group_shift=0.0, people=120):
    """Two groups, who draw this share of their tasks from the harder and from the easier half."""
    rates, person = task_rates(rng, TASKS), np.repeat(np.arange(people), 4)
    is_easy, in_group = rates > np.median(rates), person % 2 == 1
    chances = [np.where(is_easy == side, lopsided, 1 - lopsided) for side in (True, False)]
    task = np.concatenate([rng.choice(TASKS, 4, False, chances[n % 2] / chances[n % 2].sum()) for n in range(people)])
    both = People(play(rng, rates, task, person, SPREAD, group_shift), task, person, np.ones(len(task), bool))
    row, levels = group_gap(both, in_group), level_of(rng.binomial(5, with_people(rates, SPREAD)), 5)[task]
    try:
        fit = share_enough(both, in_group) and fit_gee(both.success, person, {"group": in_group}, {}, levels, task)
    except Unfit:
        fit = None
    return {
        "within task": row.get("p_value_raw", 1) < ALPHA,
        "plain gap": row.get("gap_ci_low", 0) * row.get("gap_ci_high", 0) > 0,
        "gee": bool(fit) and fit.coefficients["group"].p_value < ALPHA,
    }
