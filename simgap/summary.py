"""The answer in a few tables and sentences, read from the marts. It claims only what they show."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from msgspec import Struct

Row = dict[str, Any]

ALPHA = 0.05
SYNTHETIC = "SYNTHETIC DATA: made-up people or scripted models. It says nothing about real ones."


class Grid(Struct):
    header: list[str]
    rows: list[list[str]]


class Section(Struct):
    title: str
    parts: list[Grid | str]


class Summary(Struct):
    sections: list[Section]
    warnings: list[str]
    notes: list[str]
    is_synthetic: bool


def summarise(path: Path) -> Summary:
    # Here, because `simgap --help` loads this module and must not wait for DuckDB.
    from simgap.warehouse import connect, records

    with connect(path) as db:
        success = records(db, "FROM marts.success ORDER BY benchmark, agent, user_kind, simulator")
        calibration = records(db, "FROM marts.calibration WHERE attribute = 'all' ORDER BY simulator")
        groups = records(db, "FROM marts.disparities ORDER BY attribute, group_name")
        passes = records(db, "FROM marts.pass_hat_k WHERE tasks_left_out = 0 ORDER BY simulator, k")
        doubts = records(db, "FROM marts.data_quality WHERE severity = 'warning'")

    sections = []
    for (benchmark, agent), users in groupby(success, lambda row: (row["benchmark"], row["agent"])):
        mine = [
            [row for row in rows if (row["benchmark"], row["agent"]) == (benchmark, agent)]
            for rows in (passes, calibration, groups)
        ]
        parts = list(_parts(list(users), *mine))
        sections.append(Section(f"Agent {agent} on {benchmark}", parts))
    notes = [] if calibration else [_why_no_comparison(success)]
    return Summary(sections, [_doubt(row) for row in doubts], notes, any(row["is_synthetic"] for row in success))


def percent(rate: float | None) -> str:
    return "–" if rate is None else f"{100 * rate:.1f}%"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def points(gap: float) -> str:
    return f"{100 * gap:+.1f}"


def series_name(row: Row) -> str:
    user = row.get("simulator") or ("people" if row.get("user_kind") == "human" else None)
    return " with ".join(name for name in (row["agent"], user) if name) + f" on {row['benchmark']}"


def _parts(users: list[Row], passes: list[Row], calibration: list[Row], groups: list[Row]) -> Iterator[Grid | str]:
    yield Grid(
        ["user", "batch", "episodes", "errors", "tasks", "success", "95% interval"],
        [
            [
                row["simulator"] or "people",
                row["batch"],
                *(f"{row[name]:,}" for name in ("episodes", "errors", "tasks")),
                percent(row["success_rate"]),
                "–" if row["ci_low"] is None else f"{100 * row['ci_low']:.1f} to {100 * row['ci_high']:.1f}",
            ]
            for row in users
        ],
    )
    if len({row["tasks"] for row in users if row["tasks"]}) > 1:
        yield "These rows cover different tasks, so their rates are not comparable as they stand."
    yield from (line for row in users for line in _beside_the_official_rate(row))
    if calibration:
        yield from _calibration(calibration)
    else:
        for simulator, rows in groupby(passes, lambda row: row["simulator"]):
            if len(shown := [percent(row["pass_hat_k"]) for row in rows][:8]) > 1:
                yield f"pass^k with {simulator}, k = 1 to {len(shown)}: {', '.join(shown)}"
    if groups:
        yield _worst_group(groups)


def _beside_the_official_rate(row: Row) -> Iterator[str]:
    name = row["simulator"] or "people"
    if row["reward_trusted"]:
        yield f"{name}: rests on recorded rewards, which no replay has checked."
    if row["unjudged"]:
        rate = f"{percent(row['database_success_rate'])} of all {row['database_episodes']:,} episodes"
        yield f"{name}: tasks with unjudged assertions are left out. On the database alone, success is {rate}."
    if not row["reward_trusted"] and row["lenient_success_rate"] != row["success_rate"]:
        yield f"{name}: {percent(row['lenient_success_rate'])} if list order and number format are forgiven."


def _calibration(rows: list[Row]) -> Iterator[Grid | str]:
    yield Grid(
        ["against people", "tasks", "gap in points", "95% interval", "ECE", "noise floor", "p"],
        [
            [
                row["simulator"],
                str(row["tasks"]),
                points(row["signed_gap"]),
                _gap_interval(row, "gap"),
                percent(row["ece"]),
                percent(row["ece_floor"]),
                f"{row['p_value']:.3f}",
            ]
            for row in rows
        ],
    )
    # A simulator with a few tasks can have the lowest ECE by luck alone.
    most = max(row["tasks"] for row in rows)
    rivals = [row for row in rows if row["gap_ci_low"] is not None and 2 * row["tasks"] >= most]
    if len(rivals) > 1:
        closest = min(rivals, key=lambda row: row["ece"])
        even = len({(row["tasks"], row["simulated_episodes"]) for row in rivals}) == 1
        caveat = "its lead is not tested" if even else "their tasks or trials differ, so this is rough"
        yield f"Closest to people: {closest['simulator']}, with the lowest ECE ({caveat})."
    yield from map(_verdict, rows)


def _verdict(row: Row) -> str:
    name, low, high = row["simulator"], row["gap_ci_low"], row["gap_ci_high"]
    if low is None:
        return f"{name}: too few tasks or people in common to say how far it is from people."
    miscalibrated = row["p_value"] < ALPHA
    if low > 0 or high < 0:
        way = f"{'over' if low > 0 else 'under'}states success with people by {100 * abs(row['signed_gap']):.1f} points"
        return f"{name} {way}, which is beyond noise" + (
            ", and so is its ECE." if miscalibrated else "; its ECE is not."
        )
    if miscalibrated:
        return f"{name}: its ECE is beyond noise, though its overall gap is not."
    bound = 100 * max(-low, high)
    return f"{name}: its gap is not distinguishable from noise, but could be as large as {bound:.0f} points."


def _worst_group(rows: list[Row]) -> str:
    """Among single attributes: the lowest of many small crossed cells is mostly luck."""
    tested = [row for row in rows if row["p_value"] is not None]
    if not tested:
        return "No two groups have 5 people each on common tasks, so none are compared."
    beyond_noise = [row for row in tested if row["p_value"] < ALPHA]
    found = [row for row in beyond_noise if " × " not in row["attribute"]] or beyond_noise
    if not found:
        rated = [row for row in rows if row["success_rate"] is not None and " × " not in row["attribute"]]
        lowest = min(rated, key=lambda row: row["success_rate"])
        name = f"{lowest['attribute']} {lowest['group_name']} ({percent(lowest['success_rate'])})"
        return f"Lowest group: {name}. No gap between groups is distinguishable from noise."
    row = max(found, key=lambda row: abs(row["adjusted_gap"]))
    worse, better = (row["group_name"], row["reference_group"])[:: 1 if row["adjusted_gap"] < 0 else -1]
    low, high = sorted(
        100 * row[f"adjusted_ci_{end}"] * (1 if row["adjusted_gap"] > 0 else -1) for end in ("low", "high")
    )
    p = "p < 0.001" if row["p_value"] < 0.001 else f"p = {row['p_value']:.3f}"
    return (
        f"Fares worst: {row['attribute']} {worse}, {100 * abs(row['adjusted_gap']):.1f} points below {better} on the "
        f"same tasks (95% interval {low:.1f} to {high:.1f}; {p} after Holm's correction). That is beyond noise."
    )


def _gap_interval(row: Row, prefix: str) -> str:
    low, high = row[f"{prefix}_ci_low"], row[f"{prefix}_ci_high"]
    return "–" if low is None else f"{points(low)} to {points(high)}"


def _doubt(row: Row) -> str:
    about = f"{series_name(row)}: " if row["agent"] else ""
    example = f" (simgap show {row['example_episode_id'][:10]})" if row["example_episode_id"] else ""
    return f"{about}{row['detail']}{example}."


def _why_no_comparison(success: list[Row]) -> str:
    human, simulated = (
        {f"{row['agent']} on {row['benchmark']}" for row in success if row["user_kind"] == kind and row["episodes"]}
        for kind in ("human", "simulated")
    )
    if human & simulated:
        return (
            "People and simulators have no task in common, so nothing is calibrated. "
            'Set tasks = "human" in study.toml, then `simgap run`.'
        )
    lack = "No agent has both human and simulated episodes, so nothing is calibrated."
    if human and simulated:
        return (
            f"{lack} People talked to {', '.join(sorted(human))}; simulators to {', '.join(sorted(simulated))}. "
            "If those are one agent, ingest again with the same --agent and --benchmark."
        )
    if human:
        return f"{lack} Put that agent's name and a simulator in study.toml, then `simgap run`."
    if simulated:
        return (
            f"{lack} Add people's transcripts: `simgap ingest FILE --human --agent NAME`, with the agent's name above."
        )
    return "There are no scored episodes yet. Add some with `simgap ingest` or `simgap run`."
