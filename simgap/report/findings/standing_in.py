"""Whether a simulator can stand in for people, in plain sentences. From `marts.calibration`."""

import math
from collections.abc import Iterator

from simgap._util.figures import Row, dollars, gap_interval, listed, points
from simgap.episode.participants import CROSSED
from simgap.report.findings.behind import against_people
from simgap.report.findings.finding import Finding, Verdict, about_groups, from_row
from simgap.report.findings.sentences import ALPHA

_STEP_AFTER_VERDICT = {
    "can_stand_in": "Compare with people again when the agent or a simulator's model changes.",
    "cannot_stand_in": "Where a simulator cannot stand in for people, do not report its success as theirs.",
    "undecided": "To settle an undecided simulator, raise `trials` and add people: `simgap plan`.",
    None: 'To compare a simulator on more of people\'s tasks, set tasks = "human" in study.toml, then `simgap run`.',
}
VERDICTS: dict[str | None, Verdict] = {
    "can_stand_in": ("good", "Can stand in for people"),
    "cannot_stand_in": ("bad", "Cannot stand in for people"),
    "undecided": ("open", "Not proven yet"),
    None: ("open", "Too little to judge"),
}
_MISSING = "Mend what causes the errors and run a new batch, and read why people left: more people will not help."
_STEP_AFTER_DOUBT = {
    "no draw is on record": "Have people do the other tasks: `simgap plan`. If theirs were a random draw, say so with "
    "random_tasks = true under [analysis].",
    "as if the agent had changed": "If the agent did change, ingest each version's people under an --agent of its own.",
    "another version": "Have people meet today's agent. If they did, name this batch in `batches` in study.toml.",
}
_LEADING = {
    "verdict": "benchmark_verdict",
    "signed_gap": "benchmark_gap",
    "gap_ci_low": "benchmark_gap_ci_low",
    "gap_ci_high": "benchmark_gap_ci_high",
}


def on_benchmark(row: Row) -> Row:
    """The row with the figures for this benchmark in place of those for tasks like these."""
    return row | {ours: row[theirs] for ours, theirs in _LEADING.items()}


def calibration_verdict(row: Row) -> Finding:
    """For people as a whole: on this benchmark first, then on other tasks like its own."""
    name, lead = row["simulator"], on_benchmark(row)
    step, caveats = _STEP_AFTER_VERDICT[lead["verdict"]], [_on_other_tasks(row)]
    is_stuck = row["reason"] and not row["people_needed"] and not row["episodes_needed"]
    start = f"{'On this benchmark' if lead['verdict'] == 'can_stand_in' or is_stuck else _where(row)}, {name}"
    if lead["verdict"] is None:
        claim = f"{name}: too few tasks or people in common to say how far it is from people."
    elif lead["verdict"] == "can_stand_in":
        claim = f"{start} can stand in for people: its gap is within {_margin(row)} with 95% confidence, "
        claim += "and it is not shown to be further off on easy or hard tasks."
    elif lead["verdict"] == "cannot_stand_in":
        claim = f"{start} cannot stand in for people: {row['reason'] if row.get('hangs_up') else _why_not(lead)}."
    elif is_stuck:
        step = next((step for words, step in _STEP_AFTER_DOUBT.items() if words in row["reason"]), _MISSING)
        claim = f"{start} is undecided: {row['reason']}."
    else:
        claim = f"{start} is undecided: {_how_far_off(lead)}."
        caveats.insert(0, _what_would_settle(row))
    if row["reason"] and row["reason"] not in " ".join(filter(None, [claim, *caveats])):
        caveats.append(f"Note that {row['reason']}.")
    if others := row["other_version_episodes"]:
        caveats.append(f"{others:,} episodes of people who met another version of the agent are left out.")
    return from_row(
        "calibration", row, claim, *caveats, next_step=step, verdict=VERDICTS[lead["verdict"]], **against_people(row)
    )


def _is_partial(row: Row) -> bool:
    return bool((row["covered_tasks"] or 0) < (row["benchmark_tasks"] or 0))


def _where(row: Row) -> str:
    if _is_partial(row):
        which = "people did" if row["covered_tasks"] == row["tasks"] else "people's were drawn from"
        return f"On the {row['covered_tasks']:,} of {row['benchmark_tasks']:,} tasks that {which}"
    return "On this benchmark" if "benchmark_verdict" in row else "On tasks like these"


def _margin(row: Row) -> str:
    return f"±{100 * row['margin']:g} points"


def _to_settle(row: Row) -> str:
    return f"Settling whether it is within {_margin(row)}"


def _way(row: Row) -> str | None:
    """How it is off, if that is beyond noise."""
    gap = row["signed_gap"]
    is_shifted = row["gap_ci_low"] > 0 or row["gap_ci_high"] < 0
    return (
        f"it {'over' if gap > 0 else 'under'}states their success by {100 * abs(gap):.1f} points"
        if is_shifted
        else None
    )


def _why_not(row: Row) -> str:
    if way := _way(row):
        return f"{way}, and its error by difficulty (ECE) is beyond noise" if row["p_value"] < ALPHA else way
    return "its error by difficulty (ECE) is beyond the margin, though its gap is not"


def _how_far_off(row: Row) -> str:
    if way := _way(row):
        return f"{way}, which is beyond noise but may be within the margin"
    if row["p_value"] < ALPHA:
        return "its error by difficulty (ECE) is beyond noise, but may be within the margin"
    bound = row["benchmark_gap_bound"] or max(-row["gap_ci_low"], row["gap_ci_high"])
    return f"there is too little data, and it may be off by up to {100 * bound:.1f} points"


def _what_would_settle(row: Row) -> str:
    if "people_needed" not in row:
        return f"{_to_settle(row)} takes at least {row['data_needed']} times the tasks and people."
    people, episodes = row["people_needed"], row["episodes_needed"]
    if episodes and 2 * (row["independent_episodes"] or math.inf) <= row["simulated_episodes"]:
        repeats = "Its trials of a task are mostly one conversation, so more would add little"
        return f"{repeats}: raise its temperature, under a new name."
    more = [f"{people:,} more people, spread over all {row['benchmark_tasks']:,} tasks"] if people else []
    more += [f"{row['trials_needed']:,} trials a task ({episodes:,} more episodes)"] if episodes else []
    cost = row["cost_to_settle"]
    calls = (
        "The cost of the model calls is unknown"
        if cost is None
        else f"The model calls would cost about {dollars(cost)}"
    )
    pay = ", and people's pay is extra" if people else ""
    return f"{_to_settle(row)} takes about {', and '.join(more)}. {calls}{pay}."


def _on_other_tasks(row: Row) -> str | None:
    if row.get("hangs_up") or _is_partial(row):
        return None
    if row["verdict"] == row["benchmark_verdict"] != "undecided":
        return row["verdict"] and "That holds for other tasks like these too."
    if row["verdict"] != "undecided":
        return f"On other tasks like these, it {row['verdict'].replace('_', ' ')}."
    if row["reason"] and row["benchmark_verdict"] != "undecided":
        return f"On other tasks like these it is undecided: {row['reason']}."
    return f"For other tasks like these, settling it takes at least {row['data_needed']} times the tasks and people."


def groups_off(rows: list[Row]) -> list[Row]:
    """Those that a simulator cannot stand in for, widest gap first. Crossed ones only where there is no other."""
    off = [row for row in rows if row["verdict"] == "cannot_stand_in"]
    return sorted([row for row in off if CROSSED not in row["attribute"]] or off, key=lambda r: -abs(r["signed_gap"]))


def group_verdicts(everyone: Row, groups: list[Row], only_simulator: bool) -> Iterator[Finding]:
    """The groups of people that a simulator cannot stand in for. From its rows of `marts.calibration`."""
    name, off, rejected = everyone["simulator"], groups_off(groups), everyone["verdict"] == "cannot_stand_in"
    if rejected and not only_simulator:
        # One that fails for everyone needs no list of groups.
        if off and CROSSED not in (row := off[0])["attribute"]:
            widest = (
                f"{name} is off for people as a whole. Of the groups where that shows, its gap is widest for "
                f"{row['attribute']} {row['group_name']}"
            )
            claim = f"{widest}: {points(row['signed_gap'])} points (95% interval {gap_interval(row, 'gap_')})."
            yield from_row(
                "groups", row, claim, in_terminal=False, **about_groups([row], f"{widest}."), **against_people(row)
            )
    elif off:
        named = [f"{row['attribute']} {row['group_name']}" for row in off]
        with_gaps = [f"{group} ({points(row['signed_gap'])})" for group, row in zip(named, off, strict=True)]
        claim, plain = (f"{name} cannot stand in for {listed(one, 4)}." for one in (with_gaps, named))
        yield from_row(
            "groups",
            off[0],
            claim,
            in_terminal=not rejected,
            **about_groups(off, plain),
            **against_people(off[0]) if len(off) == 1 else {},
        )
    elif groups:
        claim = f"{name} is not shown to be off for any one group, which may only mean too little data."
        yield from_row("groups", everyone, claim, examples=[], in_terminal=False)


def closest_simulator(calibration: list[Row], pairs: list[Row]) -> Iterator[Finding]:
    """The one whose worst Brier difference from a rival, in `marts.simulator_pairs`, is least."""
    # A simulator with a few tasks can look closest by luck alone.
    most = max(row["tasks"] for row in calibration)
    rivals = {row["simulator"] for row in calibration if 2 * row["tasks"] >= most}
    tested = [row for row in pairs if {row["simulator"], row["other_simulator"]} <= rivals]
    if not tested:
        return
    worst = {row["simulator"]: row for row in sorted(tested, key=lambda row: row["brier_difference"])}
    name = min(sorted(worst), key=lambda name: worst[name]["brier_difference"])
    beaten = {row["other_simulator"] for row in tested if row["simulator"] == name == row["closer"]}
    gap = {row["simulator"]: abs(row["signed_gap"]) for row in calibration}
    rejected = {row["simulator"] for row in calibration if row["verdict"] == "cannot_stand_in"}
    if not (tied := sorted(rivals - beaten - {name})):
        claim = f"Closest to people: {name}; task by task, its lead is beyond noise."
    # A lead that may be noise is worth naming only where the gap and the verdict point the same way.
    elif gap[name] <= min(gap[other] for other in tied) and (name not in rejected or rejected.issuperset(tied)):
        claim = f"Closest to people: {name}, though task by task its lead over {listed(tied)} may be noise."
    else:
        claim = f"These tasks do not show which of {listed(sorted([name, *tied]))} is closest to people."
    yield from_row("calibration", worst[name], claim, simulator=None, in_terminal=False)
