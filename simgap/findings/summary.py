"""The answer in a few tables and sentences, read from the marts."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from msgspec import Struct

from simgap.figures import Row, gap_interval, interval, percent, points
from simgap.findings import sentences as findings

# Past this many agents with people, only the best-studied one is shown in full.
IN_FULL = 3

_QUERIES = {
    "success": "FROM marts.success ORDER BY benchmark, agent, user_kind, simulator",
    "calibration": "FROM marts.calibration WHERE attribute = 'all' ORDER BY simulator",
    "by_group": "FROM marts.calibration WHERE verdict IS NOT NULL ORDER BY attribute, group_name",
    "corrected": "FROM marts.corrected_success WHERE attribute = 'all' ORDER BY simulator",
    "pairs": "FROM marts.simulator_pairs ORDER BY simulator",
    "robustness": "FROM marts.robustness WHERE spread_p_value IS NOT NULL",
    "groups": "FROM marts.disparities ORDER BY attribute, group_name",
    "personas": "FROM marts.persona_disparities WHERE verdict IS NOT NULL ORDER BY p_value_raw",
    "passes": "FROM marts.pass_hat_k WHERE tasks_left_out = 0 ORDER BY simulator, k",
    "capability": "SELECT DISTINCT benchmark, agent, simulator FROM marts.capability",
    "rankings": "FROM marts.rankings WHERE verdict IS NOT NULL ORDER BY other_kind, simulator, other_simulator",
    "undermining": f"FROM marts.data_quality WHERE check_name IN {findings.UNDERMINING} ORDER BY simulator, check_name",
    "trends": "FROM marts.capability_trends WHERE rho IS NOT NULL AND attribute = 'all' ORDER BY simulator",
}
Marts = dict[str, list[Row]]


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
    from simgap.warehouse.connection import connect, records

    with connect(path) as db:
        marts = {name: records(db, query) for name, query in _QUERIES.items()}
        doubts = records(db, "FROM marts.data_quality WHERE severity = 'warning'")
    success = marts["success"]
    sections = [
        section
        for benchmark in dict.fromkeys(row["benchmark"] for row in success)
        for section in _sections(benchmark, _only(marts, "benchmark", benchmark))
    ]
    notes = [] if marts["calibration"] else [findings.why_no_comparison(success)]
    return Summary(sections, list(map(findings.doubt, doubts)), notes, any(row["is_synthetic"] for row in success))


def _only(marts: Marts, column: str, value: str) -> Marts:
    return {name: [row for row in rows if row.get(column) == value] for name, rows in marts.items()}


def _sections(benchmark: str, marts: Marts) -> Iterator[Section]:
    people = {row["agent"]: row["episodes"] for row in marts["success"] if row["user_kind"] == "human"}
    brief = sorted(people, key=lambda agent: -people[agent])[1:] if len(people) > IN_FULL else []
    for agent in dict.fromkeys(row["agent"] for row in marts["success"]):
        if agent not in brief:
            yield Section(f"Agent {agent} on {benchmark}", list(_parts(_only(marts, "agent", agent))))
    if parts := list(_across_agents(marts, sorted(brief))):
        yield Section(f"Across agents on {benchmark}", parts)


def _parts(marts: Marts) -> Iterator[Grid | str]:
    yield from map(findings.undermining, marts["undermining"])
    users = marts["success"]
    yield Grid(
        ["user", "batch", "episodes", "errors", "tasks", "success", "95% interval"],
        [
            [
                row["simulator"] or "people",
                row["batch"],
                *(f"{row[name]:,}" for name in ("episodes", "errors", "tasks")),
                percent(row["success_rate"]),
                interval(row),
            ]
            for row in users
        ],
    )
    if len({row["tasks"] for row in users if row["tasks"]}) > 1:
        yield "These rows cover different tasks, so their rates are not comparable as they stand."
    yield from (line for row in users for line in findings.beside_the_official_rate(row))
    yield from map(findings.robustness, marts["robustness"][:1])
    if marts["calibration"]:
        yield from _calibration(marts)
    else:
        for simulator, rows in groupby(marts["passes"], lambda row: row["simulator"]):
            if len(shown := [percent(row["pass_hat_k"]) for row in rows][:8]) > 1:
                yield f"pass^k with {simulator}, k = 1 to {len(shown)}: {', '.join(shown)}"
    if marts["groups"]:
        yield findings.worst_group(marts["groups"])
    yield from map(findings.persona, marts["personas"][:3])


def _calibration(marts: Marts) -> Iterator[Grid | str]:
    # A persona plays one group, and is not meant to stand in for everyone.
    plain = {row["simulator"] for row in marts["capability"]}
    rows = [row for row in marts["calibration"] if row["simulator"] in plain] or marts["calibration"]
    yield Grid(
        ["against people", "tasks", "gap in points", "95% interval", "ECE", "noise floor", "p"],
        [
            [
                row["simulator"],
                str(row["tasks"]),
                points(row["signed_gap"]),
                gap_interval(row, "gap_"),
                percent(row["ece"]),
                percent(row["ece_floor"]),
                f"{row['p_value']:.3f}",
            ]
            for row in rows
        ],
    )
    yield from filter(None, [findings.closest(rows, marts["pairs"])])
    for row in rows:
        yield findings.stand_in(row)
        groups = [group for group in marts["by_group"] if group["simulator"] == row["simulator"]]
        if row["verdict"] != "cannot_stand_in" and any(group["verdict"] == "cannot_stand_in" for group in groups):
            yield from filter(None, [findings.for_whom_not(groups)])
    # Not by the narrowest interval, which would owe part of its narrowness to luck.
    ece = {row["simulator"]: row["ece"] for row in marts["calibration"]}
    usable = [row for row in marts["corrected"] if row["corrected_rate"] is not None]
    if usable:
        yield findings.corrected(max(usable, key=lambda row: (row["all_tasks"], -ece.get(row["simulator"], 1))))


def _across_agents(marts: Marts, brief: list[str]) -> Iterator[Grid | str]:
    plain = sorted({row["simulator"] for row in marts["capability"] if row["agent"] in brief})
    if brief:
        gaps = {(row["agent"], row["simulator"]): points(row["signed_gap"]) for row in marts["calibration"]}
        people = {row["agent"]: row for row in marts["success"] if row["user_kind"] == "human"}
        yield Grid(
            ["agent", "people's episodes", "success", "95% interval", *(f"gap of {name}" for name in plain[:4])],
            [
                [
                    agent,
                    f"{people[agent]['episodes']:,}",
                    percent(people[agent]["success_rate"]),
                    interval(people[agent]),
                ]
                + [gaps.get((agent, name), "–") for name in plain[:4]]
                for agent in brief
            ],
        )
    against_people = [row for row in marts["rankings"] if row["other_kind"] == "human"]
    among_themselves = [row for row in marts["rankings"] if row["simulator"] < (row["other_simulator"] or "")]
    shown = [row for row in against_people if not plain or row["simulator"] in plain] or among_themselves
    yield from map(findings.ranking, sorted(shown, key=lambda row: row["verdict"] != "changes")[:4])
    yield from map(findings.trend, marts["trends"][:4])
