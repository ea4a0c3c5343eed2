"""Why an agent fails, and which rules of its policy it breaks."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from simgap._util.figures import Row, listed
from simgap.report.findings.behind import behind
from simgap.report.findings.finding import Finding, from_row

SOURCES_QUERY = """
    SELECT benchmark, agent, user_kind, simulator, error_source,
        if(source_origin = 'rules', split_part(source_rule, ', ', 1), NULL) AS rule,
        count(*) AS failures, bool_or(is_synthetic) AS is_synthetic,
        min(episode_id, 3) AS examples
    FROM core.episodes WHERE in_marts AND error_source NOT NULL GROUP BY ALL
    ORDER BY user_kind DESC, failures DESC, simulator, rule"""
VIOLATIONS_QUERY = """SELECT *, list_filter([example_episode_id], lambda id: id <> '') AS examples
    FROM marts.policy_violations ORDER BY episodes DESC, rule, simulator"""
_WHO = {
    "agent": "the agent",
    "user": "the user",
    "both": "both sides",
    "other": "the task or the grader",
    "undetermined": "an undetermined cause",
}


def why_it_fails(rows: list[Row], violations: list[Row]) -> Iterator[Finding]:
    """From one agent's rows of the two queries. Each user has findings of its own, and the terminal one for all."""
    users = dict.fromkeys(row["simulator"] for row in (*rows, *violations))
    if len(users) > 1 and rows:
        yield replace(
            _causes(rows, "all users together"), user_kind=None, simulator=None, filter={"outcome": ["failure"]}
        )
    for user in users:
        theirs, broken = ([row for row in found if row["simulator"] == user] for found in (rows, violations))
        findings = [_causes(theirs, user or "people")] if theirs else []
        findings += map(_most_broken_rule, broken[:1])
        yield from (replace(one, in_terminal=len(users) == 1) for one in findings)


def _causes(rows: list[Row], whose: str) -> Finding:
    counts, by_rule = Counter[str](), Counter[str]()
    agents = [row for row in rows if row["error_source"] == "agent" and row["rule"]]
    for row in rows:
        counts[row["error_source"]] += row["failures"]
    for row in agents:
        by_rule[row["rule"]] += row["failures"]
    shares = [f"{who} ({counts[source]:,})" for source, who in _WHO.items() if counts[source]]
    failures = f"{counts.total():,} {'failure' if counts.total() == 1 else 'failures'}"
    claim = f"What caused the {failures} with {whose}: {listed(shares)}."
    scope = {name: rows[0][name] for name in ("benchmark", "agent", "user_kind", "simulator")}
    scope["is_synthetic"] = any(row["is_synthetic"] for row in rows)
    step = "Add a `[judge]` to study.toml, or use `simgap labels`, to decide the undetermined failures."
    if not (commonest := by_rule.most_common(3)):
        counted = behind(scope, counts.total(), outcome="failure", first=f"source: {counts.most_common(1)[0][0]}")
        return from_row("failures", scope, claim, next_step=step if counts["undetermined"] else None, **counted)
    named = [f"{rule.replace('_', ' ')} ({count:,})" for rule, count in commonest]
    claim += f" The agent's commonest errors: {listed(named)}."
    examples = next(row["examples"] for row in agents if row["rule"] == commonest[0][0])
    counted = behind(scope, counts.total(), outcome="failure", first=f"cause: {commonest[0][0]}")
    return from_row(
        "failures", scope, claim, examples=examples, next_step="Start with the agent's commonest error.", **counted
    )


def _most_broken_rule(row: Row) -> Finding:
    episodes = f"{row['episodes']:,} {'episode' if row['episodes'] == 1 else 'episodes'}"
    passed = f", of which {row['in_successes']:,} passed all the same" if row["in_successes"] else ""
    whose = row["simulator"] or "people"
    claim = f"The policy rule that the agent breaks most with {whose}, in {episodes}{passed}: {row['clause']}"
    return from_row("failures", row, claim, **behind(row, row["episodes"], rule=row["rule"], first="outcome: success"))
