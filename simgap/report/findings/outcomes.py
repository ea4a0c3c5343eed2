"""How conversations went and for whom, and whether a simulator's go as its customers' did."""

from collections.abc import Iterator

from simgap._util.figures import Row, outcome_gap, outcome_value, p_value, percent, series_name
from simgap.episode.participants import MIN_GROUP
from simgap.report.findings.behind import behind
from simgap.report.findings.finding import Finding, from_row
from simgap.report.findings.sentences import ALPHA
from simgap.report.findings.standing_in import VERDICTS
from simgap.warehouse.shareable import outcome_attribute

QUERIES = {
    "outcomes": "FROM marts.outcomes ORDER BY user_kind, simulator, outcome, dimension, group_name",
    "outcome_gaps": "FROM marts.outcome_calibration ORDER BY verdict = 'can_stand_in', simulator, outcome",
    "outcome_shifts": "FROM marts.outcome_history WHERE shift_flag ORDER BY sequence",
}
_SCOPE = ("benchmark", "agent", "user_kind", "simulator", "is_synthetic", "examples")
_NOT_FOR_SIMULATORS = "A correction learnt on people is no proof for simulated episodes, so none is made to them."
_UNCHECKED = "The judge is unchecked: set checked_against to an outcome from your logs."


def how_it_went(rows: list[Row]) -> Iterator[Finding]:
    """From one agent's rows of `marts.outcomes`. The terminal has the simulators' only where there are no people."""
    has_people = any(row["user_kind"] == "human" for row in rows)
    for overall in (row for row in rows if row["kind"] == "all"):
        own = [row for row in rows if all(row[name] == overall[name] for name in ("simulator", "outcome"))]
        findings = [_overall(overall)]
        if overall["episodes"] and not overall["simulator"]:
            findings += filter(None, (_worst(own, "tag"), _worst(own, "attribute"), _over_time(overall, own)))
        for finding in findings:
            finding.in_terminal &= not (has_people and overall["simulator"])
            yield finding


def _finding(row: Row, claim: str, *caveats: str | None, **fields: object) -> Finding:
    figures = {name: value for name, value in row.items() if name in _SCOPE or isinstance(value, int | float)}
    named = f"{row['dimension']}: {row['group_name']}"
    part = {"day": {"day": row["group_name"]}, "tag": {"tag": named}, "attribute": {"group": named}}.get(
        row["kind"], {}
    )
    first = f"went: {row['outcome']}: {'yes' if row['lower_is_better'] else 'no'}" if row["is_rate"] else None
    counted = behind(row, row["episodes"], went=row["outcome"], first=first, **part) if row["episodes"] else {}
    return from_row("outcomes", figures, claim, *caveats, **counted | fields)


def _overall(row: Row) -> Finding:
    about, missing = f"With {row['simulator'] or 'people'}, {row['outcome']}", row["missing"]
    ask = "`simgap judge` asks the questions of [outcomes]. For people's chats it needs allow_human_text = true."
    step = ask if row["source"] == "judge" and missing else None
    if not row["episodes"]:
        return _finding(row, f"{about} is not worked out yet.", next_step=step)
    people = f" of {row['participants']:,} people" if (row["participants"] or row["episodes"]) < row["episodes"] else ""
    claim = f"{about} is {_figure(row)}, in {row['episodes']:,} chat{'s' * (row['episodes'] > 1)}{people}."
    lacking = f"{missing:,} more lack it, and may have gone otherwise." if missing else None
    is_waiting = missing > row["episodes"] / 20
    return _finding(
        row,
        claim,
        lacking,
        *_of_the_judge(row),
        next_step=step if is_waiting else None,
        names_small_group=not row["is_shareable"],
    )


def _of_the_judge(row: Row) -> Iterator[str]:
    if row["is_corrected"]:
        yield f"That is corrected by {row['labels']:,} labels, from {outcome_value(row['raw_mean'], row)}."
        if row["is_rate"]:
            agreement = f"{percent(row['agreement'])} of them, where chance gives {percent(row['chance_agreement'])}"
            yield f"The {row['source']} agrees with {agreement}."
        if row["labels_are_selected"]:
            yield "Do not rely on it: the labelled chats went otherwise than the rest, so they are no random sample."
        else:
            yield "It holds if the labelled chats are a random sample."
    elif row["reason"]:
        yield f"The {row['source']} is unchecked, and {row['reason']}."
    elif row["source"] == "judge":
        yield f"The judge is unchecked here. {_NOT_FOR_SIMULATORS}" if row["simulator"] else _UNCHECKED


def _figure(row: Row) -> str:
    low, high = (outcome_value(row[name], row) for name in ("ci_low", "ci_high"))
    return outcome_value(row["mean"], row) + ("" if row["ci_low"] is None else f" (95% interval {low} to {high})")


def _loss(row: Row) -> float:
    return float(row["gap"]) * (1 if row["lower_is_better"] else -1)


def _worst(rows: list[Row], kind: str) -> Finding | None:
    """The widest gap that is beyond noise, or else the one that comes nearest to that."""
    tested = [row for row in rows if row["kind"] == kind and row["p_value"] is not None]
    if not (worse := [one for one in tested if _loss(one) > 0]):
        return None
    clear = [row for row in worse if row["p_value"] < ALPHA]
    row = min(clear or worse, key=lambda one: -_loss(one) if clear else one["p_value_raw"])
    if kind == "day" and not clear:
        return None
    others = [one for one in tested if one["dimension"] == row["dimension"] and one is not row and kind != "day"]
    largest = max(others, key=lambda one: one["episodes"], default=None)
    within = "Within topics, it" if row["allows_for_topic"] else "That"
    test = f"{outcome_gap(row['gap'], row)} against the rest; {p_value(row['p_value'])} after correction"
    test += "" if clear else f", {row['p_value_raw']:.3f} before"
    whose = f"{row['dimension']} {row['group_name']}"
    noun = {"attribute": "group of people"}.get(kind, kind)
    lead = f"{row['outcome']} is worst for {whose}" if clear else f"No {noun} is worse in {row['outcome']} beyond noise"
    start = f"{lead}:" if clear else f"{lead}. The nearest is {whose}:"
    beside = f", against {outcome_value(largest['mean'], row)} for {largest['group_name']}" if largest else ""
    claim = f"{start} {_figure(row)} in {row['episodes']:,} chats{beside}. {within} is {test}{_to_read(row)}."
    more = f"{len(clear) - 1} more are worse beyond noise, in marts.outcomes." if len(clear) > 1 else None
    named = [one for one in (row, largest) if one]
    groups = [(outcome_attribute(row["outcome"], row["dimension"]), one["group_name"]) for one in named]
    return _finding(row, claim, more, of_groups=groups, without_figures=f"{lead}.")


def _over_time(overall: Row, rows: list[Row]) -> Finding | None:
    if overall["change_p_value"] is not None and overall["change_p_value"] < ALPHA:
        day, moved = str(overall["changed_on"]), outcome_gap(overall["change"], overall)
        after = [one for one in rows if one["kind"] == "day" and one["group_name"] >= day and one["examples"]]
        row: Row = overall | {"examples": after[0]["examples"] if after else []}
        test = f"{p_value(overall['change_p_value'])} after correction"
        return _finding(row, f"{row['outcome']} moved {moved} from about {day} on, with {test}{_to_read(row)}.")
    if odd_day := _worst(rows, "day"):
        return odd_day
    if overall["change_p_value"] is None:
        return None
    claim = f"{overall['outcome']} shows no change over time beyond noise."
    return _finding(overall | {"examples": []}, claim, in_terminal=False)


def _to_read(row: Row) -> str:
    return f" (simgap show {row['examples'][0][:10]})" if row["examples"] else ""


def stands_in(row: Row) -> Finding:
    """From `marts.outcome_calibration`."""
    can = {"can_stand_in": "can", "cannot_stand_in": "cannot", "undecided": "is not shown to"}[row["verdict"]]
    because = f", because {row['reason']}" if row["reason"] else ""
    claim = f"{row['simulator']} {can} stand in for your customers on {row['outcome']}{because}."
    claim += f" It gives {outcome_value(row['mean'], row)}, and {row['pairs']:,} chats with the same goals gave"
    claim += f" {outcome_value(row['human_mean'], row)}."
    if row["ci_low"] is not None:
        ends = " to ".join(outcome_gap(row[name], row) for name in ("ci_low", "ci_high"))
        claim += f" The gap's 95% interval is {ends}, and the margin ±{outcome_gap(row['margin'], row)[1:]}."
    judge = None
    if row["source"] == "judge":
        checked = f"The judge agrees with {percent(row['agreement'])} of people's labels. {_NOT_FOR_SIMULATORS}"
        judge = _UNCHECKED if row["agreement"] is None else checked
    is_open = row["verdict"] == "undecided" and not row["reason"]
    step = "To settle whether a simulator stands in, make tasks of more chats and simulate them." if is_open else None
    examples = list(filter(None, [row["example_episode_id"]]))
    return from_row(
        "outcome_gap",
        row,
        claim,
        judge,
        examples=examples,
        next_step=step,
        verdict=VERDICTS[row["verdict"]],
        **behind(row, None, went=row["outcome"]),
        names_small_group=row["participants"] < MIN_GROUP,
    )


def shifted(row: Row) -> Finding:
    """From `marts.outcome_history`. The terminal shows it only after a run of that batch."""
    about = f"{series_name(row)}{' (synthetic)' if row['is_synthetic'] else ''}, batch {row['batch']}"
    claim = f"{about}: {row['outcome']} moved {outcome_gap(row['shift'], row)}, to {outcome_value(row['mean'], row)}."
    step = "Read episodes of the batch whose outcome moved."
    return from_row(
        "shift",
        row,
        claim,
        next_step=step,
        attribute=row["outcome"],
        in_terminal=False,
        **behind(row, row.get("episodes"), batch=row["batch"], went=row["outcome"]),
    )
