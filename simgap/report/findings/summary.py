"""From a warehouse to its findings. This module decides what is worth saying, and in which order."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from simgap._util.figures import Row, percent
from simgap.report.findings import (
    behaviour,
    failures,
    faults,
    history,
    next_turn,
    outcomes,
    scores,
    sentences,
    standing_in,
    tuning,
)
from simgap.report.findings.decision import decide
from simgap.report.findings.finding import Finding, from_row
from simgap.scoring.behaviour.words import WordLists
from simgap.warehouse.connection import connect, records

# Past this many agents with people, the terminal shows only the best-studied one in full.
IN_FULL = 3

_SERIES = "benchmark, agent, simulator"
# Simulated episodes that went the way of the simulator's gap, on the tasks where it is furthest from people.
_GAP_EXAMPLES = f"""
    SELECT {_SERIES}, success, min_by(episode_id, (-abs(gap), episode_id), 3) AS examples FROM (
        SELECT {_SERIES}, episode_id, success,
            avg(success::INT) OVER (PARTITION BY {_SERIES}, task_id)
            - avg(success::INT) FILTER (simulator IS NULL) OVER (PARTITION BY benchmark, agent, task_id) AS gap
        FROM core.episodes WHERE in_marts AND NOT task_differs
    ) WHERE if(success, gap > 0, gap < 0) GROUP BY ALL"""
_BATCH_EXAMPLES = f"""
    SELECT {_SERIES}, batch, min(episode_id, 3) FILTER (success) AS passed,
        min(episode_id, 3) FILTER (NOT success) AS failed, min(episode_id, 3) FILTER (status = 'error') AS broke
    FROM core.episodes GROUP BY ALL"""
_QUERIES = {
    "success": "FROM marts.success ORDER BY benchmark, agent, user_kind, simulator",
    "calibration": f"""FROM (SELECT *, signed_gap > 0 AS success FROM marts.calibration WHERE attribute = 'all')
        LEFT JOIN ({_GAP_EXAMPLES}) USING ({_SERIES}, success) ORDER BY simulator""",
    "by_group": "FROM marts.calibration WHERE attribute <> 'all' AND verdict NOT NULL ORDER BY attribute, group_name",
    "levels": "FROM marts.calibration_levels WHERE attribute = 'all' ORDER BY level",
    "corrected": "FROM marts.corrected_success WHERE attribute = 'all' ORDER BY simulator",
    "pairs": "FROM marts.simulator_pairs WHERE brier_difference NOT NULL ORDER BY simulator",
    "robustness": """SELECT benchmark, agent, tasks, is_synthetic, COLUMNS('^spread') FROM marts.robustness
        WHERE spread_p_value NOT NULL""",
    "groups": "FROM marts.disparities ORDER BY attribute, group_name",
    "interactions": "FROM marts.disparity_tests WHERE kind = 'interaction' AND p_value_study NOT NULL",
    "personas": "FROM marts.persona_disparities WHERE verdict NOT NULL ORDER BY p_value_raw",
    "passes": "FROM marts.pass_hat_k WHERE tasks_left_out = 0 AND k <= 8 ORDER BY simulator, k",
    # A persona plays one group, and is not meant to stand in for everyone. This mart has only the other simulators.
    "without_persona": f"SELECT DISTINCT {_SERIES} FROM marts.capability",
    "rankings": "FROM marts.rankings WHERE verdict NOT NULL ORDER BY other_kind, simulator, other_simulator",
    "agent_pairs": """FROM marts.agent_pairs WHERE p_value NOT NULL AND agent > other_agent
        ORDER BY user_kind, simulator""",
    "trends": """FROM marts.capability_trends WHERE rho NOT NULL AND measure <> 'cross_disparity'
        ORDER BY attribute <> 'all', simulator, attribute, measure""",
    "behaviour": behaviour.GAPS_QUERY,
    "goals": behaviour.GOALS_QUERY,
    "tuning": tuning.QUERY,
    **outcomes.QUERIES,
    **next_turn.QUERIES,
    **faults.QUERIES,
    "sources": failures.SOURCES_QUERY,
    "violations": failures.VIOLATIONS_QUERY,
    "history": f"""FROM marts.history LEFT JOIN ({_BATCH_EXAMPLES}) USING ({_SERIES}, batch)
        ORDER BY sequence, simulator""",
    "quality": """SELECT *, list_filter([example_episode_id], lambda id: id NOT NULL) AS examples, (
            SELECT count(DISTINCT episode_id) FROM marts.doubted_episodes d
            WHERE (d.check_name, d.benchmark, d.agent, d.user_kind, d.simulator)
                IS NOT DISTINCT FROM (q.check_name, q.benchmark, q.agent, q.user_kind, q.simulator)
        ) AS listed FROM marts.data_quality q WHERE NOT passed ORDER BY rowid""",
}
Marts = dict[str, list[Row]]
Summary = list[Finding]


def summarise(path: Path, words: WordLists | None = None) -> Summary:
    """Every finding of the warehouse file: each agent's, then those across agents, then warnings and flags.

    `words` are the study's word lists, by which a turn is chosen to show a habit.
    """
    with connect(path) as db:
        marts = {name: records(db, query) for name, query in _QUERIES.items()}
        marts["giveaways"] = behaviour.giveaways(db, words)
    findings = [finding for theirs in _split(marts, "benchmark").values() for finding in _of_benchmark(theirs)]
    if not any(one.table and one.in_terminal for one in findings):
        in_brief = {(row["benchmark"], row["agent"]) for row in _in_brief(marts["success"])}
        in_full = [row for row in marts["success"] if (row["benchmark"], row["agent"]) not in in_brief]
        findings += scores.table_of(in_full, marts["calibration"])
    findings += map(sentences.data_quality, marts["quality"])
    if not (marts["calibration"] or marts["outcome_gaps"] or _are_chats(marts["success"])):
        findings.append(sentences.no_comparison(marts["success"], {}))
    findings += map(outcomes.shifted, marts["outcome_shifts"])
    return findings + [flag for row in marts["history"] for flag in history.flags(row)]


def _split(marts: Marts, column: str) -> dict[str, Marts]:
    """The rows of each benchmark, agent or simulator that `marts.success` has."""
    parts: dict[str, Marts] = {row[column]: defaultdict(list) for row in marts["success"] if row[column]}
    for name, rows in marts.items():
        for row in rows:
            if row.get(column) in parts:
                parts[row[column]][name].append(row)
    return parts


def _are_chats(success: list[Row]) -> bool:
    return any(row["ungraded"] for row in success) and not any(row["episodes"] or row["unjudged"] for row in success)


def _scope(rows: list[Row], *columns: str) -> Row:
    return {name: rows[0][name] for name in columns} | {"is_synthetic": any(row["is_synthetic"] for row in rows)}


def _in_brief(success: list[Row]) -> Iterator[Row]:
    """People's row for each agent that the terminal leaves out."""
    for theirs in _split({"success": success}, "benchmark").values():
        people = [row for row in theirs["success"] if row["user_kind"] == "human"]
        if len(people) > IN_FULL:
            yield from sorted(people, key=lambda row: (row["episodes"], row["ungraded"]), reverse=True)[1:]


def _of_benchmark(marts: Marts) -> Iterator[Finding]:
    in_brief = {row["agent"]: row for row in _in_brief(marts["success"])}
    for agent, theirs in (agents := _split(marts, "agent")).items():
        # Also for an agent in brief, since the table across agents shows its figures.
        yield from (
            sentences.unreliable_figures(r) for r in theirs["quality"] if r["check_name"] in sentences.UNRELIABLE
        )
        for one in _of_agent(theirs):
            # With several agents, the table has their scores, and the report why each fails.
            is_detail = agent in in_brief or (len(agents) > 1 and one.kind in ("score", "success", "failures"))
            yield replace(one, in_terminal=False) if is_detail else one
    yield from _across_agents(marts, in_brief)


def _of_agent(marts: Marts) -> Iterator[Finding]:
    scope = _scope(marts["success"], "benchmark", "agent")
    writing = behaviour.writes_like_people(
        marts["behaviour"], marts["giveaways"], bool(marts["calibration"]), bool(marts["outcome_gaps"])
    )
    # `simgap tune` prints its own, and a night's log has no room for every earlier one.
    tuned = (replace(one, in_terminal=False) for one in tuning.did_tuning_help(marts["tuning"]))
    went = [*map(outcomes.stands_in, marts["outcome_gaps"]), *outcomes.how_it_went(marts["outcomes"])]
    turns = list(next_turn.says_what_people_said(marts["turns"], marts["turn_habits"], marts["turn_leaving"]))
    own_faults = faults.breaks_its_part(marts["faults"], marts["retries"])
    if _are_chats(marts["success"]):
        alone = behaviour.only_chats(marts["success"], scope, marts["goals"], bool(turns))
        yield from (*went, *turns, *(writing if marts["behaviour"] else [alone]), *own_faults, *tuned)
        return
    # Beside the decision, the terminal has room only for what bears on it.
    is_decided = bool(marts["calibration"])
    aside = partial(map, lambda one: replace(one, in_terminal=one.in_terminal and not is_decided))
    if is_decided:
        unreliable = {row["simulator"] for row in marts["quality"] if row["check_name"] in sentences.UNRELIABLE}
        yield decide(_candidates(marts), marts["by_group"], unreliable)
        yield from _calibration(marts)
    elif rated := [row for row in marts["success"] if row["episodes"]]:
        yield sentences.score(rated, scope)
    yield from (replace(sentences.success_rate(row), in_terminal=False) for row in marts["success"])
    yield from aside(map(sentences.simulator_spread, marts["robustness"][:1]))
    if not is_decided:
        yield from [] if marts["outcome_gaps"] else [sentences.no_comparison(marts["success"], scope)]
        for simulator, theirs in _split(marts, "simulator").items():
            if len(rates := [percent(row["pass_hat_k"]) for row in theirs["passes"]]) > 1:
                claim = f"Chance of passing k trials out of k (pass^k) with {simulator}, k = 1 to {len(rates)}: "
                yield from_row("success", theirs["passes"][-1], f"{claim}{', '.join(rates)}.")
    if marts["groups"]:
        yield sentences.worst_group(marts["groups"])
    margin = next((row["margin"] for row in marts["calibration"] if row["margin"]), 0.05)
    yield from (sentences.persona_gap(row, margin) for row in marts["personas"][:3])
    yield from map(sentences.interaction, marts["interactions"])
    yield from (*went, *writing, *aside(turns), *tuned)
    yield from aside(failures.why_it_fails(marts["sources"], marts["violations"]))
    yield from own_faults
    yield from history.latest_changes(marts["history"])


def _candidates(marts: Marts) -> list[Row]:
    """The rows of `marts.calibration` for the simulators that are meant to stand in for everyone."""
    without_persona = {row["simulator"] for row in marts["without_persona"]}
    rows = [row for row in marts["calibration"] if row["simulator"] in without_persona]
    hanging_up = {row["simulator"] for row in marts["quality"] if row["check_name"] == "hangs_up"}
    return [row | {"hangs_up": row["simulator"] in hanging_up} for row in rows or marts["calibration"]]


def _calibration(marts: Marts) -> Iterator[Finding]:
    simulators, rows = _split(marts, "simulator"), _candidates(marts)
    leading = list(map(standing_in.on_benchmark, rows))
    if serious := [row for row in leading if not row["hangs_up"]]:
        yield from standing_in.closest_simulator(serious, marts["pairs"])
    for row, lead in zip(rows, leading, strict=True):
        # The table has each verdict. What it lacks is what would settle an open one.
        yield replace(
            standing_in.calibration_verdict(row), in_terminal=lead["verdict"] != "cannot_stand_in" or len(rows) == 1
        )
        by_group = [] if row["hangs_up"] else simulators[row["simulator"]]["by_group"]
        yield from standing_in.group_verdicts(lead, list(map(standing_in.on_benchmark, by_group)), len(rows) == 1)
    yield from (sentences.difficulty_levels(theirs["levels"]) for theirs in simulators.values() if theirs["levels"])
    # By tasks, then by ECE. Not by the narrowest interval, which would owe part of its narrowness to luck.
    by_ece = sorted(rows, key=lambda row: row["ece"])
    if corrected := [one for row in by_ece for one in simulators[row["simulator"]]["corrected"]]:
        best = max(corrected, key=lambda row: (row["corrected_rate"] is not None, row["all_tasks"]))
        yield sentences.corrected_success(best)


def _across_agents(marts: Marts, in_brief: dict[str, Row]) -> Iterator[Finding]:
    """`in_brief` has people's row of `marts.success` for each agent that the terminal does not show in full."""
    simulators = sorted({row["simulator"] for row in marts["without_persona"] if row["agent"] in in_brief})
    if in_brief:
        claim = f"{len(in_brief)} more agents met people. The report has each."
        yield from_row("other_agents", _scope(list(in_brief.values()), "benchmark"), claim)
    # With more agents, the widest of many differences would be partly luck. The report shows them all.
    if len({row["agent"] for row in marts["success"]}) == 2:
        yield from map(sentences.agent_pair, marts["agent_pairs"][:4])
    against_people = [row for row in marts["rankings"] if row["other_kind"] == "human"]
    among_simulators = [row for row in marts["rankings"] if row["simulator"] < (row["other_simulator"] or "")]
    first = [row for row in against_people if not simulators or row["simulator"] in simulators] or among_simulators
    first = sorted(first, key=lambda row: row["verdict"] != "changes")[:4]
    for row in first + [row for row in against_people if row not in first]:
        yield sentences.agent_ranking(row, in_terminal=row in first and row["verdict"] == "changes")
    yield from map(sentences.capability_trend, marts["trends"])
