"""Score a tuned simulator against its baseline on each split, and give the verdict from the test people alone."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import polars as pl
from msgspec.structs import replace

from simgap.episode.frames import each, is_human, is_scored
from simgap.stats.agent_difference import agent_difference
from simgap.stats.intervals import ALPHA
from simgap.stats.likeness import Change, Sample, changes, conduct_of
from simgap.stats.looks import Looks
from simgap.store.tunings import SPLITS, Measured, Tuning, Verdict
from simgap.tuning.evidence import TuningData
from simgap.tuning.mix import blended
from simgap.warehouse.marts.sides import outcomes_of
from simgap.warehouse.marts.tuning import DECIDING, HIGHER_IS_BETTER

# A fall in relevance counts from this size, even where it could be noise. A gain in it or in the AUC must reach it.
LEAST_CHANGE = 0.03
# How much worse its conduct may be than both people's and the baseline's.
TOLERANCE = 0.1


def proved(tuning: Tuning, evidence: TuningData, test_use: int) -> Tuning:
    def sample(name: str) -> Sample:
        return evidence.sample(evidence.simulated(name), with_ngrams=True)

    mix, before = tuning.chosen.get("mix"), sample(tuning.baseline)
    now = blended({name: sample(name) for name in mix}, mix) if mix else sample(tuning.name)
    measured, found = list[Measured](), dict[str, Change]()
    for split in SPLITS:
        if (episodes := evidence.people.filter(split=split)).is_empty():
            continue
        people, count = evidence.sample(episodes, with_ngrams=True), episodes["who"].n_unique()
        found, human = changes(people, now, before), conduct_of(people)
        measured += [
            Measured(split, name, *one[:2], *one.interval(), count, human.get(name)) for name, one in found.items()
        ]
    failed = failed_checks(found, human)
    if not tuning.on_turns and (order := _agent_order(evidence, mix or {tuning.name: 1}, tuning.baseline)):
        measured.append(Measured("test", "agent_order", *order, None, None, count))
        failed += ["agent_order"] if order[0] < order[1] else []
    return replace(
        tuning, measured=measured, failed_checks=failed, verdict=verdict_of(found, failed, test_use), test_use=test_use
    )


def failed_checks(found: Mapping[str, Change], human: Mapping[str, float]) -> list[str]:
    """The ways in which it may have got closer without getting better."""
    failed = []
    if "leaves" in human:
        # Nobody left where they went on. But a perfect simulator does, as often as leaving cannot be foreseen.
        human = {**human, "early_stops": human["leaves"]}
    for name, sign in (("early_stops", 1), ("fidelity", -1), ("goal_overlap", -1), ("no_reply", 1)):
        if one := found.get(name):
            # A user who reads out the whole instruction overlaps with it far more than people do, and may come down.
            allowed = max(sign * one.baseline, sign * human.get(name, one.baseline))
            allowed += min(TOLERANCE, abs(allowed) / 2) if name == "goal_overlap" else TOLERANCE
            failed += [name] if sign * one.value > allowed else []
    if "no_reply" in found:
        one = found.get("relevance")
        failed += ["relevance"] if not one or one.direction() < 0 or one.value < one.baseline - LEAST_CHANGE else []
    first, second = found.get("auc"), found.get("ngram_auc")
    if first and second and first.direction() < 0 and second.value >= second.baseline:
        failed.append("ngram_auc")
    return failed


def verdict_of(found: Mapping[str, Change], failed: list[str], test_use: int = 1) -> Verdict:
    """Each further use of the same test people is another chance to be lucky, so `better` must clear a higher bar."""

    def worsening(name: str, alpha: float = ALPHA) -> int:
        return found[name].direction(alpha) * (-1 if name in HIGHER_IS_BETTER else 1) if name in found else 0

    slight = {
        name
        for name in ("auc", "relevance")
        if name in found and abs(found[name].value - found[name].baseline) < LEAST_CHANGE
    }
    improved = any(worsening(name, alpha / test_use) < 0 for name, alpha in DECIDING.items() if name not in slight)
    worsened = any(worsening(name) > 0 for name in (*DECIDING, "worst_group_gap"))
    if improved:
        return "cannot tell" if worsened or failed else "better"
    return "worse" if worsened else "cannot tell"


def _agent_order(evidence: TuningData, mix: Mapping[str, float], baseline: str) -> tuple[float, float] | None:
    """Of the pairs of agents that the test people tell apart beyond noise: the share that each puts in their order."""
    scored = evidence.episodes.filter(is_scored)
    people = {key["agent"]: outcomes_of(part) for key, part in each(scored.filter(is_human, split="test"), "agent")}
    by_task = scored.filter(~is_human).group_by("agent", "simulator", "task").agg(pl.col("success").mean())
    rates = {
        (key["agent"], key["simulator"]): dict(part.select("task", "success").rows())
        for key, part in each(by_task, "agent", "simulator")
    }
    agents, agreed = [name for name in people if all((name, user) in rates for user in (*mix, baseline))], []
    for first, second in combinations(agents, 2):
        found = agent_difference(people[first], people[second], Looks())
        if found and (sign := found.scored.on_these.direction()):

            def lead(user: str, first: str = first, second: str = second) -> float:
                ours, theirs = rates[first, user], rates[second, user]
                return float(np.mean([ours[task] - theirs[task] for task in ours.keys() & theirs.keys()] or [0]))

            agreed.append(
                (sign * sum(weight * lead(user) for user, weight in mix.items()) > 0, sign * lead(baseline) > 0)
            )
    return (float(np.mean([a for a, _ in agreed])), float(np.mean([b for _, b in agreed]))) if agreed else None
