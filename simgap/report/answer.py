"""The sentences that the report opens with."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from simgap.figures import Row, interval, percent, points
from simgap.findings import sentences as findings

MOST_SIMULATORS = 6
_STAND_IN = "Can a simulator stand in for people?"


class Answer(NamedTuple):
    question: str
    sentences: list[str]


def answers(tables: Mapping[str, list[Row]]) -> Iterator[Answer]:
    """From one agent's rows."""
    yield Answer("Is the data sound?", list(map(findings.undermining, tables["undermining"][:MOST_SIMULATORS])))
    everyone = [row for row in tables["calibration"] if row["attribute"] == "all"]
    plain = {row["simulator"] for row in tables["capability"]}
    everyone = sorted([row for row in everyone if row["simulator"] in plain] or everyone, key=lambda row: row["ece"])
    shown = everyone[:MOST_SIMULATORS]
    if not everyone:
        rates = [
            f"With {row['simulator'] or 'people'}: {percent(row['success_rate'])} (95% interval {interval(row)})."
            for row in tables["success"][:MOST_SIMULATORS]
            if row["episodes"]
        ]
        yield Answer(_STAND_IN, [findings.why_no_comparison(tables["success"], "This agent does not have")])
        yield Answer("How often does the agent succeed?", rates)
    else:
        more = [f"The scorecard has {len(everyone) - len(shown)} more."] * (everyone != shown)
        closest = findings.closest(everyone, tables["pairs"])
        yield Answer(_STAND_IN, [*map(findings.stand_in, shown), *filter(None, [closest]), *more])
    by_group = []
    for row in shown:
        groups = [group for group in tables["calibration"] if group["simulator"] == row["simulator"]]
        # One that fails for everyone needs no list of groups.
        brief = row["verdict"] == "cannot_stand_in" and len(shown) > 1
        by_group.append(findings.widest_gap(groups) if brief else findings.for_whom_not(groups))
    whom = [*filter(None, by_group), *map(findings.persona, tables["personas"][:2])]
    if tables["disparities"]:
        whom.insert(0, findings.worst_group(tables["disparities"]))
    elif everyone:
        whom = ["Unknown: there are no groups of people. Ingest a participant table with `--participants`."]
    yield Answer("For whom not?", whom)
    corrected = [row for one in everyone for row in tables["corrected"] if row["simulator"] == one["simulator"]]
    best = max(corrected, key=lambda row: (row["corrected_rate"] is not None, row["all_tasks"]), default=None)
    yield Answer("What would people score?", [findings.corrected(best)] if best else [])
    yield Answer("Does the simulator matter?", [findings.robustness(row) for row in tables["robustness"][:1]])
    yield Answer("What changed last night?", list(_changes(tables["history"])))


def _changes(history: list[Row]) -> Iterator[str]:
    latest = list({row["simulator"]: row for row in sorted(history, key=lambda row: row["sequence"])}.values())
    if latest and all(row["sequence"] == 1 for row in latest):
        yield "There is one batch so far. `simgap schedule` adds one each night."
        return
    flags = ("shift_flag", "low_coverage_flag", "model_changed_flag", "settings_changed")
    latest = sorted(
        (row for row in latest if row["sequence"] > 1), key=lambda row: not any(row[flag] for flag in flags)
    )
    for row in latest[:MOST_SIMULATORS]:
        if row["shift"] is None:
            moved = "it has no task in common with earlier batches"
        else:
            moved = f"success moved {points(row['shift'])} points from {percent(row['baseline_rate'])} before"
            small = "too small to flag" if row["p_value"] < 0.05 else "not distinguishable from noise"
            moved += f", which is {'beyond noise' if row['shift_flag'] else small}"
        also = (
            f" Only {percent(row['coverage'])} of it is scored." * row["low_coverage_flag"]
            + " A model version changed." * row["model_changed_flag"]
            + " Its settings changed." * row["settings_changed"]
        )
        yield f"{row['simulator']}, batch {row['batch']}: {moved}.{also}"
