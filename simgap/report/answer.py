"""The findings as the report has them."""

import re
from collections import defaultdict
from collections.abc import Collection

import msgspec

from simgap._util.figures import Row
from simgap.report.findings.decision import lead_of
from simgap.report.findings.finding import SCOPE, Finding

# For a reader whose mail program runs no scripts.
QUESTIONS = {
    "Which simulator should you use?": ("decision",),
    "Can a simulator stand in for people?": ("calibration", "outcome_gap", "no_comparison"),
    "How did it go, and for whom?": ("outcomes",),
    "Does it write like people?": ("behaviour",),
    "Does it say what your customers said next?": ("next_turn",),
    "Did tuning help?": ("tuning",),
    "For whom not?": ("groups",),
    "What would people score?": ("corrected_success",),
    "How often does the agent succeed?": ("success",),
    "Does the simulator keep to its part?": ("faults",),
    "Why does it fail?": ("failures",),
    "Does the simulator matter?": ("spread",),
    "What changed last night?": ("change",),
}
# The tables of other kinds would repeat a chart.
_WITH_TABLES = ("tuning",)
# The terminal names an example, which may be a person's. The report links to it instead, if it holds it.
_EXAMPLE = re.compile(r" \(simgap show [0-9a-f]+\)")


def is_drawn(finding: Finding) -> bool:
    return finding.kind in _WITH_TABLES if finding.table else finding.kind != "other_agents"


def as_rows(findings: list[Finding]) -> list[Row]:
    """For the scripts. `leads` marks the one finding that each agent's page opens with."""
    by_agent = defaultdict(list)
    for finding in findings:
        by_agent[finding.benchmark, finding.agent].append(finding)
    leads = {id(lead_of(theirs)) for (_, agent), theirs in by_agent.items() if agent}
    return [
        {
            name: getattr(finding, name)
            for name in ("kind", *SCOPE, "caveats", "next_step", "examples", "filter", "episodes", "verdict")
        }
        | {"claim": _EXAMPLE.sub("", finding.claim)}
        | {"table": msgspec.to_builtins(finding.table), "leads": id(finding) in leads}
        | {"quotes": msgspec.to_builtins(finding.quotes)}
        for finding in findings
    ]


def cited(findings: list[Finding]) -> set[str]:
    return {one for finding in findings for one in (*finding.examples, *(quote.episode_id for quote in finding.quotes))}


def citing_only(rows: list[Row], held: Collection[str]) -> list[Row]:
    """Without the ids and words of episodes that the report does not hold, which may be people's."""
    return [
        row
        | {"examples": [one for one in row["examples"] if one in held]}
        | {"quotes": [one if one["episode_id"] in held else {"who": one["who"]} for one in row["quotes"]]}
        for row in rows
    ]


def next_steps(findings: list[Finding]) -> list[str]:
    """Each step once, and without the id of an example."""
    return list(dict.fromkeys(finding.next_step for finding in findings if finding.next_step))


def answers(findings: list[Finding], agent: tuple[str, str]) -> dict[str, list[Finding]]:
    """For a reader whose mail program runs no scripts."""
    theirs = [finding for finding in findings if (finding.benchmark, finding.agent) == agent]
    return {question: [one for one in theirs if one.kind in kinds] for question, kinds in QUESTIONS.items()}
