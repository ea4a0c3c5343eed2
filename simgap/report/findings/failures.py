"""Why an agent fails, and which rules of its policy it breaks."""

from collections import Counter

from simgap._util.figures import Row, listed
from simgap.report.findings.finding import Finding, from_row

SOURCES_QUERY = """
    SELECT benchmark, agent, error_source, if(source_origin = 'rules', split_part(source_rule, ', ', 1), NULL) AS rule,
        count(*) AS failures, bool_or(is_synthetic) AS is_synthetic,
        min_by(episode_id, (simulator IS NULL, episode_id), 3) AS examples
    FROM core.episodes WHERE in_marts AND error_source NOT NULL GROUP BY ALL ORDER BY failures DESC, rule"""
VIOLATIONS_QUERY = """
    SELECT benchmark, agent, rule, min(clause) AS clause, sum(episodes)::INT AS episodes,
        sum(in_successes)::INT AS in_successes, bool_or(is_synthetic) AS is_synthetic,
        max_by(example_episode_id, (in_successes, example_episode_id), 1) FILTER (example_episode_id <> '') AS examples
    FROM marts.policy_violations GROUP BY benchmark, agent, rule ORDER BY 5 DESC, rule"""
_WHO = {
    "agent": "the agent",
    "user": "the user",
    "both": "both sides",
    "other": "the task or the grader",
    "undetermined": "an undetermined cause",
}


def why_it_fails(rows: list[Row]) -> Finding:
    """From one agent's rows of `SOURCES_QUERY`."""
    counts: Counter[str] = Counter()
    for row in rows:
        counts[row["error_source"]] += row["failures"]
    shares = [f"{who} ({counts[source]:,})" for source, who in _WHO.items() if counts[source]]
    claim = f"What caused the {counts.total():,} {'failure' if counts.total() == 1 else 'failures'}: {listed(shares)}."
    scope = {"benchmark": rows[0]["benchmark"], "agent": rows[0]["agent"]}
    scope["is_synthetic"] = any(row["is_synthetic"] for row in rows)
    if not (agents := [row for row in rows if row["error_source"] == "agent" and row["rule"]][:3]):
        step = "Add a `[judge]` to study.toml, or use `simgap labels`, to decide the undetermined failures."
        return from_row("failures", scope, claim, next_step=step if counts["undetermined"] else None)
    named = [f"{row['rule'].replace('_', ' ')} ({row['failures']:,})" for row in agents]
    claim += f" The agent's commonest errors: {listed(named)}."
    step = "Start with the agent's commonest error."
    return from_row("failures", scope, claim, examples=agents[0]["examples"], next_step=step)


def most_broken_rule(rows: list[Row]) -> Finding:
    """From one agent's rows of `VIOLATIONS_QUERY`."""
    row = rows[0]
    episodes = f"{row['episodes']:,} {'episode' if row['episodes'] == 1 else 'episodes'}"
    passed = f", of which {row['in_successes']:,} passed all the same" if row["in_successes"] else ""
    claim = f"The policy rule that the agent breaks most, in {episodes}{passed}: {row['clause']}"
    step = 'To see every rule that the agent breaks: `simgap sql "FROM marts.policy_violations"`.'
    return from_row("failures", row, claim, next_step=step)
