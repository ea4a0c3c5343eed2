"""The findings as they may be passed on. What they conclude stays, and the figures of withheld groups go."""

from collections import defaultdict
from collections.abc import Collection

from msgspec.structs import replace

from simgap._util.figures import listed
from simgap.episode.participants import MIN_GROUP
from simgap.report.findings.finding import Finding
from simgap.warehouse.shareable import Group


def shareable(findings: list[Finding], withheld: Collection[Group]) -> list[Finding]:
    kept, attributes = [], defaultdict[tuple[str, str], set[str]](set)
    for finding in findings:
        if any((finding.benchmark, finding.agent, *group) in withheld for group in finding.of_groups):
            finding = replace(finding, claim=finding.without_figures, numbers={}, examples=[], episodes=None)
        kept += [] if finding.names_small_group else [finding]
    for benchmark, agent, attribute, _ in withheld:
        attributes[benchmark, agent].add(attribute)
    for (benchmark, agent), names in sorted(attributes.items()):
        claim = (
            f"Figures for some groups of {listed(sorted(names), 6)} are left out here, because with them those of "
            f"fewer than {MIN_GROUP} people could be worked out. The study's own warehouse has them."
        )
        is_synthetic = any(one.is_synthetic for one in findings if (one.benchmark, one.agent) == (benchmark, agent))
        kept.append(Finding("groups", claim, benchmark=benchmark, agent=agent, is_synthetic=is_synthetic))
    return kept
