"""A warning that holds for several agents or users, worded once, with a line for each of them."""

import re
from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from simgap.report.findings.finding import Finding

LISTED = 5
_COUNT = re.compile(r"(?<![\d,])[\d,]++ (of (its )?[\d,]+ )?(planned |ingested )?episodes")
_EXAMPLE = re.compile(r" \(simgap show \w+\)(?=\.$)")


class _Case(NamedTuple):
    # The place of its finding in the list.
    at: int
    line: str


def without_repeats(findings: list[Finding]) -> list[Finding]:
    """Warnings that differ only in whom they are about, and in how many episodes, become one in the first's place."""
    alike: dict[str, list[_Case]] = defaultdict(list)
    for at, finding in enumerate(findings):
        who, on, what = finding.text.partition(f" on {finding.benchmark}: ")
        if finding.kind == "warning" and finding.agent and on:
            count, example = (found[0] if (found := part.search(what)) else "" for part in (_COUNT, _EXAMPLE))
            wording = _COUNT.sub("some episodes", _EXAMPLE.sub("", what), count=1).removesuffix(".")
            alike[wording].append(_Case(at, f"{who}{on}{count}".removesuffix(": ") + example))
    kept = dict(enumerate(findings))
    for wording, cases in alike.items():
        if len(cases) > 1:
            lines = [case.line for case in sorted(cases, key=lambda c: -findings[c.at].numbers.get("affected", 0))]
            if len(lines) > LISTED + 1:
                lines[LISTED:] = [f"and {len(lines) - LISTED:,} more, in marts.data_quality."]
            kept[cases[0].at] = replace(findings[cases[0].at], claim="\n  ".join([f"{wording}:", *lines]), caveats=[])
            for case in cases[1:]:
                del kept[case.at]
    return list(kept.values())
