"""Whether tuning helped. From the `test` rows of `marts.tuning`."""

from collections.abc import Iterator
from itertools import groupby

from simgap._util.figures import Row, listed, percent, points
from simgap._util.jsontext import as_json_text
from simgap.report.findings.finding import Finding, Table, from_row
from simgap.report.findings.next_turn import NOT_A_SCORE
from simgap.warehouse.marts.tuning import DECIDING

QUERY = "FROM marts.tuning WHERE split = 'test' ORDER BY test_use DESC, simulator, measure"
FEW_PEOPLE, BARELY_RELEVANT = 50, 0.55
_NAMES = {
    "absolute_gap": "gap in success",
    "ece": "ECE",
    "worst_group_gap": "gap of the worst-served group",
    "auc": "AUC",
    "relevance": "relevance",
    "leave_gap": "gap in leaving",
    "leaves": "turns at which it leaves",
    "no_reply": "empty turns",
    "length_gap": "gap in length",
    "coverage": "coverage",
    "worst_group_coverage": "coverage of the worst-served group",
    "ngram_auc": "AUC of a second classifier",
    "early_stops": "early stops",
    "fidelity": "fidelity",
    "goal_overlap": "words of its goal that it uses",
    "agent_order": "pairs of agents in people's order",
}
# The ends of the names of measures that are no rates.
_CHANCES = ("auc", "relevance")
_FAILED = {
    "early_stops": "it leaves early more often than both people and its baseline",
    "fidelity": "it departs from its instruction more often than both people and its baseline",
    "goal_overlap": "it says less of its goal than both people and its baseline",
    "relevance": "its turns fit the conversation less well than its baseline's",
    "no_reply": "it gives no usable turn more often than its baseline",
    "ngram_auc": "a second classifier, on features that the search never saw, does not agree",
    "agent_order": "it puts agents in people's order less often than its baseline",
}


def did_tuning_help(rows: list[Row]) -> Iterator[Finding]:
    for _, group in groupby(rows, lambda row: row["simulator"]):
        by_measure = {row["measure"]: row for row in group}
        yield _verdict(by_measure)
        yield _before_and_after(by_measure)


def _verdict(by_measure: dict[str, Row]) -> Finding:
    deciding = [by_measure[name] for name in ("absolute_gap", "auc", "relevance") if name in by_measure]
    row = (deciding or list(by_measure.values()))[0]
    name, baseline, verdict = row["simulator"], row["baseline"], row["verdict"]
    answer = {
        "better": f"it is better than {baseline}",
        "worse": f"it is worse than {baseline}",
        "cannot tell": f"we cannot tell if it is closer to people than {baseline}",
    }[verdict]
    is_made_elsewhere = row["method"] == "test"
    moves = [
        f"Its {_NAMES[one['measure']]} is {_figure(one, 'value')}, against {_figure(one, 'baseline_value')} "
        + (f"for {baseline}." if is_made_elsewhere else "before.")
        for one in deciding + _if_moved(by_measure.get("length_gap")) + _if_moved(by_measure.get("leave_gap"))
    ]
    people = f"on {row['people']:,} test people"
    if is_made_elsewhere:
        claim = " ".join([f"Simulator {name}: {answer}, {people}.", *moves])
    else:
        claim = " ".join([f"Tuned simulator {name}: {answer}, {people} that the search never saw.", *moves])
    caveats = [f"It fails a check: {_FAILED[check]}." for check in row["failed_checks"]]
    # The first figure is the one that a reader takes away, and another may have earned the verdict.
    is_noise = verdict == "better" and not _if_moved(row)
    if is_noise:
        earned = [_NAMES[name] for name in _NAMES if name in DECIDING and _if_moved(by_measure.get(name))]
        claim += f" Only its {listed(earned)} moved beyond noise."
    if deciding and (row["people"] < FEW_PEOPLE or verdict == "cannot tell" or is_noise):
        half = (row["ci_high"] - row["ci_low"]) / 2
        size = f"{half:.2f} in AUC" if row["measure"] == "auc" else f"{100 * half:.0f} points"
        if half >= 0.005:
            caveats.append(
                f"These people and tasks can show only a change of over {size}. Four times as many would halve that."
            )
    stops = None if row["on_turns"] else by_measure.get("early_stops")
    if stops and "early_stops" not in row["failed_checks"] and stops["value"] > (stops["human_value"] or 0) + 0.1:
        how = f"{percent(stops['value'])} of episodes, and people in {percent(stops['human_value'] or 0)}"
        caveats.append(f"It gets there partly by leaving before the agent can act: in {how}.")
    if is_made_elsewhere:
        caveats.append(
            "This holds only if it never learnt from those people. `export --format fine-tune` leaves them out."
        )
    if row["on_turns"]:
        if (fit := by_measure.get("relevance")) and fit["value"] < BARELY_RELEVANT:
            caveats.append("Its turns fit the conversation little better than turns from other chats, which give 0.50.")
        caveats.append(NOT_A_SCORE)
    elif "absolute_gap" not in by_measure:
        caveats.append("There are no rewards, so this is about how it writes, and not about how it scores.")
    elif "agent_order" not in by_measure:
        caveats.append(
            "Its order of agents is unchecked: that takes two agents that it met, and that people tell apart."
        )
    if row["test_use"] > 1:
        times = f"These test people have now been used {row['test_use']} times"
        caveats.append(f"{times}, so `better` needed stronger evidence.")
    step = {
        "better": f"Review and commit tuned/{name}. To run it from now on, put tuned = [{as_json_text(name)}] "
        "at the top of study.toml.",
        "worse": f"Keep {baseline}. No run pays for {name} unless you name it.",
        "cannot tell": f"Keep {baseline} until more people settle it. No run pays for {name} unless you name it.",
    }[verdict]
    if is_made_elsewhere:
        step = {"better": f"Use {name} in place of {baseline}.", "worse": f"Keep {baseline}."}.get(
            verdict, f"Keep {baseline} until more people settle it."
        )
    return from_row("tuning", row, claim, *caveats, next_step=step)


def _if_moved(row: Row | None) -> list[Row]:
    return [row] if row and row["ci_low"] is not None and (row["ci_low"] > 0 or row["ci_high"] < 0) else []


def _before_and_after(by_measure: dict[str, Row]) -> Finding:
    rows = [by_measure[name] for name in _NAMES if name in by_measure]
    header = ["on the test people", rows[0]["baseline"], rows[0]["simulator"], "change", "95% interval"]
    lines = [
        [_NAMES[row["measure"]], _figure(row, "baseline_value"), _figure(row, "value"), _change(row, "change"),
         "–" if row["ci_low"] is None else f"{_change(row, 'ci_low')} to {_change(row, 'ci_high')}"]
        for row in rows
    ]  # fmt: skip
    claim = "Against its baseline." if rows[0]["method"] == "test" else "Before and after tuning."
    return from_row("tuning", rows[0], claim, table=Table(header, lines))


def _figure(row: Row, column: str) -> str:
    return f"{row[column]:.2f}" if row["measure"].endswith(_CHANCES) else percent(row[column])


def _change(row: Row, column: str) -> str:
    return f"{row[column]:+.2f}" if row["measure"].endswith(_CHANCES) else points(row[column])
