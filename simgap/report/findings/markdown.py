"""Findings laid out as text: an outline for the terminal, and the same as Markdown for Prefect's UI."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Literal

from simgap._util.figures import SYNTHETIC
from simgap.report.findings.decision import lead_of
from simgap.report.findings.finding import FLAGS, Finding, Table, next_step
from simgap.report.findings.repeats import without_repeats

Style = Literal["banner", "heading", "decision", "warning", "plain", "next"]


def outline(findings: list[Finding], with_quotes: bool = False) -> Iterator[tuple[Style, str | Table]]:
    """The findings marked `in_terminal`: each agent's answer, one table, the warnings, and one step to take next."""
    shown = [finding for finding in findings if finding.in_terminal]
    if any(finding.is_synthetic for finding in shown):
        yield "banner", SYNTHETIC
    for heading, section in groupby(without_repeats(shown), _heading):
        if heading:
            yield "heading", heading
        for finding in section:
            if finding.table:
                yield "plain", finding.table
                yield from (("plain", caveat) for caveat in finding.caveats)
            elif finding.kind == "warning" or finding.kind in FLAGS:
                yield "warning", f"{'Flag' if finding.kind in FLAGS else 'Warning'}: {finding.text}"
            elif finding.kind in ("decision", "score"):
                yield "decision", finding.text
            else:
                yield "warning" if finding.kind == "unreliable" else "plain", finding.text
            for quote in finding.quotes if with_quotes else ():
                yield "plain", f'  {quote.who:<10} "{quote.text}" ({quote.episode_id[:10]})'
    # Sound data comes before any answer, and tonight's flag before a standing one.
    urgent = [one for one in shown if one.kind in ("unreliable", *FLAGS)]
    if step := next_step([*urgent, *filter(None, [lead_of(shown)]), *shown]):
        yield "next", f"Next: {step}"


def _heading(finding: Finding) -> str | None:
    if finding.kind == "other_agents" or (finding.table and not finding.benchmark):
        return None
    if finding.kind in ("warning", "no_comparison", *FLAGS):
        return "About the data"
    return f"{f'Agent {finding.agent}' if finding.agent else 'Across agents'} on {finding.benchmark}"


def as_markdown(findings: list[Finding]) -> str:
    forms = {"banner": "**{}**", "heading": "## {}", "decision": "**{}**"}
    return "\n\n".join(
        _table(part) if isinstance(part, Table) else forms.get(style, "{}").format(escaped(part))
        for style, part in outline(findings)
    )


def escaped(text: str) -> str:
    """Names come from users' files, and must not become markup in Prefect's UI."""
    return re.sub(r"([\\`*_\[\]<>|#&!~])", r"\\\1", " ".join(text.split()))


def _table(table: Table) -> str:
    lines = [table.header, ["---"] * len(table.header), *table.rows]
    return "\n".join(f"| {' | '.join(map(escaped, line))} |" for line in lines)
