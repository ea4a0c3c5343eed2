"""Each mart's rows as findings, in plain sentences. They claim only what the rows show."""

import math
import shlex

from simgap._util.figures import Row, gap_interval, interval, listed, p_value, percent, points, series_name
from simgap.episode.participants import CROSSED
from simgap.report.findings.behind import ANY, SCORED, against_people, behind, of_group, user_of
from simgap.report.findings.finding import Finding, Kind, about_groups, from_row

ALPHA = 0.05
_INGEST_AGAIN = "`simgap retract` the file that makes figures unreliable, then ingest a corrected one."
# The checks of `marts.data_quality` that make all of a user's figures unreliable: why, and what to do.
UNRELIABLE = {
    "no_tool_calls": ("hold no tool call that ran, and are graded as if the agent did nothing", _INGEST_AGAIN),
    "conversations_do_not_fit_tasks": ("seem to be of other tasks than their ids say", _INGEST_AGAIN),
    "hangs_up": (
        "end with the user's first or second message, before anything is done",
        "Read how that simulator's conversations end, and mend its prompt or model under a new name.",
    ),
    "broken_set_up": (
        "ended on a limit of a model or its server, so the rest are not a fair sample",
        "`simgap check` finds the limit that ended those episodes. Raise it, then run a new batch.",
    ),
}
OWN_OUTCOME = "To learn whether a simulator's chats go as your customers' did, add an [outcomes.NAME] to study.toml."


def success_rate(row: Row) -> Finding:
    """From `marts.success`. Its caveats give the rates that other ways of counting would."""
    name = row["simulator"] or "people"
    caveats = []
    if row["reward_trusted"]:
        caveats.append(f"{name}: rests on recorded rewards, which no replay has checked.")
    if row["unjudged"]:
        rate = f"{percent(row['database_success_rate'])} of all {row['database_episodes']:,} episodes"
        alone = f" On the database alone, success is {rate}." if row["database_episodes"] else ""
        caveats.append(f"{name}: tasks with unjudged assertions are left out.{alone}")
    if not row["episodes"]:
        return from_row("success", row, f"With {name}: no episode is scored, so there is no rate.", *caveats)
    if not row["reward_trusted"] and row["lenient_success_rate"] != row["success_rate"]:
        caveats.append(f"{name}: {percent(row['lenient_success_rate'])} if list order and number format are forgiven.")
    ours, upstream = percent(row["success_rate"]), row["upstream_success_rate"]
    if upstream is not None and percent(upstream) != ours:
        caveats.append(
            f"{name}: τ-bench itself would report {percent(upstream)}, because it counts episodes that ended in an "
            f"error as failures. The {ours} here leaves them out."
        )
    claim = f"With {name}: {ours} (95% interval {interval(row)})."
    return from_row("success", row, claim, *caveats, **behind(row, row["episodes"], outcome=SCORED))


def score(users: list[Row], scope: Row) -> Finding:
    """The answer where no simulator can be set against people. From the rows of `marts.success` that have a rate."""
    low, high = (end(users, key=lambda row: row["success_rate"]) for end in (min, max))
    claim = (
        f"{scope['agent']} succeeds in {percent(low['success_rate'])} of episodes with {low['simulator'] or 'people'}"
    )
    if low is high:
        claim += f" (95% interval {interval(low)})."
    else:
        claim += f", and in {percent(high['success_rate'])} with {high['simulator'] or 'people'}."
    listed_users = [user_of(row["simulator"]) for row in users]
    counted = behind(
        scope, sum(row["episodes"] for row in users), user=listed_users, outcome=SCORED, first="outcome: failure"
    )
    return from_row("score", scope, claim, **counted)


def difficulty_levels(rows: list[Row]) -> Finding:
    """From one simulator's rows of `marts.calibration_levels`."""
    # By the rate itself: its level is rounded, and would call 2 passes in 4 trials 60%.
    where = "people on the tasks where it scores"
    off = "; ".join(f"{row['direction']} {where} {row['simulated_rate']:.0%}" for row in rows if row["direction"])
    banded = [row for row in rows if row["expected_low"] is not None]
    outside = sum(not row["expected_low"] <= row["human_rate"] <= row["expected_high"] for row in banded)
    claim = f"People's success is outside the band at {outside} of {len(banded)} levels."
    if off:
        row = next(row for row in rows if row["direction"])
        claim += f" Beyond noise, the simulator {off}."
        return from_row("difficulty", row, claim, **against_people(row), in_terminal=False)
    if outside:
        claim += " Allowing for the number of levels, no one of them is beyond noise alone."
    else:
        claim = "People's success is inside the band at every level. With few episodes, even a wide gap would be."
    return from_row("difficulty", rows[0], claim, in_terminal=False)


def corrected_success(row: Row) -> Finding:
    """From `marts.corrected_success`."""
    if row["corrected_rate"] is None:
        claim = f"There is no corrected success rate from {row['simulator']}: {row['reason']}."
        return from_row("corrected_success", row, claim, in_terminal=False)
    if row["caveat"]:
        claim = f"There is no corrected success rate from {row['simulator']} to rely on: {row['caveat']}."
        step = "If people's tasks were drawn at random, say so with random_tasks = true under [analysis]."
        return from_row("corrected_success", row, claim, next_step=step, in_terminal=False)
    rate = f"People's success on these {row['all_tasks']} tasks, estimated from their episodes and {row['simulator']}'s"
    saved = 1 - row["human_episodes"] / row["effective_episodes"]
    worth = f"That is more precise than people's episodes alone: its variance is {saved:.0%} less."
    alone = f"which give {percent(row['human_rate'])} ({interval(row, 'human_')}) for the same tasks"
    gain = worth if row["gains"] else f"It gains nothing on people's episodes alone, {alone}: {row['no_gain_because']}."
    claim = f"{rate}: {percent(row['corrected_rate'])} (95% interval {interval(row)})."
    return from_row("corrected_success", row, claim, gain, in_terminal=False)


def simulator_spread(row: Row) -> Finding:
    """From `marts.robustness`, where each of an agent's rows has the same spread."""
    noise = "beyond noise" if row["spread_p_value"] < ALPHA else "not distinguishable from noise"
    spread = f"{100 * row['spread']:.1f} points (95% interval {interval(row, 'spread_')})"
    claim = f"On {row['tasks']} common tasks, the choice of simulator moves success by {spread}, which is {noise}."
    return from_row("spread", row, claim)


def worst_group(rows: list[Row]) -> Finding:
    """From `marts.disparities`. Among single attributes: the lowest of many small crossed cells is mostly luck."""
    tested = [row for row in rows if row["p_value"] is not None]
    if not tested:
        # Without a row's numbers, which would be those of a group too small to show.
        agent = {name: rows[0][name] for name in ("benchmark", "agent", "is_synthetic")}
        return from_row(
            "groups",
            agent,
            "No two groups have 5 people each on enough common tasks to be compared.",
            in_terminal=False,
        )
    beyond_noise = [row for row in tested if row["p_value_study"] < ALPHA]
    found = [row for row in beyond_noise if CROSSED not in row["attribute"]] or beyond_noise
    if not found:
        rated = [row for row in rows if row["success_rate"] is not None]
        row = min(rated, key=lambda row: (CROSSED in row["attribute"], row["success_rate"]))
        lowest = f"Lowest group: {row['attribute']} {row['group_name']}"
        claim, noise = (
            f"{lowest} ({percent(row['success_rate'])}).",
            "No gap between groups is distinguishable from noise.",
        )
        return from_row("groups", row, claim, noise, **about_groups([row], f"{lowest}."), **of_group(row))
    row = max(found, key=lambda row: abs(row["adjusted_gap"]))
    sign = 1 if row["adjusted_gap"] > 0 else -1
    better, worse = (row["group_name"], row["reference_group"])[::sign]
    low, high = sorted(100 * sign * row[f"adjusted_ci_{end}"] for end in ("low", "high"))
    p, same = p_value(row["p_value_study"]), "tasks" if row["adjusted_for"] == "task" else "levels"
    claim = (
        f"Fares worst: {row['attribute']} {worse}, {100 * abs(row['adjusted_gap']):.1f} points below {better} on the "
        f"same {same} (95% interval {low:z.1f} to {high:z.1f}; {p}, allowing for the number of groups). "
        "That is beyond noise."
    )
    theirs = next(one for one in rows if (one["attribute"], one["group_name"]) == (row["attribute"], worse))
    plain = f"Fares worst: {row['attribute']} {worse}, below {better} on the same {same}. That is beyond noise."
    return from_row("groups", row, claim, group_name=worse, **about_groups([row], plain), **of_group(theirs))


def interaction(row: Row) -> Finding:
    """From `marts.disparity_tests`."""
    first, second = row["attribute"], row["stratum_attribute"]
    noise = "beyond" if row["p_value_study"] < ALPHA else "not distinguishable from"
    claim = f"How the gap by {first} varies with {second} is {noise} noise."
    return from_row("interaction", row, claim, attribute=f"{first}{CROSSED}{second}", in_terminal=False)


def persona_gap(row: Row, margin: float) -> Finding:
    """From `marts.persona_disparities`."""
    simulated, human = points(row["simulated_gap"]), points(row["human_gap"])
    gaps = f"{simulated} points when {row['family']} plays them as personas, and {human} among people"
    verdict = {
        "matches": "The two match, within the margin",
        "differs": "The personas do not reproduce the difference between people",
        "undecided": "The difference is not distinguishable from noise, nor shown to be small",
    }[row["verdict"]]
    more = None
    if row["verdict"] == "undecided":
        times = max(2, math.ceil(((row["ci_high"] - row["ci_low"]) / 2 / margin) ** 2))
        more = f"Settling it takes at least {times} times the tasks, people and trials, and so their cost."
    claim = f"Success for {row['group_name']} minus {row['reference_group']} is {gaps}. {verdict}."
    plain = f"{row['group_name']} against {row['reference_group']}, among people and as personas. {verdict}."
    return from_row("groups", row, claim, more, **about_groups([row], plain), in_terminal=False)


def agent_ranking(row: Row, in_terminal: bool) -> Finding:
    """From `marts.rankings`."""
    if row["verdict"] == "holds":
        how = f"rank the {row['agents']} agents alike, beyond noise"
    elif row["verdict"] == "changes":
        how = f"rank the agents differently, beyond noise: only {row['simulator']} has {listed(row['reversals'])}"
    else:
        settled = f"{row['agreed_beyond_noise']} of {row['pairs']} pairs of agents"
        how = f"put {settled} in the same order, beyond noise. The order of the other pairs is not settled"
        how = f"are not shown to rank the agents alike or differently: {row['reason']}" if row["reason"] else how
    claim = f"{row['simulator']} and {row['other_simulator'] or 'people'} {how}."
    step = "`simgap compare A B` says what would settle a pair of agents." if row["verdict"] == "undecided" else None
    return from_row("ranking", row, claim, in_terminal=in_terminal, next_step=step)


def agent_pair(row: Row) -> Finding:
    """From `marts.agent_pairs`."""
    noise = "beyond noise" if row["p_value"] < ALPHA else "not distinguishable from noise"
    claim = (
        f"With {row['simulator'] or 'people'}, {row['agent']} is {points(row['difference'])} points from "
        f"{row['other_agent']} on {row['tasks']} tasks (95% interval {gap_interval(row)}), which is {noise}."
    )
    command = shlex.join(["simgap", "compare", row["other_agent"], row["agent"]])
    errors = None
    if row["errors"] or row["other_errors"]:
        errors = (
            f"They have {row['errors']:,} and {row['other_errors']:,} errors, and with those as failures it is "
            f"{points(row['difference_with_errors'])} points."
        )
    step = f"`{command}` lists the tasks that were fixed or broken."
    user, agents = user_of(row["simulator"]), [row["agent"], row["other_agent"]]
    counted = behind(row, None, agents=agents, common=user, outcome=SCORED)
    return from_row("agents", row, claim, errors, agent=None, next_step=step, **counted)


def capability_trend(row: Row) -> Finding:
    """From `marts.capability_trends`."""
    by_group = f"{row['measure'].replace('_', ' ')} by {row['attribute']}"
    what = f"the gap of {row['simulator']}" if row["attribute"] == "all" else by_group
    moves = f"{'grows' if row['rho'] > 0 else 'shrinks'} as agents get more capable"
    moves = moves if row["p_value"] < ALPHA else "shows no clear trend as agents get more capable"
    bends = max(row["p_value"], row["changepoint_p_value"] or 1.0) < ALPHA
    bend = f" Its slope changes near {row['changepoint']:.2f}." if bends else ""
    figures = f"rank correlation {row['rho']:+z.2f}, {p_value(row['p_value'])}"
    claim = f"Over {row['agents']} agents, {what} {moves} ({figures}).{bend}"
    return from_row("trend", row, claim, in_terminal=False)


def label_agreement(row: Row) -> str:
    """From `marts.label_agreement`."""
    start = f"On {row['benchmark']}, the {row['layer']} decided {row['decided']} of {row['labelled']} labelled failures"
    if row["agreement"] is None:
        return f"{start}."
    kappa = "" if row["kappa"] is None else f"; κ = {row['kappa']:z.2f}"
    return f"{start}, and agreed on {percent(row['agreement'])} (95% interval {interval(row)}{kappa})."


def data_quality(row: Row) -> Finding:
    """A warning or a note from `marts.data_quality`, with the number of episodes that are `listed` for it."""
    about = f"{series_name(row)}: " if row["agent"] else ""
    example = f" (simgap show {row['example_episode_id'][:10]})" if row["example_episode_id"] else ""
    kind: Kind = "note" if row["severity"] == "info" else "warning"
    return from_row(
        kind,
        row,
        f"{about}{row['detail']}{example}.",
        in_terminal=kind == "warning",
        names_small_group=row["check_name"] == "no_reference_group",
        **_doubted(row),
    )


def _doubted(row: Row) -> Row:
    user = user_of(row["simulator"]) if row["user_kind"] else None
    return behind(row, row["listed"], user=user, doubt=row["check_name"], batch=ANY) if row.get("listed") else {}


def unreliable_figures(row: Row) -> Finding:
    """From a row of `marts.data_quality` whose check is in `UNRELIABLE`."""
    why, step = UNRELIABLE[row["check_name"]]
    claim = f"Do not rely on the figures with {row['simulator'] or 'people'}: {row['affected']:,} episodes {why}."
    return from_row(
        "unreliable",
        row,
        claim,
        next_step=step,
        verdict=("bad", "Do not rely on it"),
        **_doubted(row),
    )


def no_comparison(success: list[Row], scope: Row) -> Finding:
    """Why no simulator is compared with people: for the agent in `scope`, or for any if it is empty."""
    human, simulated = (
        {f"{row['agent']} on {row['benchmark']}" for row in success if row["user_kind"] == kind and row["episodes"]}
        for kind in ("human", "simulated")
    )
    who = "This agent does not have" if scope else "No agent has"
    claim = f"{who} both human and simulated episodes, so no gap can be measured."
    if human & simulated:
        claim = "People and simulators have no task in common, so no gap can be measured."
        step = 'Set tasks = "human" in study.toml, then `simgap run`.'
    elif human and simulated:
        claim += f" People talked to {', '.join(sorted(human))}; simulators to {', '.join(sorted(simulated))}."
        step = "If those are one agent, ingest again with the same --agent and --benchmark."
    elif human and (played := [row["simulator"] for row in success if row["simulator"] and row["ungraded"]]):
        claim = f"The episodes of {listed(played)} have no verdict, so no gap in success can be measured."
        step = OWN_OUTCOME
    elif human and all(row["reward_trusted"] for row in success if row["episodes"]):
        step = "No pack has these tasks, so `simgap run` cannot play them. Ingest a simulator's episodes on them, or "
        step += "write a pack with `simgap benchmark new`."
    elif human:
        step = "Put that agent's name and a simulator in study.toml, then `simgap run`."
    elif simulated:
        step = "Add people's transcripts: `simgap ingest FILE --human --agent NAME`, with the agent's name above."
    else:
        claim, step = "There are no scored episodes yet.", "Add some with `simgap ingest` or `simgap run`."
    # A team that has only simulators knows so, and is not told at every run.
    return from_row(
        "no_comparison", scope, claim, next_step=step, in_terminal=not scope and bool(human or not simulated)
    )
