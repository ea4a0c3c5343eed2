"""The marts' rows as plain sentences, for the terminal and the report. They claim only what the rows show."""

from collections.abc import Iterator

from simgap.figures import Row, gap_interval, interval, listed, p_value, percent, points, series_name

ALPHA = 0.05
_CROSSED = " × "
# Doubts that every figure of an agent hangs on, so they are said before any.
_UNDERMINING = {
    "no_tool_calls": "hold no tool call that ran, and are graded as if the agent did nothing",
    "conversations_do_not_fit_tasks": "seem to be of other tasks than their ids say",
}
UNDERMINING = tuple(_UNDERMINING)


def stand_in(row: Row) -> str:
    """From `marts.calibration`, for everyone."""
    name, low, high = row["simulator"], row["gap_ci_low"], row["gap_ci_high"]
    if row["verdict"] is None:
        return f"{name}: too few tasks or people in common to say how far it is from people."
    margin = f"±{100 * row['margin']:g} points"
    gap = row["signed_gap"]
    way = f"{'over' if gap > 0 else 'under'}states their success by {100 * abs(gap):.1f} points"
    shifted, miscalibrated = low > 0 or high < 0, row["p_value"] < ALPHA
    if row["verdict"] == "can_stand_in":
        return f"{name} can stand in for people: its gap is within {margin}, and no miscalibration is found."
    if row["verdict"] == "cannot_stand_in":
        why = f"it {way}" + (", and its ECE is beyond noise" if miscalibrated else "")
        why = why if shifted else "its ECE is beyond noise, though its gap is not"
        return f"{name} cannot stand in for people: {why}."
    more = f"Settling {margin} takes at least {row['data_needed']} times the tasks and people."
    if shifted:
        return f"{name} is undecided: it {way}, which is beyond noise but may be within the margin. {more}"
    bound = 100 * max(-low, high)
    return f"{name} is undecided: its gap is not distinguishable from noise, but could be {bound:.0f} points. {more}"


def _groups_off(rows: list[Row]) -> list[Row]:
    """Those that a simulator cannot stand in for, widest gap first. Crossed ones only where there is no other."""
    off = [row for row in rows if row["verdict"] == "cannot_stand_in" and row["attribute"] != "all"]
    return sorted([row for row in off if _CROSSED not in row["attribute"]] or off, key=lambda r: -abs(r["signed_gap"]))


def for_whom_not(rows: list[Row]) -> str | None:
    """From one simulator's groups in `marts.calibration`."""
    judged = [row for row in rows if row["verdict"] and row["attribute"] != "all"]
    if not judged:
        return None
    if not (off := _groups_off(rows)):
        return (
            f"{judged[0]['simulator']} is not shown to be off for any one group, which may only mean too little data."
        )
    groups = [f"{row['attribute']} {row['group_name']} ({points(row['signed_gap'])})" for row in off]
    return f"{off[0]['simulator']} cannot stand in for {listed(groups, 4)}."


def widest_gap(rows: list[Row]) -> str | None:
    """From the groups of a simulator that cannot stand in for people as a whole."""
    row = next(iter(_groups_off(rows)), None)
    if row is None or _CROSSED in row["attribute"]:
        return None
    return (
        f"{row['simulator']} is off for people as a whole. Of the groups where that shows, its gap is widest for "
        f"{row['attribute']} {row['group_name']}: {points(row['signed_gap'])} points "
        f"(95% interval {gap_interval(row, 'gap_')})."
    )


def closest(calibration: list[Row], pairs: list[Row]) -> str | None:
    """The one that others are least ahead of, by the tested measure."""
    # A simulator with a few tasks can look closest by luck alone.
    most = max(row["tasks"] for row in calibration)
    rivals = {row["simulator"] for row in calibration if 2 * row["tasks"] >= most}
    tested = [
        row
        for row in pairs
        if row["brier_difference"] is not None and {row["simulator"], row["other_simulator"]} <= rivals
    ]
    if not tested:
        return None
    best = min(tested, key=lambda row: max(r["brier_difference"] for r in tested if r["simulator"] == row["simulator"]))
    name = best["simulator"]
    beaten = {row["other_simulator"] for row in tested if row["simulator"] == name == row["closer"]}
    if not (tied := sorted(rivals - beaten - {name})):
        return f"Closest to people: {name}; task by task, its lead is beyond noise."
    # A lead that may be noise is worth naming only where the gap and the verdict point the same way.
    gap = {row["simulator"]: abs(row["signed_gap"]) for row in calibration}
    rejected = {row["simulator"] for row in calibration if row["verdict"] == "cannot_stand_in"}
    if gap[name] <= min(gap[other] for other in tied) and (name not in rejected or rejected.issuperset(tied)):
        return f"Closest to people: {name}, though task by task its lead over {listed(tied)} may be noise."
    return f"These tasks do not show which of {listed(sorted([name, *tied]))} is closest to people."


def corrected(row: Row) -> str:
    """From `marts.corrected_success`."""
    if row["corrected_rate"] is None:
        return f"There is no corrected success rate from {row['simulator']}: {row['reason']}."
    rate = f"Success with people on exactly these {row['all_tasks']} tasks, corrected with {row['simulator']}"
    saved = 1 - row["human_episodes"] / row["effective_episodes"]
    worth = f"Its variance is {saved:.0%} less than that of people's episodes alone."
    alone = f"which give {percent(row['human_rate'])} ({interval(row, 'human_')}) for the same tasks"
    gain = worth if row["gains"] else f"It gains nothing on people's episodes alone, {alone}: {row['no_gain_because']}."
    caveat = f" But {row['caveat']}." if row["caveat"] else ""
    return f"{rate}: {percent(row['corrected_rate'])} (95% interval {interval(row)}). {gain}{caveat}"


def robustness(row: Row) -> str:
    """From `marts.robustness`."""
    noise = "beyond noise" if row["spread_p_value"] < ALPHA else "not distinguishable from noise"
    spread = f"{100 * row['spread']:.1f} points (95% interval {interval(row, 'spread_')})"
    return f"On {row['tasks']} common tasks, success moves by {spread} with the simulator, which is {noise}."


def worst_group(rows: list[Row]) -> str:
    """Among single attributes: the lowest of many small crossed cells is mostly luck."""
    tested = [row for row in rows if row["p_value"] is not None]
    if not tested:
        return "No two groups have 5 people each on common tasks, so none are compared."
    beyond_noise = [row for row in tested if row["p_value_study"] < ALPHA]
    found = [row for row in beyond_noise if _CROSSED not in row["attribute"]] or beyond_noise
    if not found:
        rated = [row for row in rows if row["success_rate"] is not None]
        lowest = min(rated, key=lambda row: (_CROSSED in row["attribute"], row["success_rate"]))
        name = f"{lowest['attribute']} {lowest['group_name']} ({percent(lowest['success_rate'])})"
        return f"Lowest group: {name}. No gap between groups is distinguishable from noise."
    row = max(found, key=lambda row: abs(row["adjusted_gap"]))
    worse, better = (row["group_name"], row["reference_group"])[:: 1 if row["adjusted_gap"] < 0 else -1]
    low, high = sorted(
        100 * row[f"adjusted_ci_{end}"] * (1 if row["adjusted_gap"] > 0 else -1) for end in ("low", "high")
    )
    p, same = p_value(row["p_value_study"]), "tasks" if row["adjusted_for"] == "task" else "levels"
    return (
        f"Fares worst: {row['attribute']} {worse}, {100 * abs(row['adjusted_gap']):.1f} points below {better} on the "
        f"same {same} (95% interval {low:.1f} to {high:.1f}; {p} after Holm's correction). That is beyond noise."
    )


def persona(row: Row) -> str:
    """From `marts.persona_disparities`."""
    simulated, human = points(row["simulated_gap"]), points(row["human_gap"])
    gaps = f"{simulated} points for the personas of {row['family']}, and {human} for people"
    verdict = {
        "matches": "They match, within the margin",
        "differs": "The personas do not reproduce it",
        "undecided": "The difference is not distinguishable from noise, nor shown to be small",
    }[row["verdict"]]
    return f"{row['group_name']} against {row['reference_group']} is {gaps}. {verdict}."


def ranking(row: Row) -> str:
    """From `marts.rankings`."""
    who = f"{row['simulator']} and {row['other_simulator'] or 'people'}"
    if row["verdict"] == "holds":
        return f"{who} rank the {row['agents']} agents alike, beyond noise."
    if row["verdict"] == "changes":
        return (
            f"{who} rank the agents differently, beyond noise: only {row['simulator']} has {listed(row['reversals'])}."
        )
    settled = f"{row['agreed_beyond_noise']} of {row['pairs']} pairs of agents"
    return f"{who} agree beyond noise on {settled}, and disagree beyond it on none."


def trend(row: Row) -> str:
    """From `marts.capability_trends`."""
    what = (
        f"the gap of {row['simulator']}"
        if row["attribute"] == "all"
        else f"{row['measure'].replace('_', ' ')} by {row['attribute']}"
    )
    moves = f"{'rises' if row['rho'] > 0 else 'falls'} as capability rises"
    moves = moves if row["p_value"] < ALPHA else "has no trend in capability that is distinguishable from noise"
    bends = max(row["p_value"], row["changepoint_p_value"] or 1.0) < ALPHA
    bend = f" Its slope changes near {row['changepoint']:.2f}." if bends else ""
    return f"Over {row['agents']} agents, {what} {moves} (ρ = {row['rho']:+.2f}, {p_value(row['p_value'])}).{bend}"


def label_agreement(row: Row) -> str:
    """From `marts.label_agreement`."""
    start = f"On {row['benchmark']}, the {row['layer']} decided {row['decided']} of {row['labelled']} labelled failures"
    if row["agreement"] is None:
        return f"{start}."
    kappa = "" if row["kappa"] is None else f"; κ = {row['kappa']:.2f}"
    return f"{start}, and agreed on {percent(row['agreement'])} (95% interval {interval(row)}{kappa})."


def beside_the_official_rate(row: Row) -> Iterator[str]:
    name = row["simulator"] or "people"
    if row["reward_trusted"]:
        yield f"{name}: rests on recorded rewards, which no replay has checked."
    if row["unjudged"]:
        rate = f"{percent(row['database_success_rate'])} of all {row['database_episodes']:,} episodes"
        yield f"{name}: tasks with unjudged assertions are left out. On the database alone, success is {rate}."
    if not row["reward_trusted"] and row["lenient_success_rate"] != row["success_rate"]:
        yield f"{name}: {percent(row['lenient_success_rate'])} if list order and number format are forgiven."


def doubt(row: Row) -> str:
    about = f"{series_name(row)}: " if row["agent"] else ""
    example = f" (simgap show {row['example_episode_id'][:10]})" if row["example_episode_id"] else ""
    return f"{about}{row['detail']}{example}."


def undermining(row: Row) -> str:
    """From `marts.data_quality`."""
    why = f"{row['affected']:,} episodes {_UNDERMINING[row['check_name']]}"
    return f"Do not rely on the figures with {row['simulator'] or 'people'}: {why}. See the warning below."


def why_no_comparison(success: list[Row], who: str = "No agent has") -> str:
    human, simulated = (
        {f"{row['agent']} on {row['benchmark']}" for row in success if row["user_kind"] == kind and row["episodes"]}
        for kind in ("human", "simulated")
    )
    if human & simulated:
        return (
            "People and simulators have no task in common, so nothing is calibrated. "
            'Set tasks = "human" in study.toml, then `simgap run`.'
        )
    lack = f"{who} both human and simulated episodes, so nothing is calibrated."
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
